#include "compiler/analysis/IntegerRanges.h"

#include "dialects/warp/Warp.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {
namespace {

using Range = IntegerRange;
using Wide = __int128;

constexpr int64_t kMostMultiprocessors = int64_t{1} << 16;

std::optional<Range> spanning(std::initializer_list<Wide> values) {
  const auto [lo, hi] = std::minmax(values);
  if (lo < INT64_MIN || hi > INT64_MAX)
    return std::nullopt;
  return Range{static_cast<int64_t>(lo), static_cast<int64_t>(hi)};
}

Range join(Range a, Range b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }

std::optional<Range> join(std::optional<Range> a, std::optional<Range> b) {
  return a && b ? std::optional(join(*a, *b)) : std::nullopt;
}

/// For a function that is monotone in each operand while the other is held.
std::optional<Range> atCorners(Range a, Range b, function_ref<Wide(Wide, Wide)> f) {
  return spanning({f(a.lo, b.lo), f(a.lo, b.hi), f(a.hi, b.lo), f(a.hi, b.hi)});
}

std::optional<Range> quotient(Range a, Range b) {
  auto divide = [](Wide x, Wide y) -> Wide {
    return y == 0 ? 0 : x / y - (x % y != 0 && (x < 0) != (y < 0));
  };
  if (b.lo > 0 || b.hi < 0 || b.isConstant())
    return atCorners(a, b, divide);
  // Divisors of 1 and -1 give the extremes, and 0 gives 0.
  return atCorners(a, {std::max<int64_t>(b.lo, -1), std::min<int64_t>(b.hi, 1)}, std::multiplies());
}

Range remainder(Range a, Range b) {
  const int64_t most = b.hi > 0 ? b.hi - 1 : 0;
  return {b.lo < 0 ? b.lo + 1 : 0, a.lo >= 0 ? std::min(a.hi, most) : most};
}

std::optional<Range> power(Range a, Range b) {
  const Wide base = std::max(-Wide{a.lo}, Wide{a.hi});
  Wide most = 1;
  for (int64_t exponent = 0; exponent < b.hi && base > 1 && most <= INT64_MAX; ++exponent)
    most *= base;
  return spanning({a.lo < 0 ? -most : 0, most});
}

Range bitwise(Function f, Range a, Range b) {
  if (a.isConstant() && b.isConstant()) {
    const int64_t value = applyToIntegers(f, a.lo, b.lo);
    return {value, value};
  }
  if (f == Function::And && (a.lo >= 0 || b.lo >= 0))
    return {0, std::min(a.lo >= 0 ? a.hi : INT64_MAX, b.lo >= 0 ? b.hi : INT64_MAX)};
  // Above the highest bit that either operand needs, every bit repeats the sign.
  const auto largest = static_cast<uint64_t>(std::max({a.hi, b.hi, ~a.lo, ~b.lo}));
  const auto ones = llvm::maskTrailingOnes<uint64_t>(llvm::bit_width(largest));
  if (a.lo < 0 || b.lo < 0)
    return {~static_cast<int64_t>(ones), static_cast<int64_t>(ones)};
  return {f == Function::Or ? std::max(a.lo, b.lo) : 0, static_cast<int64_t>(ones)};
}

std::optional<Range> shifted(Function f, Range a, Range b) {
  auto shift = [&](Wide x, Wide count) {
    return f == Function::Shl ? x * (Wide{1} << count) : x >> count;
  };
  const Range counts{std::clamp<int64_t>(b.lo, 0, 63), std::clamp<int64_t>(b.hi, 0, 63)};
  const std::optional<Range> inside = atCorners(a, counts, shift);
  if (counts == b)
    return inside;
  return join(inside, std::optional(Range{f == Function::Shr && a.lo < 0 ? -1 : 0, 0}));
}

Range compared(Function f, Range a, Range b) {
  if (f != Function::Eq && f != Function::Ne)
    return *atCorners(a, b, [&](Wide x, Wide y) -> Wide { return compare(f, x, y); });
  const Range equal{a.isConstant() && a == b, a.lo <= b.hi && b.lo <= a.hi};
  return f == Function::Eq ? equal : Range{1 - equal.hi, 1 - equal.lo};
}

Range promised(Range range, Attribute promise) {
  auto bounds = dyn_cast_if_present<DenseI64ArrayAttr>(promise);
  if (!bounds || bounds.size() != 2)
    return range;
  const int64_t lo = std::clamp(bounds[0], range.lo, range.hi);
  return {lo, std::clamp(bounds[1], lo, range.hi)};
}

} // namespace

IntegerRange IntegerRange::of(Type type) {
  auto element = dyn_cast<IntegerType>(elementOf(type));
  if (!element || element.getWidth() >= 64)
    return {};
  if (element.isUnsigned() || element.getWidth() == 1)
    return {0, static_cast<int64_t>(llvm::maxUIntN(element.getWidth()))};
  return {llvm::minIntN(element.getWidth()), llvm::maxIntN(element.getWidth())};
}

