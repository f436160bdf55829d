// Moves index arithmetic from 64 to 32 bits wherever ranges prove that nothing changes.
#include "compiler/analysis/IntegerRanges.h"
#include "compiler/transforms/DeadOps.h"
#include "compiler/transforms/Passes.h"
#include "dialects/tile/Builder.h"
#include "dialects/warp/Warp.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_NARROWINTEGERS
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Three of these add up within 32 bits.
constexpr IntegerRange kSmall{-2 * kNarrowLimit, 2 * kNarrowLimit};
constexpr IntegerRange kExactAsFloat{-(1 << 24), 1 << 24}, kWord{0, UINT32_MAX};
constexpr unsigned kDeepestSum = 6;

bool isWide(Value value) { return elementOf(value).isSignlessInteger(64); }

/// Retypes values in place, in program order. Old users read a cast back to i64, which narrowed
/// users look through, so that only the casts at the borders stay alive.
class Narrower {
public:
  explicit Narrower(func::FuncOp function) : ranges(function) {}

  void visit(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<MapOp, CastOp, PositionsOp, scf::YieldOp>([&](auto known) { rewrite(known); })
        .Case<BroadcastOp, warp::SpreadOp>([&](auto) { narrowIfAllFit(op); })
        .Case<LoadOp, StoreOp>([&](auto access) { narrowOperands(access.getSubscriptsMutable()); })
        .Case<GridOp, ForOp>([&](auto loop) {
          const AxisAttr axis = loop.getAxisAttr();
          if (!axis || axis.isSized())
            narrowLoop(loop, axis ? axis.getSize() : 1);
        })
        .Case([&](scf::ForOp loop) {
          if (!loop.getUnsignedCmp())
            narrowLoop(loop, ranges.get(loop.getStep()).hi);
        });
  }

private:
  bool fits(Value value) { return !isWide(value) || ranges.get(value).fitsI32(); }
  bool allFit(ValueRange values) {
    return llvm::all_of(values, [&](Value value) { return fits(value); });
  }

  static tile::Builder after(Value value) {
    tile::Builder b(value.getLoc(), value.getContext());
    b.setInsertionPointAfterValue(value);
    return b;
  }

  /// The cast stands by the definition, so that it runs no more often.
  Value narrowed(Value value) {
    Value &narrow = narrowOf[value];
    if (!narrow) {
      tile::Builder b = after(value);
      auto widening = value.getDefiningOp<CastOp>();
      const bool fromInteger = widening && isa<IntegerType>(elementOf(widening.getInput()));
      narrow = b.cast(fromInteger ? widening.getInput() : value, b.getI32Type());
    }
    return narrow;
  }

  void narrowOperands(MutableArrayRef<OpOperand> operands) {
    for (OpOperand &operand : operands)
      if (isWide(operand.get()) && fits(operand.get()))
        operand.set(narrowed(operand.get()));
  }

  void retype(Value value) {
    tile::Builder b = after(value);
    auto wide = CastOp::create(b, value.getType(), value);
    value.replaceAllUsesExcept(wide, wide);
    value.setType(typeOver(axesOf(value), b.getI32Type()));
  }

  void narrowIfAllFit(Operation *op) {
    if (!allFit(op->getOperands()) || !allFit(op->getResults()))
      return;
    narrowOperands(op->getOpOperands());
    if (isWide(op->getResult(0)))
      retype(op->getResult(0));
  }

  /// The step past the last index and the count of steps must fit too.
  void narrowLoop(LoopLikeOpInterface loop, int64_t step) {
    MutableArrayRef<OpOperand> bounds = loop->getOpOperands().drop_back(loop.getInits().size());
    if (auto tiles = dyn_cast<ForOp>(*loop))
      bounds = bounds.take_front(2 + tiles.getVisiting().size());
    Value index = loop->getRegion(0).getArgument(0);
    if (!isWide(index) || !allFit(loop->getOperands().take_front(bounds.size())))
      return;
    const IntegerRange lower = ranges.get(bounds[0].get()), upper = ranges.get(bounds[1].get());
    if (!IntegerRange{upper.lo - lower.hi, upper.hi + step - std::min<int64_t>(lower.lo, 0)}
             .fitsI32())
      return;
    ranges.get(index);
    narrowOperands(bounds);
    retype(index);
  }

