#include "compiler/analysis/TableIntervals.h"

#include "compiler/analysis/Masks.h"

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile {

Interval TableIntervals::compute(Value value) {
  // A map may still be bounded by those of its operands that are known.
  if (!foresight.knows(value))
    return axesOf(value).empty() || value.getDefiningOp<PositionsOp>() ? Interval()
                                                                       : Intervals::compute(value);
  const Reads reads = foresight.readsOf(value);
  if (reads == Reads::Nothing)
    return Intervals::compute(value);
  if (reads == Reads::Pairs || axesOf(value).size() == 1)
    return reduce(value);
  if (const Interval blocks = ofBlockTable(value); blocks.lo)
    return blocks;
  auto map = value.getDefiningOp<MapOp>();
  if (map && elementOf(value).isInteger(64) && b.getRanges().mayWrap(map))
    return ofWideArithmetic(map);
  return Intervals::compute(value);
}

Interval TableIntervals::reduce(Value tile) {
  const IntegerRange range = b.getRanges().get(tile);
  const bool isBoolean = elementOf(tile).isInteger(1);
  tile::Builder at = b.near(tile);
  if (!isBoolean && range.fitsI32())
    tile = at.cast(tile, at.getI32Type());
  auto by = [&](Function f) {
    Value end = tile;
    for (AxisAttr axis : axesOf(tile)) {
      end = at.reduce(f, end, axis.getName());
      end.getDefiningOp()->setAttr(kRangeAttr, at.getDenseI64ArrayAttr({range.lo, range.hi}));
    }
    return isBoolean ? end : b.widen(end);
  };
  return {by(isBoolean ? And : Min), by(isBoolean ? Or : Max)};
}

/// For a function of one load and of scalars: reads the box of elements that the subscripts span,
/// and learns nothing where that box is larger than guessed.
Interval TableIntervals::ofBlockTable(Value value) {
  SmallVector<Operation *> chain{value.getDefiningOp()};
  while (!isa<LoadOp>(chain.back())) {
    auto tiles = llvm::filter_to_vector(chain.back()->getOperands(),
                                        [](Value operand) { return !axesOf(operand).empty(); });
    if (tiles.size() != 1 || chain.size() > kDeepestMask)
      return {};
    chain.push_back(tiles[0].getDefiningOp());
  }
  auto load = cast<LoadOp>(chain.pop_back_val());
  const SmallVector<int64_t> extents = guessExtents(load);
  if (extents.empty())
    return {};

  SmallVector<Value> box;
  Value covers = b.boolean(true);
  for (auto [dim, subscript, extent] : llvm::enumerate(load.getSubscripts(), extents)) {
    const auto [lo, hi] = get(subscript);
    auto name = StringAttr::get(value.getContext(), "box" + Twine(dim) + "." + Twine(extent));
    Value zero = b.i64(0), steps = b.near(zero).positions(zero, AxisAttr::get(name, extent));
    box.push_back(axesOf(subscript).empty() ? lo : b.map(Min, {b.map(Add, {lo, steps}), hi}));
    // A width that wraps is negative.
    Value width = b.map(Sub, {hi, lo});
    covers = b.both(covers, b.both(b.map(Le, {zero, width}), b.map(Lt, {width, b.i64(extent)})));
  }

  tile::Builder at = b.atCursor();
  Value elements = LoadOp::create(at, load.getTensor(), box);
  for (Operation *op : llvm::reverse(chain))
    elements = rebuild(at, op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                         return axesOf(operand).empty() ? operand : elements;
                       }));
  return onlyIf(covers, reduce(elements), value);
}

/// Tables of i64 could make arithmetic wrap, but seldom hold numbers large enough.
Interval TableIntervals::ofWideArithmetic(MapOp map) {
  Value least = b.i64(INT32_MIN), most = b.i64(INT32_MAX), areSmall = b.boolean(true);
  auto clamped = [&](Value operand) {
    const auto [lo, hi] = get(operand);
    areSmall = b.both(areSmall, b.both(b.map(Le, {least, lo}), b.map(Le, {hi, most})));
    auto clamp = [&](Value end) { return b.map(Min, {b.map(Max, {end, least}), most}); };
    Value first = clamp(lo);
    return Interval{first, lo == hi ? first : clamp(hi)};
  };
  const Interval x = clamped(map.getInputs().front()), y = clamped(map.getInputs().back());
  return onlyIf(areSmall, ofMap(map, x, y), map);
}

} // namespace attile
