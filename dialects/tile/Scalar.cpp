#include "dialects/tile/Scalar.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;
using llvm::APFloat;

namespace attile::tile {

unsigned arityOf(Function f) {
  using enum Function;
  if (f == Select || f == Fma)
    return 3;
  if (llvm::is_contained({Neg, Abs, Detach, Not, TanhRough}, f) || (f >= Floor && f <= Cos) ||
      f == Exp2Flush)
    return 1;
  return 2;
}

static int64_t wrap(int64_t value, unsigned bits, bool isUnsigned) {
  return isUnsigned ? value & static_cast<int64_t>(llvm::maxUIntN(bits))
                    : llvm::SignExtend64(value, bits);
}

Scalar apply(Function f, ArrayRef<Scalar> operands, unsigned resultBits) {
  if (f == Function::Select)
    return operands[std::get<int64_t>(operands[0]) ? 1 : 2];
  auto get = [&]<typename T>(size_t i, T absent) {
    return i < operands.size() ? std::get<T>(operands[i]) : absent;
  };
  if (std::holds_alternative<int64_t>(operands[0]))
    return wrap(applyToIntegers(f, get(0, int64_t{}), get(1, int64_t{})), resultBits,
                resultBits == 1);
  if (isComparison(f))
    return int64_t{compare(f, get(0, 0.F), get(1, 0.F))};
  return applyToFloats(f, get(0, 0.F), get(1, 0.F), get(2, 0.F));
}

float toFloat(Scalar value, const llvm::fltSemantics &format) {
  float number = std::visit([](auto x) { return static_cast<float>(x); }, value);
  if (APFloat::getSizeInBits(format) == 8 && !std::isnan(number)) {
    const float largest = APFloat::getLargest(format).convertToFloat();
    number = std::clamp(number, -largest, largest);
  }
  APFloat rounded(number);
  bool inexact = false;
  rounded.convert(format, APFloat::rmNearestTiesToEven, &inexact);
  return rounded.convertToFloat();
}

int64_t toInteger(Scalar value, unsigned bits, bool isUnsigned) {
  if (bits == 1)
    return std::visit([](auto x) { return int64_t{x != 0}; }, value);
  if (auto *integer = std::get_if<int64_t>(&value))
    return wrap(*integer, bits, isUnsigned);
  llvm::APSInt result(bits, isUnsigned);
  bool exact = false;
  APFloat(std::get<float>(value)).convertToInteger(result, APFloat::rmTowardZero, &exact);
  return result.getExtValue();
}

Scalar convert(Scalar value, Type to) {
  if (auto type = dyn_cast<FloatType>(to))
    return toFloat(value, type.getFloatSemantics());
  return toInteger(value, to.getIntOrFloatBitWidth(), to.isUnsignedInteger());
}

Scalar identityOf(Function f, Type element) {
  const bool lowest = f == Function::Max || f == Function::MaxNumber;
  if (isa<FloatType>(element))
    return f == Function::Add ? 0.F : lowest ? -INFINITY : INFINITY;
  const unsigned bits = element.getIntOrFloatBitWidth();
  if (f == Function::Add || f == Function::Or)
    return int64_t{0};
  if (f == Function::And)
    return wrap(-1, bits, bits == 1);
  return lowest ? llvm::minIntN(bits) : llvm::maxIntN(bits);
}

Scalar toScalar(Attribute constant) {
  if (auto number = dyn_cast<FloatAttr>(constant))
    return static_cast<float>(number.getValueAsDouble());
  auto integer = cast<IntegerAttr>(constant);
  const llvm::APInt &bits = integer.getValue();
  return bits.getBitWidth() == 1 || integer.getType().isUnsignedInteger()
             ? static_cast<int64_t>(bits.getZExtValue())
             : bits.getSExtValue();
}

TypedAttr toAttribute(Scalar value, Type type) {
  value = convert(value, type);
  if (auto *number = std::get_if<float>(&value))
    return FloatAttr::get(type, *number);
  return IntegerAttr::get(type, std::get<int64_t>(value));
}

std::optional<Scalar> constantOf(Value value) {
  if (auto broadcast = value.getDefiningOp<BroadcastOp>())
    return constantOf(broadcast.getInput());
  Attribute constant;
  if (matchPattern(value, m_Constant(&constant)) && isa<IntegerAttr, FloatAttr>(constant))
    return toScalar(constant);
  return std::nullopt;
}

template <typename T>
static std::optional<T> constantAs(Value value) {
  std::optional<Scalar> constant = constantOf(value);
  if (constant && std::holds_alternative<T>(*constant))
    return std::get<T>(*constant);
  return std::nullopt;
}

std::optional<int64_t> integerOf(Value value) { return constantAs<int64_t>(value); }
std::optional<float> floatOf(Value value) { return constantAs<float>(value); }

} // namespace attile::tile
