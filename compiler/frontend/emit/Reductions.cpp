#include "compiler/frontend/emit/Reductions.h"

#include "compiler/analysis/Slices.h"
#include "compiler/frontend/emit/Arithmetic.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::frontend {

static PositionsOp expectAxis(const Object &over) {
  auto positions = over.is<Value>() ? over.as<Value>().getDefiningOp<PositionsOp>() : nullptr;
  if (!positions)
    failKind("'over'", "an axis", over,
             "pass the result of arange, or the variable of a loop over tiles, unchanged");
  return positions;
}

/// The grid or loop that made an axis, or null for an `arange`.
static Operation *ownerOf(PositionsOp axis) {
  auto index = dyn_cast<BlockArgument>(axis.getStart());
  return index ? index.getOwner()->getParentOp() : nullptr;
}

/// A variable that is still a scalar may yet get `axis` from its loop, so this always returns a
/// value that has it.
static Value expectOver(Emitter &emitter, Value value, AxisAttr axis, StringRef what) {
  if (findAxis(value.getType(), axis.getName()))
    return value;
  emitter.failUnlessRetried(fmt::format("{} lacks the axis '{}': it is {}", what,
                                        axis.getName().getValue(), describe(value)),
                            "name an axis that it has; each arange and each loop makes a new one");
  Axes axes(axesOf(value));
  axes.push_back(axis);
  return emitter.builder().broadcast(value, axes);
}

static Value promoted(Emitter &emitter, const Object &input, Category lowest, StringRef what) {
  const Category category = std::max(categoryOf(input, what), lowest);
  return emitter.toValue(input, typeOf(category, emitter.builder().getContext()));
}

Object reduce(Emitter &emitter, Function f, const Object &input, const Object &over,
              StringRef name) {
  const std::string what = fmt::format("the operand of {}", name);
  Value value =
      promoted(emitter, input, f == Function::Add ? Category::Integer : Category::Boolean, what);
  if (elementOf(value).isInteger(1))
    f = f == Function::Min || f == Function::And ? Function::And : Function::Or;
  for (const Object &item : itemsOf(over)) {
    const AxisAttr axis = expectAxis(item).getAxis();
    value = emitter.builder().reduce(f, expectOver(emitter, value, axis, what), axis.getName());
  }
  return value;
}

Object cumulativeSum(Emitter &emitter, const Object &input, const Object &over) {
  constexpr StringRef kWhat = "the operand of cumsum";
  PositionsOp positions = expectAxis(over);
  if (ownerOf(positions))
    fail("cumsum needs an axis made by arange",
         "loop over chunks with range, and add an arange to the start of each");
  const Value value = expectOver(emitter, promoted(emitter, input, Category::Integer, kWhat),
                                 positions.getAxis(), kWhat);
  return CumsumOp::create(emitter.builder(), value.getType(), value, positions.getAxis().getName())
      .getResult();
}

/// Why `mma` refuses these element types; empty if it takes them.
static StringRef remedyForOperands(Type lhs, Type rhs) {
  if (!isa<FloatType>(lhs) || !isa<FloatType>(rhs))
    return "cast integers to a float type, as in x.to(bf16)";
  if ((lhs.getIntOrFloatBitWidth() == 8) != (rhs.getIntOrFloatBitWidth() == 8))
    return "cast both operands to 8-bit floats, or both to a wider type";
  if (lhs != rhs && lhs.getIntOrFloatBitWidth() == 16 && rhs.getIntOrFloatBitWidth() == 16)
    return "cast one operand to the type of the other";
  return "";
}

Object multiplyMatrices(Emitter &emitter, const Object &lhs, const Object &rhs,
                        const Object &over) {
  tile::Builder &b = emitter.builder();
  const AxisAttr axis = expectAxis(over).getAxis();
  auto operand = [&](const Object &object, StringRef what) {
    if (!object.isNumeric())
      failKind(what, "a tile", object);
    return expectOver(emitter, emitter.toValue(object), axis, what);
  };
  Value x = operand(lhs, "the first operand of mma"), y = operand(rhs, "the second operand of mma");
  if (const StringRef remedy = remedyForOperands(elementOf(x), elementOf(y)); !remedy.empty()) {
    emitter.failUnlessRetried(fmt::format("mma cannot multiply {} by {}",
                                          nameOf(toElementType(elementOf(x))),
                                          nameOf(toElementType(elementOf(y)))),
                              remedy.str());
    x = b.cast(x, b.getF32Type());
    y = b.cast(y, b.getF32Type());
  }
  if (elementOf(x).isF32())
    x = b.cast(x, elementOf(y));
  else if (elementOf(y).isF32())
    y = b.cast(y, elementOf(x));
  return MmaOp::create(b, x, y, axis.getName()).getResult();
}