std::optional<IntegerRange> applyToRanges(Function f, ArrayRef<IntegerRange> operands) {
  using enum Function;
  const Range a = operands.front(), b = operands.back();
  switch (f) {
  case Add: return atCorners(a, b, std::plus());
  case Sub: return atCorners(a, b, std::minus());
  case Mul: return atCorners(a, b, std::multiplies());
  case FloorDiv: return quotient(a, b);
  case Mod: return remainder(a, b);
  case Pow: return power(a, b);
  case Neg: return spanning({-Wide{a.lo}, -Wide{a.hi}});
  case Abs:
    return spanning(
        {std::max({Wide{0}, Wide{a.lo}, -Wide{a.hi}}), std::max(-Wide{a.lo}, Wide{a.hi})});
  case Min: return Range{std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
  case Max: return Range{std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
  case Select: return a.isConstant() ? operands[a.lo ? 1 : 2] : join(operands[1], b);
  case Detach: return a;
  case And:
  case Or:
  case Xor: return bitwise(f, a, b);
  case Not: return Range{~a.hi, ~a.lo};
  case Shl:
  case Shr: return shifted(f, a, b);
  default: return compared(f, a, b);
  }
}

IntegerRanges::IntegerRanges(Operation *root) {
  // In program order, so that long chains of arithmetic need no deep recursion.
  root->walk([&](Operation *op) {
    for (Value result : op->getResults())
      get(result);
  });
}

IntegerRange IntegerRanges::get(Value value) {
  if (!isa<IntegerType>(elementOf(value)))
    return {};
  if (auto found = known.find(value); found != known.end())
    return found->second;
  auto argument = dyn_cast<BlockArgument>(value);
  const Range range = argument ? ofArgument(argument) : ofResult(cast<OpResult>(value));
  return known[value] = range;
}

IntegerRange IntegerRanges::ofArgument(BlockArgument argument) {
  Operation *owner = argument.getOwner()->getParentOp();
  const unsigned number = argument.getArgNumber();
  Range range = Range::of(argument.getType());
  if (auto function = dyn_cast<FunctionOpInterface>(owner)) {
    if (function.getArgAttr(number, kNarrowAttr) && argument.getType().isInteger(64))
      range = {-kNarrowLimit, kNarrowLimit};
    return promised(range, function.getArgAttr(number, kRangeAttr));
  }
  if (isa<GridOp, ForOp, scf::ForOp>(owner)) {
    if (number != 0)
      return range;
    const int64_t lower = get(owner->getOperand(0)).lo, upper = get(owner->getOperand(1)).hi;
    auto scalarLoop = dyn_cast<scf::ForOp>(owner);
    if (!scalarLoop || !scalarLoop.getUnsignedCmp())
      range = {lower, upper > lower ? upper - 1 : lower};
  }
  return promised(range, owner->getAttr(kRangeAttr));
}

IntegerRange IntegerRanges::ofResult(OpResult result) {
  Operation *op = result.getOwner();
  const Range any = Range::of(result.getType());
  if (std::optional<int64_t> constant = integerOf(result))
    return {*constant, *constant};
  if (isa<ForOp, scf::ForOp>(op))
    return any;
  const Range range =
      TypeSwitch<Operation *, Range>(op)
          .Case<MapOp, CastOp, PositionsOp>([&](auto) { return withoutWrap(op).value_or(any); })
          .Case<BroadcastOp, PaddedOp, warp::SpreadOp>([&](auto) { return get(op->getOperand(0)); })
          .Case([&](DimOp dim) {
            const tile::TensorType tensor = dim.getTensor().getType();
            return Range{0, tensor.getNarrow() ? kNarrowLimit : INT64_MAX};
          })
          .Case([&](warp::MultiprocessorsOp) { return Range{1, kMostMultiprocessors}; })
          .Case([&](scf::IfOp branch) {
            return join(get(branch.thenYield().getOperand(result.getResultNumber())),
                        get(branch.elseYield().getOperand(result.getResultNumber())));
          })
          .Default(any);
  return promised(range, op->getAttr(kRangeAttr));
}

std::optional<IntegerRange> IntegerRanges::withoutWrap(Operation *op) {
  const Range any = Range::of(op->getResult(0).getType());
  if (!isa<IntegerType>(elementOf(op->getOperands().back())))
    return any;
  const SmallVector<Range, 3> operands =
      llvm::map_to_vector<3>(op->getOperands(), [&](Value operand) { return get(operand); });
  std::optional<Range> exact = operands.front();
  if (auto positions = dyn_cast<PositionsOp>(op)) {
    const AxisAttr axis = positions.getAxis();
    const Range offsets{0, (axis.isSized() ? axis.getSize() : kNarrowLimit) - 1};
    exact = applyToRanges(Function::Add, {operands.front(), offsets});
  } else if (auto map = dyn_cast<MapOp>(op)) {
    const bool isLogicalNot =
        map.getFunction() == Function::Not && elementOf(map.getType()).isInteger(1);
    exact = isLogicalNot ? applyToRanges(Function::Sub, {Range{1, 1}, operands.front()})
                         : applyToRanges(map.getFunction(), operands);
  }
  return exact && any.contains(*exact) ? exact : std::nullopt;
}

Value IntegerRanges::chosenOperand(MapOp map) {
  const Function f = map.getFunction();
  ValueRange inputs = map.getInputs();
  const Range a = get(inputs.front()), b = get(inputs.back());
  if (f == Function::Select)
    return a.isConstant() ? inputs[a.lo ? 1 : 2] : Value();
  if (!isa<IntegerType>(elementOf(map.getType())))
    return {};
  if (f == Function::Abs && a.lo >= 0)
    return inputs[0];
  if ((f == Function::Min || f == Function::Max) && (a.hi <= b.lo || b.hi <= a.lo))
    return inputs[(a.hi <= b.lo) == (f == Function::Min) ? 0 : 1];
  return {};
}

} // namespace attile
