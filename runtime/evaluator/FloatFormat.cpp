#include "runtime/evaluator/FloatFormat.h"

using llvm::APFloat;

namespace attile::evaluator {

const FloatFormat &FloatFormat::of(const llvm::fltSemantics &semantics) {
  // Each instance of the template has its own table, built when it is first needed.
  auto format = [&]<APFloat::Semantics>() -> const FloatFormat & {
    static const FloatFormat kFormat(semantics);
    return kFormat;
  };
  switch (APFloat::SemanticsToEnum(semantics)) {
  case APFloat::S_IEEEhalf: return format.operator()<APFloat::S_IEEEhalf>();
  case APFloat::S_BFloat: return format.operator()<APFloat::S_BFloat>();
  case APFloat::S_Float8E4M3FN: return format.operator()<APFloat::S_Float8E4M3FN>();
  case APFloat::S_Float8E5M2: return format.operator()<APFloat::S_Float8E5M2>();
  default: llvm_unreachable("not a narrow float of the language");
  }
}

FloatFormat::FloatFormat(const llvm::fltSemantics &semantics)
    : fractionBits(static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1),
      minExponent(APFloat::semanticsMinExponent(semantics)),
      largest(APFloat::getLargest(semantics).convertToFloat()),
      largestBits(APFloat::getLargest(semantics).bitcastToAPInt().getZExtValue()),
      nanBits(APFloat::getNaN(semantics).bitcastToAPInt().getZExtValue()) {
  const unsigned width = APFloat::getSizeInBits(semantics);
  overflow = width == 8 ? largest : INFINITY;
  signBit = 1U << (width - 1);
  for (uint64_t bits = 0; bits >> width == 0; ++bits)
    values.push_back(APFloat(semantics, llvm::APInt(width, bits)).convertToFloat());
}

uint16_t FloatFormat::encode(float value) const {
  if (std::isnan(value))
    return nanBits;
  const uint16_t sign = std::signbit(value) ? signBit : 0;
  const float magnitude = std::abs(round(value));
  if (std::isinf(magnitude))
    return sign | (largestBits + 1);
  // The significand's leading 1, if it has one, carries into the exponent field.
  const int exponent = exponentOf(magnitude);
  const auto significand = static_cast<int>(std::ldexp(magnitude, fractionBits - exponent));
  return sign | (((exponent - minExponent) << fractionBits) + significand);
}

} // namespace attile::evaluator