  void rewrite(PositionsOp positions) {
    // Positions on the axis of a loop that stays wide must still start at its index.
    auto start = dyn_cast<BlockArgument>(positions.getStart());
    if (!start || !isa<GridOp, ForOp>(start.getOwner()->getParentOp()))
      narrowIfAllFit(positions);
  }

  void rewrite(CastOp cast) {
    Value input = cast.getInput();
    if (!isWide(input) || !fits(input))
      return;
    if (elementOf(cast.getType()).isSignlessInteger(32))
      cast.replaceAllUsesWith(narrowed(input));
    else
      narrowOperands(cast->getOpOperands());
  }

  /// The last yield of a branch comes after everything that the branch's results depend on.
  void rewrite(scf::YieldOp yield) {
    auto branch = dyn_cast<scf::IfOp>(yield->getParentOp());
    if (!branch || yield->getParentRegion() != &branch.getElseRegion())
      return;
    for (auto [result, first, second] : llvm::zip_equal(
             branch.getResults(), branch.thenYield()->getOpOperands(), yield->getOpOperands())) {
      if (!isWide(result) || !allFit({first.get(), second.get()}))
        continue;
      narrowOperands(first);
      narrowOperands(second);
      retype(result);
    }
  }

  void rewrite(MapOp map) {
    tile::Builder b(map);
    const Function f = map.getFunction();
    if (const IntegerRange range = ranges.get(map); range.isConstant())
      return replace(map, b.constant(range.lo, map.getType()));
    if (Value chosen = ranges.chosenOperand(map))
      return replace(map, b.broadcast(chosen, axesOf(map.getType())));
    if (isComparison(f)) {
      clampScalarSide(map);
      compareOffsets(map);
      compareUnscaled(map);
    }
    narrowIfAllFit(map);
    if (f == Function::FloorDiv || f == Function::Mod)
      markNonnegative(map);
    if (f == Function::Mul && isWide(map) && axesOf(map.getType()).size() > 1 &&
        llvm::all_of(map.getInputs(), [&](Value it) { return kWord.contains(ranges.get(it)); }))
      map->setAttr(kWideningAttr, b.getUnitAttr());
  }

  void replace(MapOp map, Value simpler) {
    map.replaceAllUsesWith(simpler);
    if (auto broadcast = simpler.getDefiningOp<BroadcastOp>())
      narrowIfAllFit(broadcast);
  }

  /// A narrow tile compares with a wide scalar as it does with the nearest value past its range.
  void clampScalarSide(MapOp comparison) {
    for (OpOperand &side : comparison->getOpOperands()) {
      Value scalar = side.get(), other = comparison.getOperand(1 - side.getOperandNumber());
      const IntegerRange range = ranges.get(other);
      if (fits(scalar) || !axesOf(scalar).empty() || axesOf(other).empty() ||
          range.lo <= INT32_MIN || range.hi >= INT32_MAX)
        continue;
      tile::Builder b = after(scalar);
      side.set(b.min(b.max(scalar, range.lo - 1), range.hi + 1));
    }
  }

  /// An integer tile as `base + offsets`: a scalar, and a tile or null. Nothing wraps.
  struct Based {
    Value base, offsets;
  };

  /// Takes the wide scalars out of sums of positions, so that the offsets left are small.
  std::optional<Based> rebase(tile::Builder &b, Value value, unsigned depth = 0) {
    if (axesOf(value).empty())
      return Based{value, {}};
    if (kSmall.contains(ranges.get(value)))
      return Based{b.i64(0), narrowed(value)};
    Operation *op = value.getDefiningOp();
    if (!isa_and_present<PositionsOp, MapOp, CastOp>(op) || depth == kDeepestSum ||
        !isIndex(elementOf(op->getOperand(0))) || ranges.mayWrap(op))
      return std::nullopt;
    if (auto positions = dyn_cast<PositionsOp>(op); positions && positions.getAxis().isSized())
      return Based{positions.getStart(), b.positions(b.i32(0), positions.getAxis())};
    if (isa<CastOp>(op))
      return rebase(b, op->getOperand(0), depth + 1);
    auto map = dyn_cast<MapOp>(op);
    if (!map || (map.getFunction() != Function::Add && map.getFunction() != Function::Sub))
      return std::nullopt;
    const std::optional<Based> x = rebase(b, map.getOperand(0), depth + 1),
                               y = rebase(b, map.getOperand(1), depth + 1);
    return x && y ? combine(b, map.getFunction(), *x, *y) : std::nullopt;
  }

