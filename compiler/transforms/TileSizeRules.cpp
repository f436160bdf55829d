// A reduction over the axis of a loop or a grid covers one tile, so it is only a part of the whole
// reduction. Its value depends on the tile size until it has been combined with the other parts.
#include "compiler/analysis/Dependence.h"
#include "compiler/analysis/Linearity.h"
#include "compiler/transforms/LoopRules.h"
#include "dialects/tile/Scalar.h"

#include <mlir/IR/Iterators.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

constexpr llvm::StringLiteral kPinSize = "; or pin the tile size with tiles(..., size=...)";

static StringRef nameOf(Accumulation kind) {
  switch (kind) {
  case Accumulation::Sum: return "sum";
  case Accumulation::Max: return "max";
  case Accumulation::Min: return "min";
  case Accumulation::And: return "all";
  default: return "any";
  }
}

static StringRef updateOf(Accumulation kind) {
  switch (kind) {
  case Accumulation::Sum: return "total += ...";
  case Accumulation::Max: return "m = maximum(m, ...)";
  case Accumulation::Min: return "m = minimum(m, ...)";
  case Accumulation::And: return "ok &= ...";
  default: return "found |= ...";
  }
}

/// Whether the op never falls when this operand rises, so that it commutes with `max` and `min`.
static bool isMonotone(OpOperand &use) {
  using enum Function;
  const unsigned position = use.getOperandNumber();
  auto isPositive = [](Value value) { return integerOf(value) > 0 || floatOf(value) > 0.F; };
  if (auto cast = dyn_cast<CastOp>(use.getOwner()))
    return isa<FloatType>(elementOf(cast.getType())) || elementOf(cast.getType()).isInteger(64);
  auto map = dyn_cast<MapOp>(use.getOwner());
  if (!map)
    return isa<BroadcastOp>(use.getOwner()) || !forwardedTo(use).empty();
  switch (map.getFunction()) {
  case Select: return position != 0;
  case Sub: return position == 0;
  case Mul: return isPositive(map.getInputs()[1 - position]);
  case Div:
  case FloorDiv: return position == 0 && isPositive(map.getInputs()[1]);
  default:
    return llvm::is_contained({Add, Min, Max, And, Or, Detach, Floor, Ceil, Exp, Exp2, Expm1, Tanh,
                               Sigmoid, Softplus, Erf},
                              map.getFunction());
  }
}

namespace {

class TileSizeChecker {
public:
  TileSizeChecker(LoopLikeOpInterface scope, AxisAttr axis) : scope(scope), axis(axis.getName()) {}

  LogicalResult run(ArrayRef<LoopVariable> variables) {
    findUnseenOps();
    scope->walk([&](Operation *op) {
      auto reduce = dyn_cast<ReduceOp>(op);
      if (combinedAxisOf(op) == axis && !isa<CumsumOp>(op))
        parts[op->getResult(0)] = reduce ? accumulationBy(reduce.getFunction()) : Accumulation::Sum;
    });
    // What a variable has accumulated so far is a part too.
    for (auto [value, variable] : llvm::zip_equal(scope.getRegionIterArgs(), variables))
      if (!variable.updates.empty())
        parts[value] = variable.kind;
    for (size_t next = 0; next < parts.size(); ++next)
      if (failed(follow(parts.begin()[next].first, parts.begin()[next].second)))
        return failure();
    for (auto [value, kind] : parts)
      if (!llvm::is_contained(scope.getRegionIterArgs(), value) &&
          failed(checkOperands(value, kind)))
        return failure();
    return failure(scope->walk([&](StoreOp store) { return WalkResult(checkAtomicAdd(store)); })
                       .wasInterrupted());
  }

private:
  bool hasAxis(Value value) const { return findAxis(value.getType(), axis) != nullptr; }
  bool anyHasAxis(ValueRange values) const {
    return llvm::any_of(values, [&](Value value) { return hasAxis(value); });
  }

  /// Whether combining the parts after the op gives what combining them before it would.
  bool commutes(OpOperand &use, Accumulation kind) const {
    Operation *user = use.getOwner();
    if (auto store = dyn_cast<StoreOp>(user))
      return kind == Accumulation::Sum && store.getAdd() && &use == &store.getValueMutable() &&
             !anyHasAxis(store.getSubscripts());
    if (anyHasAxis(resultsOf(use)))
      return false;
    if (kind == Accumulation::Sum)
      return linearityOf(use) != Linearity::None;
    auto reduce = dyn_cast<ReduceOp>(user);
    return reduce ? accumulationBy(reduce.getFunction()) == kind : isMonotone(use);
  }

