#include "ptx/Type.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace attile::emulator {
namespace {

struct Format {
  int exponentBits, fractionBits;
  int padding = 0; ///< Unused low bits.
};

Format formatOf(Type type) {
  switch (type.kind) {
  case Type::F64: return {11, 52};
  case Type::TF32: return {8, 10, 13};
  case Type::F16: return {5, 10};
  case Type::BF16: return {8, 7};
  case Type::E4M3: return {4, 3};
  case Type::E5M2: return {5, 2};
  default: return {8, 23};
  }
}

double powerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

} // namespace

std::optional<Type> parseType(std::string_view name) {
  static constexpr std::pair<std::string_view, Type> types[] = {
      {"pred", {Type::Pred, 1}},          {"b8", {Type::Unsigned, 8}},
      {"b16", {Type::Unsigned, 16}},      {"b32", {Type::Unsigned, 32}},
      {"b64", {Type::Unsigned, 64}},      {"u8", {Type::Unsigned, 8}},
      {"u16", {Type::Unsigned, 16}},      {"u32", {Type::Unsigned, 32}},
      {"u64", {Type::Unsigned, 64}},      {"s8", {Type::Signed, 8}},
      {"s16", {Type::Signed, 16}},        {"s32", {Type::Signed, 32}},
      {"s64", {Type::Signed, 64}},        {"f64", {Type::F64, 64}},
      {"f32", {Type::F32, 32}},           {"tf32", {Type::TF32, 32}},
      {"f16", {Type::F16, 16}},           {"bf16", {Type::BF16, 16}},
      {"f16x2", {Type::F16, 16, 2}},      {"bf16x2", {Type::BF16, 16, 2}},
      {"e4m3x2", {Type::E4M3, 8, 2}},     {"e5m2x2", {Type::E5M2, 8, 2}},
      {"u16x2", {Type::Unsigned, 16, 2}}, {"s16x2", {Type::Signed, 16, 2}},
      {"e4m3", {Type::E4M3, 8}},          {"e5m2", {Type::E5M2, 8}}};
  for (const auto &[spelling, type] : types)
    if (spelling == name)
      return type;
  return std::nullopt;
}

double roundToIntegral(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::NearestEven: return std::nearbyint(value);
  case Rounding::NearestAway: return std::round(value);
  case Rounding::Zero: return std::trunc(value);
  case Rounding::Down: return std::floor(value);
  case Rounding::Up: return std::ceil(value);
  }
  return value;
}

double decodeFloat(uint64_t bits, Type type) {
  switch (type.kind) {
  case Type::F64: return std::bit_cast<double>(bits);
  case Type::F16: return decodeF16(bits);
  case Type::BF16: return decodeBF16(bits);
  case Type::E5M2: return decodeF16(bits << 8);
  case Type::E4M3: // Its fields fit those of an f16, whose bias is 8 larger.
    return (bits & 0x7f) == 0x7f ? NAN : 256 * decodeF16((bits & 0x80) << 8 | (bits & 0x7f) << 7);
  default: return std::bit_cast<float>(static_cast<uint32_t>(bits));
  }
}

uint64_t encodeFloat(double value, Type type, Rounding rounding, bool finite) {
  if (type.kind == Type::F64)
    return std::bit_cast<uint64_t>(value);
  const auto [exponentBits, fractionBits, padding] = formatOf(type);
  const uint64_t signBit = uint64_t{1} << (exponentBits + fractionBits);
  if (std::isnan(value))
    return (signBit - 1) << padding;

  const int least = 2 - (1 << (exponentBits - 1));
  const int exponent =
      std::clamp(static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023, least, 512);
  const double significand = roundToIntegral(value * powerOfTwo(fractionBits - exponent), rounding);
  // The significand's leading one, and any carry out of it, add to the exponent field.
  uint64_t bits = (static_cast<uint64_t>(exponent - least) << fractionBits) +
                  static_cast<int64_t>(std::min(std::fabs(significand), 0x1p32));

  const bool negative = std::signbit(value);
  const uint64_t overflow = signBit - (type.kind == Type::E4M3 ? 1 : uint64_t{1} << fractionBits);
  if (bits >= overflow) {
    const bool inwards =
        rounding == Rounding::Zero || rounding == (negative ? Rounding::Up : Rounding::Down);
    bits = finite || (inwards && !std::isinf(value)) ? overflow - 1 : overflow;
  }
  return (bits | (negative ? signBit : 0)) << padding;
}

uint64_t flushSubnormal(uint64_t bits, Type type) {
  const uint64_t sign = uint64_t{1} << (type.bits - 1);
  const Format format = formatOf(type);
  return (bits & (sign - 1)) >> (format.fractionBits + format.padding) ? bits : bits & sign;
}

} // namespace attile::emulator
