// Constant folding and identities. Each gives the same value for every input, NaN included.
#include "dialects/tile/Builder.h"

#include <mlir/IR/PatternMatch.h>

using namespace mlir;

namespace attile::tile {

OpFoldResult DimOp::fold(FoldAdaptor) {
  if (auto alloc = getTensor().getDefiningOp<AllocOp>())
    return alloc.getSizes()[getDim()];
  return {};
}

static bool equals(Value value, int number) {
  return integerOf(value) == number || floatOf(value) == static_cast<float>(number);
}

/// The operand that `f(a, b)` always equals, or null.
static Value foldBinary(Function f, Value a, Value b) {
  using enum Function;
  const bool isInteger = isa<IntegerType>(elementOf(a)), isBool = elementOf(a).isInteger(1);
  if ((f == Min || f == Max || f == And || f == Or) && a == b)
    return a;
  if (f == Rescale && equals(a, 0))
    return a;
  if (((f == Sub || f == Shl || f == Shr) && equals(b, 0)) ||
      ((f == Div || f == Pow || (f == FloorDiv && isInteger)) && equals(b, 1)))
    return a;
  for (auto [x, y] : {std::pair(a, b), std::pair(b, a)}) {
    if (((f == Add || f == Or || f == Xor) && equals(y, 0)) ||
        ((f == Mul || (f == And && isBool)) && equals(y, 1)))
      return x;
    if (isInteger &&
        (((f == Mul || f == And) && equals(y, 0)) || (f == Or && isBool && equals(y, 1))))
      return y;
  }
  return {};
}

/// The operand that `f(inputs)` always equals, though it may have fewer axes, or null.
static Value identicalOperand(Function f, ValueRange inputs) {
  if (f != Function::Select)
    return inputs.size() == 2 ? foldBinary(f, inputs[0], inputs[1]) : Value();
  if (std::optional<int64_t> condition = integerOf(inputs[0]))
    return inputs[*condition ? 1 : 2];
  return inputs[1] == inputs[2] ? inputs[1] : Value();
}

OpFoldResult MapOp::fold(FoldAdaptor adaptor) {
  Function f = getFunction();
  ValueRange inputs = getInputs();
  if (llvm::all_of(adaptor.getInputs(), llvm::IsaAndPresentPred<IntegerAttr, FloatAttr>))
    return toAttribute(apply(f, llvm::map_to_vector(adaptor.getInputs(), toScalar),
                             getType().getIntOrFloatBitWidth()),
                       getType());

  if (inputs.size() == 2 && inputs[0] == inputs[1] && isIndex(inputs[0].getType()) &&
      (isComparison(f) || f == Function::Sub))
    return toAttribute(applyToIntegers(f, 0, 0), getType());
  if (f == Function::Mod && isIndex(getType()) && equals(inputs[1], 1))
    return toAttribute(int64_t{0}, getType());
  Value same = identicalOperand(f, inputs);
  return same && same.getType() == getType() ? same : OpFoldResult();
}

/// Broadcasts after a map rather than before it, so that it computes less and meets constants.
LogicalResult MapOp::canonicalize(MapOp op, PatternRewriter &rewriter) {
  SmallVector<Value, 3> inputs = op.getInputs();
  for (Value &input : inputs)
    if (auto broadcast = input.getDefiningOp<BroadcastOp>())
      input = broadcast.getInput();
  Builder b(op.getLoc(), rewriter);
  Value smaller = identicalOperand(op.getFunction(), inputs);
  if (!smaller && llvm::equal(inputs, op.getInputs()))
    return failure();
  if (!smaller)
    smaller = b.createOrFold<MapOp>(op.getFunction(), inputs);
  rewriter.replaceOp(op, b.broadcast(smaller, axesOf(op.getType())));
  return success();
}

LogicalResult SpeculateOp::canonicalize(SpeculateOp op, PatternRewriter &rewriter) {
  const std::optional<int64_t> doubt = integerOf(op.getDoubt());
  if (!doubt)
    return failure();
  SmallVector<Value> results = op.getGuesses();
  if (*doubt) {
    Operation *yield = op.getBody()->getTerminator();
    results = yield->getOperands();
    rewriter.eraseOp(yield);
    rewriter.inlineBlockBefore(op.getBody(), op);
  }
  rewriter.replaceOp(op, results);
  return success();
}

/// Whether every value of `from` survives a cast to `to`.
static bool isExact(Type from, Type to) {
  if (isa<FloatType>(from))
    return to.isF32();
  return isIndex(to) && from.getIntOrFloatBitWidth() <= to.getIntOrFloatBitWidth();
}

OpFoldResult CastOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  // `arith.constant` holds no unsigned integers.
  if (isa_and_present<IntegerAttr, FloatAttr>(adaptor.getInput()) && !getType().isUnsignedInteger())
    return toAttribute(toScalar(adaptor.getInput()), getType());
  auto earlier = getInput().getDefiningOp<CastOp>();
  // Casting back to e5m2 is no round trip: it saturates an infinity.
  if (earlier && earlier.getInput().getType() == getType() &&
      !isa<Float8E5M2Type>(elementOf(getType())) &&
      isExact(elementOf(getType()), elementOf(getInput())))
    return earlier.getInput();
  return {};
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType())
    return getInput();
  auto earlier = getInput().getDefiningOp<BroadcastOp>();
  if (!earlier)
    return {};
  getInputMutable().assign(earlier.getInput());
  return getResult();
}

LogicalResult AssertOp::canonicalize(AssertOp op, PatternRewriter &rewriter) {
  if (integerOf(op.getCondition()) != 1)
    return failure();
  rewriter.eraseOp(op);
  return success();
}

} // namespace attile::tile
