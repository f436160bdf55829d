// Builders and verifiers of the ops that compute, load and store values.
#include "dialects/tile/Scalar.h"

using namespace mlir;

namespace attile::tile {

static LogicalResult expectType(Operation *op, Type actual, Type expected) {
  if (actual != expected)
    return op->emitOpError("must have the result type ") << expected;
  ArrayRef<AxisAttr> axes = axesOf(actual);
  const auto *twice = std::ranges::adjacent_find(axes, {}, &AxisAttr::getName);
  if (twice != axes.end())
    return op->emitOpError("has two sizes or layouts for the axis ") << twice->getName();
  return success();
}

static LogicalResult expectAxis(Operation *op, Value operand, StringAttr axis) {
  if (findAxis(operand.getType(), axis))
    return success();
  return op->emitOpError("needs the axis ") << axis << " in " << operand.getType();
}

static bool includesAxes(ArrayRef<AxisAttr> outer, ArrayRef<AxisAttr> inner) {
  return llvm::all_of(inner, [&](AxisAttr axis) { return llvm::is_contained(outer, axis); });
}

static LogicalResult expectRank(Operation *op, TensorType tensor, size_t count) {
  if (std::cmp_equal(count, tensor.getRank()))
    return success();
  return op->emitOpError("needs one value for each of ") << tensor.getRank() << " dimensions";
}

LogicalResult AllocOp::verify() { return expectRank(*this, getType(), getSizes().size()); }

LogicalResult DimOp::verify() {
  if (std::cmp_greater_equal(getDim(), getTensor().getType().getRank()))
    return emitOpError("names a dimension that the tensor lacks");
  return success();
}

static Type loadedType(Value tensor, ValueRange subscripts) {
  return typeOver(unionOfAxes(subscripts), cast<TensorType>(tensor.getType()).getElementType());
}

void LoadOp::build(OpBuilder &builder, OperationState &state, Value tensor, ValueRange subscripts) {
  build(builder, state, loadedType(tensor, subscripts), tensor, subscripts);
}

LogicalResult LoadOp::verify() {
  if (failed(expectRank(*this, getTensor().getType(), getSubscripts().size())))
    return failure();
  return expectType(*this, getType(), loadedType(getTensor(), getSubscripts()));
}

LogicalResult StoreOp::verify() {
  if (elementOf(getValue()) != getTensor().getType().getElementType())
    return emitOpError("must store the tensor's element type");
  if (!includesAxes(unionOfAxes(getSubscripts().getTypes()), axesOf(getValue())))
    return emitOpError("stores a value with an axis that its subscripts lack");
  return expectRank(*this, getTensor().getType(), getSubscripts().size());
}

void PositionsOp::build(OpBuilder &builder, OperationState &state, Value start, AxisAttr axis) {
  build(builder, state, typeOver(axis, start.getType()), start);
}

LogicalResult PositionsOp::verify() {
  return expectType(*this, getType(), typeOver(getAxis(), getStart().getType()));
}

static Type mappedType(Function f, ValueRange inputs) {
  Type element = elementOf(inputs.back());
  return typeOver(unionOfAxes(inputs),
                  isComparison(f) ? IntegerType::get(element.getContext(), 1) : element);
}

void MapOp::build(OpBuilder &builder, OperationState &state, Function f, ValueRange inputs) {
  build(builder, state, mappedType(f, inputs), f, inputs);
}

static bool isDefinedOn(Function f, Type element) {
  if (f == Function::Select || f == Function::Detach)
    return true;
  if (element.isInteger(1))
    return (f >= Function::And && f <= Function::Not) || f == Function::Eq || f == Function::Ne;
  return element.isF32() ? !isBitwise(f) : isIndex(element) && !isFloatOnly(f);
}

LogicalResult MapOp::verify() {
  Function f = getFunction();
  if (getInputs().size() != arityOf(f))
    return emitOpError("needs ") << arityOf(f) << " operands";
  Type element = elementOf(getInputs().back());
  for (auto [position, input] : llvm::enumerate(getInputs())) {
    const bool isCondition = f == Function::Select && position == 0;
    if (isCondition ? !elementOf(input).isInteger(1) : elementOf(input) != element)
      return emitOpError("has the wrong element type in operand ") << position;
  }
  if (!isDefinedOn(f, element))
    return emitOpError() << stringifyFunction(f) << " is not defined on " << element;
  return expectType(*this, getType(), mappedType(f, getInputs()));
}

LogicalResult CastOp::verify() {
  return expectType(*this, getType(), typeOver(axesOf(getInput()), elementOf(getType())));
}

LogicalResult BroadcastOp::verify() {
  if (elementOf(getInput()) != elementOf(getType()) ||
      !includesAxes(axesOf(getType()), axesOf(getInput())))
    return emitOpError("may only add axes");
  return success();
}

static Type reducedType(Value input, StringAttr axis) {
  return typeOver(withoutAxis(axesOf(input), axis), elementOf(input));
}

void ReduceOp::build(OpBuilder &builder, OperationState &state, Function f, Value input,
                     StringAttr axis) {
  build(builder, state, reducedType(input, axis), f, input, axis);
}

AxisAttr ReduceOp::getPartsAxis() {
  for (AxisAttr axis : axesOf(getType()))
    if (!findAxis(getInput().getType(), axis.getName()))
      return axis;
  return {};
}

LogicalResult ReduceOp::verify() {
  using enum Function;
  const bool isShortMax =
      getFunction() == Max && isa<Float16Type, BFloat16Type>(elementOf(getInput()));
  if (!llvm::is_contained({Add, Min, Max, MaxNumber, And, Or}, getFunction()) ||
      !(isShortMax || isDefinedOn(getFunction(), elementOf(getInput()))))
    return emitOpError("cannot reduce ")
           << elementOf(getInput()) << " by " << stringifyFunction(getFunction());
  if (failed(expectAxis(*this, getInput(), getAxisAttr())))
    return failure();
  Axes axes = withoutAxis(axesOf(getInput()), getAxisAttr());
  if (AxisAttr parts = getPartsAxis())
    axes.push_back(parts);
  return expectType(*this, getType(), typeOver(axes, elementOf(getInput())));
}

LogicalResult CumsumOp::verify() { return expectAxis(*this, getInput(), getAxisAttr()); }

static Type productType(Value lhs, Value rhs, StringAttr axis) {
  return typeOver(withoutAxis(unionOfAxes({lhs.getType(), rhs.getType()}), axis),
                  Float32Type::get(lhs.getContext()));
}

void MmaOp::build(OpBuilder &builder, OperationState &state, Value lhs, Value rhs,
                  StringAttr axis) {
  build(builder, state, productType(lhs, rhs, axis), lhs, rhs, axis, Value());
}

LogicalResult MmaOp::verify() {
  auto lhs = dyn_cast<FloatType>(elementOf(getLhs())),
       rhs = dyn_cast<FloatType>(elementOf(getRhs()));
  if (!lhs || !rhs || (lhs != rhs && (lhs.getWidth() != 8 || rhs.getWidth() != 8)))
    return emitOpError("needs operands of one float type");
  if (failed(expectAxis(*this, getLhs(), getAxisAttr())) ||
      failed(expectAxis(*this, getRhs(), getAxisAttr())))
    return failure();
  if (getAcc() && getAcc().getType() != getType())
    return emitOpError("needs an accumulator of the result's type");
  return expectType(*this, getType(), productType(getLhs(), getRhs(), getAxisAttr()));
}

void OnlineSoftmaxOp::build(OpBuilder &builder, OperationState &state, Value scores,
                            StringAttr axis) {
  build(builder, state, scores.getType(), reducedType(scores, axis), scores, axis);
}

LogicalResult OnlineSoftmaxOp::verify() {
  if ((*this)->getParentOfType<ForOp>().getAxis().getName() != getAxisAttr())
    return emitOpError("must be over the axis of its loop");
  if (!elementOf(getScores()).isF32())
    return emitOpError("needs f32 scores");
  if (failed(expectAxis(*this, getScores(), getAxisAttr())))
    return failure();
  return expectType(*this, getLse().getType(), reducedType(getScores(), getAxisAttr()));
}

} // namespace attile::tile
