#include "compiler/analysis/Intervals.h"

#include "compiler/analysis/Dependence.h"

#include <llvm/Support/SaveAndRestore.h>

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile {

static bool isBoolean(Value value) { return elementOf(value).isInteger(1); }

void Intervals::vary(Value scalar, Interval interval) {
  known[scalar] = interval;
  varying.insert_range(dependentsOf(scalar, scalar.getParentBlock()->getParentOp()));
}

Interval Intervals::get(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  const llvm::SaveAndRestore deeper(depth, depth + 1);
  Interval interval = depth <= kDeepestMask ? compute(value) : Interval();

  // If neither end leaves the type, nothing between them wraps.
  IntegerRanges &ranges = b.getRanges();
  auto fits = [&](Value end) {
    return end && IntegerRange::of(value.getType()).contains(ranges.get(end));
  };
  if (!fits(interval.lo) || !fits(interval.hi))
    interval = rangeOf(value);
  return known[value] = interval;
}

Interval Intervals::rangeOf(Value value) {
  const IntegerRange range = b.getRanges().get(value);
  return isBoolean(value) ? Interval{b.boolean(range.lo), b.boolean(range.hi)}
                          : Interval{b.i64(range.lo), b.i64(range.hi)};
}

Interval Intervals::onlyIf(Value condition, Interval interval, Value value) {
  const Interval any = rangeOf(value);
  return {b.exact(Select, {condition, interval.lo, any.lo}),
          b.exact(Select, {condition, interval.hi, any.hi})};
}

Interval Intervals::compute(Value value) {
  if (axesOf(value).empty() && !varying.contains(value)) {
    Value point = isBoolean(value) ? value : b.widen(value);
    return {point, point};
  }
  if (auto positions = value.getDefiningOp<PositionsOp>())
    return ofPositions(positions);
  if (auto broadcast = value.getDefiningOp<BroadcastOp>())
    return get(broadcast.getInput());
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<MapOp, CastOp>(op) || !isa<IntegerType>(elementOf(op->getOperands().back())))
    return {};
  if (auto map = dyn_cast<MapOp>(op)) {
    const Interval x = get(map.getOperand(map.getFunction() == Select));
    return ofMap(map, x, get(map.getInputs().back()));
  }
  if (isBoolean(value))
    return {};
  const Interval input = get(op->getOperand(0));
  return {b.widen(input.lo), b.widen(input.hi)};
}

Interval Intervals::ofPositions(PositionsOp positions) {
  const AxisAttr axis = positions.getAxis();
  if (!axis.isSized())
    return {};
  Value first = b.widen(positions.getStart()), span = b.i64(axis.getSize() - 1);
  Value last = b.exact(Add, {first, span});

  auto index = dyn_cast<BlockArgument>(positions.getStart());
  Operation *owner = index ? index.getOwner()->getParentOp() : nullptr;
  auto grid = dyn_cast_if_present<GridOp>(owner);
  auto loop = dyn_cast_if_present<ForOp>(owner);
  const AxisAttr tiled = grid ? grid.getAxisAttr() : loop ? loop.getAxis() : AxisAttr();
  if (!tiled || tiled.getName() != axis.getName())
    return {first, last};
  // Clipping the loop's own tile would cost every iteration an op, to help only the last.
  if (last && loop == b.getLoop() && runsInLoop())
    return {first, last};
  Value limit = b.map(Sub, {b.widen(grid ? grid.getUpper() : loop.getUpper()), b.i64(1)});
  if (last)
    return {first, b.map(Min, {last, limit})};
  return {first, b.map(Add, {first, b.map(Min, {span, b.map(Sub, {limit, first})})})};
}