/// An `arange` axis is held whole, so its softmax needs no loop.
static std::vector<Object> wholeSoftmax(tile::Builder &b, Value scores, StringAttr axis) {
  const Value highest = b.reduce(Function::Max, scores, axis);
  const Value peak =
      b.map(Function::Detach, {b.max(highest, std::numeric_limits<float>::lowest())});
  const Value weights = b.map(Function::Exp, {b.sub(scores, peak)});
  const Value total = b.reduce(Function::Add, weights, axis);
  const Value isEmpty = b.eq(total, 0);
  const Value divisor = b.select(isEmpty, 1, total);
  return {b.map(Function::Div, {weights, divisor}),
          b.select(isEmpty, -INFINITY, b.add(peak, b.map(Function::Log, {divisor})))};
}

/// A softmax in the body of `loop`. Under branches it is lifted out of them, with a copy of what
/// computes its scores, and a tile that takes another branch has scores of `-inf`.
static OnlineSoftmaxOp softmaxIn(Operation *loop, tile::Builder &b, Value scores, StringAttr axis) {
  const OpBuilder::InsertionGuard guard(b);
  while (b.getBlock()->getParentOp() != loop) {
    auto branch = dyn_cast<scf::IfOp>(b.getBlock()->getParentOp());
    if (!branch)
      fail(fmt::format("online_softmax over '{}' stands in an inner loop", axis.getValue()),
           "make that loop the outer one, or unroll it by looping over a tuple");
    const bool isThen = b.getBlock() == branch.thenBlock();
    b.setInsertionPoint(branch);
    IRMapping copies;
    for (Operation *op : sliceOf(scores, [&](Operation *it) { return branch->isAncestor(it); }))
      cloneWithoutEffects(b, op, copies);
    const Value taken = isThen ? branch.getCondition() : b.invert(branch.getCondition());
    scores = b.select(taken, copies.lookupOrDefault(scores), -INFINITY);
  }
  return OnlineSoftmaxOp::create(b, scores, axis);
}

void joinLse(Emitter &emitter, Heap &heap, Value condition, Object &first, Object &second) {
  if (first == second)
    return;
  if (first.is<const Tuple *>() && second.is<const Tuple *>()) {
    std::vector<Object> left = itemsOf(first), right = itemsOf(second);
    for (auto [x, y] : llvm::zip(left, right))
      joinLse(emitter, heap, condition, x, y);
    first = heap.tuple(std::move(left));
    second = heap.tuple(std::move(right));
    return;
  }
  auto softmaxOf = [](const Object &it) {
    return it.is<PendingLse>() ? it.as<PendingLse>().value.getDefiningOp<OnlineSoftmaxOp>()
                               : nullptr;
  };
  OnlineSoftmaxOp x = softmaxOf(first), y = softmaxOf(second);
  if (x && second.is<Unavailable>()) {
    second = first;
  } else if (y && first.is<Unavailable>()) {
    first = second;
  } else if (x && y && x->getParentOp() == y->getParentOp()) {
    tile::Builder &b = emitter.builder();
    const Value scores = b.select(condition, x.getScores(), y.getScores());
    first = second = PendingLse{softmaxIn(x->getParentOp(), b, scores, x.getAxisAttr()).getLse()};
  }
}

std::vector<Object> onlineSoftmax(Emitter &emitter, const Object &scores, const Object &over) {
  constexpr StringRef kWhat = "the operand of online_softmax";
  tile::Builder &b = emitter.builder();
  PositionsOp positions = expectAxis(over);
  const StringAttr axis = positions.getAxis().getName();
  const Value input = expectOver(emitter, promoted(emitter, scores, Category::Float, kWhat),
                                 positions.getAxis(), kWhat);
  Operation *owner = ownerOf(positions);
  if (!owner)
    return wholeSoftmax(b, input, axis);
  if (isa<GridOp>(owner))
    fail(fmt::format("online_softmax cannot run over '{}', an axis of a grid", axis.getValue()),
         fmt::format("write 'for {} in tiles(...)' inside the grid", axis.getValue()));
  OnlineSoftmaxOp softmax = softmaxIn(owner, b, input, axis);
  return {Value(softmax.getWeights()), PendingLse{softmax.getLse()}};
}

} // namespace attile::frontend
