#include "dialects/tile/Builder.h"

using namespace mlir;

namespace attile::tile {

Value Builder::constant(Scalar number, Type type) {
  Type element = elementOf(type);
  // `arith.constant` holds no unsigned integers.
  Type held = element.isUnsignedInteger() ? getI64Type() : element;
  Value scalar = arith::ConstantOp::create(*this, toAttribute(number, held));
  return broadcast(cast(scalar, element), axesOf(type));
}

Value Builder::map(Function f, ArrayRef<Operand> operands) {
  const size_t first = f == Function::Select ? 1 : 0;
  Type element;
  for (const Operand &operand : operands.drop_front(first))
    if (operand.value && (!element || elementOf(operand.value).isInteger(64)))
      element = elementOf(operand.value);
  if (!element)
    element =
        std::holds_alternative<float>(operands.back().number) ? Type(getF32Type()) : getI64Type();

  SmallVector<Value, 3> inputs;
  for (const Operand &operand : operands) {
    Value input = operand.value ? operand.value : constant(operand.number, element);
    inputs.push_back(inputs.size() >= first && isIndex(elementOf(input)) && isIndex(element)
                         ? cast(input, element)
                         : input);
  }
  return createOrFold<MapOp>(f, inputs);
}

Value Builder::cast(Value value, Type element) {
  if (elementOf(value) == element)
    return value;
  return createOrFold<CastOp>(typeOver(axesOf(value), element), value);
}

Value Builder::broadcast(Value value, ArrayRef<AxisAttr> axes) {
  Type type = typeOver(axes, elementOf(value));
  return type == value.getType() ? value : createOrFold<BroadcastOp>(type, value);
}

Value Builder::reduce(Function f, Value value, StringAttr axis) {
  return ReduceOp::create(*this, f, value, axis);
}

Value Builder::positions(Value start, AxisAttr axis) {
  return PositionsOp::create(*this, start, axis);
}

Value Builder::ceilDiv(Value a, Operand b) {
  return floorDiv(b.value ? add(a, sub(b, 1)) : add(a, std::get<int64_t>(b.number) - 1), b);
}

} // namespace attile::tile