Interval Intervals::ofMap(MapOp map, Interval x, Interval y) {
  const Function f = map.getFunction();
  ValueRange inputs = map.getInputs();
  const bool onBooleans = isBoolean(inputs.back()), byScalar = y.lo == y.hi;
  auto rising = [&] { return Interval{b.exact(f, {x.lo, y.lo}), b.exact(f, {x.hi, y.hi})}; };
  switch (f) {
  case Add:
  case Min:
  case Max: return rising();
  case And:
  case Or: return onBooleans ? rising() : Interval();
  case Shl:
  case Shr: return byScalar ? rising() : Interval();
  case Sub: return {b.exact(Sub, {x.lo, y.hi}), b.exact(Sub, {x.hi, y.lo})};
  case Neg:
  case Not: return {b.exact(f, x.hi), b.exact(f, x.lo)};
  case Abs:
    return {b.exact(Max, {b.exact(Max, {x.lo, b.exact(Neg, x.hi)}), b.i64(0)}),
            b.exact(Max, {x.hi, b.exact(Neg, x.lo)})};
  case Mul:
    if (byScalar || x.lo == x.hi)
      return byScalar ? scale(x, y.lo) : scale(y, x.lo);
    return hull(scale(x, y.lo), scale(x, y.hi));
  case FloorDiv: return byScalar ? withScalar(f, x, y.lo) : Interval();
  case Mod: return byScalar ? ofRemainder(map, x, y.lo) : Interval();
  case Detach: return x;
  case Select: {
    const Interval condition = get(inputs[0]), mixed = hull(x, y);
    return {b.select(condition.lo, x.lo, b.select(condition.hi, mixed.lo, y.lo)),
            b.select(condition.lo, x.hi, b.select(condition.hi, mixed.hi, y.hi))};
  }
  default: return isComparison(f) && !onBooleans ? ofComparison(f, x, y) : Interval();
  }
}

Interval Intervals::ofComparison(Function f, Interval x, Interval y) {
  if (f == Lt || f == Le)
    return {b.map(f, {x.hi, y.lo}), b.map(f, {x.lo, y.hi})};
  if (f == Gt || f == Ge)
    return {b.map(f, {x.lo, y.hi}), b.map(f, {x.hi, y.lo})};
  const Interval below = ofComparison(Le, x, y), above = ofComparison(Ge, x, y);
  const Interval equal{b.both(below.lo, above.lo), b.both(below.hi, above.hi)};
  return f == Eq ? equal : Interval{b.invert(equal.hi), b.invert(equal.lo)};
}

/// A remainder rises with its dividend as long as the quotient stays the same.
Interval Intervals::ofRemainder(MapOp map, Interval a, Value divisor) {
  const IntegerRange range = b.getRanges().get(map), periods = b.getRanges().get(divisor);
  // No whole tile fits in a shorter period, so the test would be wasted.
  if (!axesOf(map.getType()).empty() && periods.hi < b.getLoop().getAxis().getSize())
    return {};
  Value most =
      periods.lo >= 0 ? b.map(Max, {b.map(Sub, {divisor, b.i64(1)}), b.i64(0)}) : b.i64(range.hi);
  Value same = b.map(Eq, {b.map(FloorDiv, {a.lo, divisor}), b.map(FloorDiv, {a.hi, divisor})});
  return {b.select(same, b.map(Mod, {a.lo, divisor}), b.i64(range.lo)),
          b.select(same, b.map(Mod, {a.hi, divisor}), most)};
}

/// For a product or a quotient, which rises or falls with `a` by the sign of `scalar`.
Interval Intervals::withScalar(Function f, Interval a, Value scalar) {
  Value x = b.exact(f, {a.lo, scalar}), y = b.exact(f, {a.hi, scalar});
  const IntegerRange sign = b.getRanges().get(scalar);
  if (sign.lo >= 0)
    return {x, y};
  return sign.hi <= 0 ? Interval{y, x} : hull({x, x}, {y, y});
}

Interval Intervals::hull(Interval x, Interval y) {
  const bool onBooleans = x.lo && isBoolean(x.lo);
  return {b.exact(onBooleans ? And : Min, {x.lo, y.lo}),
          b.exact(onBooleans ? Or : Max, {x.hi, y.hi})};
}

} // namespace attile
