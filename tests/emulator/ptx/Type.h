// PTX's scalar types, and the encoding of values in them.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

namespace attile::emulator {

struct Type {
  enum Kind : uint8_t { Pred, Unsigned, Signed, F64, F32, TF32, F16, BF16, E4M3, E5M2 };
  Kind kind = Unsigned; ///< The untyped .bN count as unsigned.
  uint8_t bits = 32;    ///< Of one element.
  uint8_t count = 1;    ///< 2 for packed types such as .bf16x2.

  bool isFloat() const { return kind >= F64; }
  bool isSigned() const { return kind == Signed; }
  unsigned bytes() const { return bits * count / 8; }
  uint64_t mask() const { return ~uint64_t{0} >> (64 - bits); }
  /// Widens the element in the low bits of `value` to 64 bits.
  uint64_t extend(uint64_t value) const {
    const uint64_t sign = isSigned() ? uint64_t{1} << (bits - 1) : 0;
    return ((value & mask()) ^ sign) - sign;
  }
};

/// From a name without its dot, such as "bf16x2".
std::optional<Type> parseType(std::string_view name);

enum class Rounding : uint8_t { NearestEven, NearestAway, Zero, Down, Up };

double roundToIntegral(double value, Rounding rounding);

inline float decodeBF16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
inline float decodeF16(uint16_t bits) { return std::bit_cast<_Float16>(bits); }

/// The value of the floating-point element in the low bits of `bits`.
double decodeFloat(uint64_t bits, Type type);

/// Rounds to one element of `type`. With `finite`, whatever overflows becomes the largest number.
uint64_t encodeFloat(double value, Type type, Rounding rounding = Rounding::NearestEven,
                     bool finite = false);

/// Turns a subnormal element into a zero of the same sign, as .ftz does.
uint64_t flushSubnormal(uint64_t bits, Type type);

} // namespace attile::emulator