  /// An assert is no result, so what only asserts read may depend on the tile size.
  void findUnseenOps() {
    scope->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (isa<AssertOp>(op) ||
          (isa<MapOp, CastOp, BroadcastOp, ReduceOp>(op) &&
           llvm::all_of(op->getUsers(), [&](Operation *user) { return unseen.contains(user); })))
        unseen.insert(op);
    });
  }

  LogicalResult follow(Value part, Accumulation kind) {
    for (OpOperand &use : part.getUses()) {
      if (use.getOwner() == scope->getRegion(0).front().getTerminator() ||
          unseen.contains(use.getOwner()))
        continue;
      if (!commutes(use, kind))
        return rejectPart(use.getOwner(), kind);
      for (Value result : resultsOf(use))
        parts.try_emplace(result, kind);
    }
    return success();
  }

  /// Parts may meet only in the way in which they will be combined.
  LogicalResult checkOperands(Value part, Accumulation kind) const {
    if (auto mma = part.getDefiningOp<MmaOp>(); mma && mma.getAxisAttr() != axis &&
                                                !parts.contains(mma.getLhs()) &&
                                                !parts.contains(mma.getRhs()))
      return rejectRepeated(mma);
    SmallVector<OpOperand *, 3> operands = forwardedFrom(part);
    Operation *op = part.getDefiningOp();
    if (op && operands.empty())
      llvm::append_range(operands, llvm::make_pointer_range(op->getOpOperands()));
    auto map = dyn_cast_if_present<MapOp>(op);
    const bool combines = map && accumulationBy(map.getFunction()) == kind;

    bool seenPart = false;
    for (OpOperand *operand : operands) {
      Operation *user = operand->getOwner();
      const bool isAddend = linearityOf(*operand) == Linearity::Addend;
      const auto *other = parts.find(operand->get());
      if (other == parts.end()) {
        if (kind == Accumulation::Sum && isAddend && !isZero(operand->get()))
          return rejectRepeated(user);
        continue;
      }
      const bool chooses = !map || map.getFunction() == Function::Select;
      const bool mayMeet = kind == Accumulation::Sum ? isAddend : combines || chooses;
      if (other->second != kind)
        return rejectPart(user, other->second == Accumulation::Sum ? kind : other->second);
      if (std::exchange(seenPart, true) && !mayMeet)
        return rejectPart(user, kind);
    }
    return success();
  }

  LogicalResult checkAtomicAdd(StoreOp store) const {
    if (!store.getAdd() || anyHasAxis(store.getSubscripts()) || parts.contains(store.getValue()) ||
        isZero(store.getValue()))
      return success();
    return rejectRepeated(store);
  }

  LogicalResult rejectPart(Operation *op, Accumulation kind) const {
    const std::string remedy =
        isa<ForOp>(*scope)
            ? ("accumulate it with '" + updateOf(kind) + "' and use the result after the loop")
                  .str()
        : kind == Accumulation::Sum
            ? "add it to a tensor with 't[...] += ...', or loop over the axis inside the grid"
            : ("loop over the axis inside the grid, accumulating with '" + updateOf(kind) + "'")
                  .str();
    return reject(op,
                  "this depends on the tile size, because a '" + nameOf(kind) + "' over '" +
                      axis.getValue() + "' covers only one tile",
                  Twine(remedy) + kPinSize);
  }

  LogicalResult rejectRepeated(Operation *op) const {
    return reject(op,
                  "this depends on the tile size, because it adds a value once for each tile of '" +
                      axis.getValue() + "'",
                  "add a sum over '" + axis.getValue() +
                      "' instead, or add the value outside the " +
                      (isa<ForOp>(*scope) ? "loop" : "grid") + kPinSize);
  }

  LoopLikeOpInterface scope;
  StringAttr axis;
  llvm::MapVector<Value, Accumulation> parts;
  llvm::DenseSet<Operation *> unseen;
};

} // namespace

LogicalResult checkTileSize(LoopLikeOpInterface scope, AxisAttr axis,
                            ArrayRef<LoopVariable> variables) {
  return TileSizeChecker(scope, axis).run(variables);
}

} // namespace attile