  /// The sum or the difference.
  std::optional<Based> combine(tile::Builder &b, Function f, Based x, Based y) {
    if (!applyToRanges(f, {ranges.get(x.base), ranges.get(y.base)}))
      return std::nullopt;
    Value offsets = y.offsets ? b.map(f, {x.offsets ? x.offsets : b.i32(0), y.offsets}) : x.offsets;
    if (offsets && !kSmall.contains(ranges.get(offsets)))
      return std::nullopt;
    Type wide = b.getI64Type();
    return Based{b.map(f, {b.cast(x.base, wide), b.cast(y.base, wide)}), offsets};
  }

  /// Positions that start at loaded offsets, as in a ragged batch, may need more than 32 bits.
  /// Their comparison does not: the wide parts meet in one scalar, which is clamped.
  void compareOffsets(MapOp comparison) {
    if (axesOf(comparison.getType()).empty() || allFit(comparison.getInputs()))
      return;
    tile::Builder b(comparison);
    const std::optional<Based> x = rebase(b, comparison.getOperand(0)),
                               y = rebase(b, comparison.getOperand(1));
    const std::optional<Based> right =
        x && y ? combine(b, Function::Sub, *y, {x->base, {}}) : std::nullopt;
    if (!right)
      return;
    Value gap = b.min(b.max(right->base, 2 * kSmall.lo - 1), 2 * kSmall.hi + 1);
    gap = b.cast(gap, b.getI32Type());
    comparison->setOperands(
        {x->offsets ? x->offsets : b.i32(0), right->offsets ? b.add(right->offsets, gap) : gap});
  }

  /// A small integer over a power of 2, such as a random number, is exact as a float. So the
  /// integer itself can be compared, with a threshold that is scaled once.
  void compareUnscaled(MapOp comparison) {
    using enum Function;
    const Function f = comparison.getFunction();
    auto scaled = comparison.getOperand(0).getDefiningOp<MapOp>();
    Value threshold = comparison.getOperand(1);
    if (f == Eq || f == Ne || !scaled || scaled.getFunction() != Mul ||
        !threshold.getType().isF32())
      return;
    auto cast = scaled.getOperand(0).getDefiningOp<CastOp>();
    const float factor = floatOf(scaled.getOperand(1)).value_or(0);
    if (!cast || !kExactAsFloat.contains(ranges.get(cast.getInput())) || factor < 0x1p-64F ||
        factor > 1 || factor != std::ldexp(1.F, std::ilogb(factor)))
      return;
    tile::Builder b = after(threshold);
    Value bound = b.map(f == Lt || f == Ge ? Ceil : Floor, {b.mul(threshold, 1 / factor)});
    // Every comparison with a NaN is false.
    bound = b.select(b.eq(bound, bound), b.cast(bound, b.getI32Type()),
                     f == Lt || f == Le ? INT32_MIN : INT32_MAX);
    comparison->setOperands({narrowed(cast.getInput()), bound});
  }

  void markNonnegative(MapOp division) {
    Value divisor = division.getOperand(1);
    if (ranges.get(division.getOperand(0)).lo < 0 || ranges.get(divisor).lo < 0)
      return;
    division->setAttr(kNonnegativeAttr, UnitAttr::get(division.getContext()));
    if (ranges.get(divisor).lo > 0)
      return;
    // A size may be 0. Dividing by 1 instead leaves the right remainder, but not the quotient.
    division.setOperand(1, after(divisor).max(divisor, 1));
    if (division.getFunction() == Function::Mod)
      return;
    tile::Builder b = after(division);
    Value quotient = b.select(b.eq(divisor, 0), 0, division.getResult());
    division.getResult().replaceAllUsesExcept(quotient, quotient.getDefiningOp());
  }

  IntegerRanges ranges;
  DenseMap<Value, Value> narrowOf;
};

struct NarrowIntegers : impl::NarrowIntegersBase<NarrowIntegers> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    Narrower narrower(getOperation());
    for (Operation *op : ops)
      narrower.visit(op);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace attile
