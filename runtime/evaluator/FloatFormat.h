// Converts to and from the 16-bit and 8-bit floats as `tile::convert` does, but many times faster.
#pragma once

#include <llvm/ADT/APFloat.h>

#include <bit>
#include <cmath>
#include <vector>

namespace attile::evaluator {

class FloatFormat {
public:
  static const FloatFormat &of(const llvm::fltSemantics &semantics);

  float decode(uint16_t bits) const { return values[bits]; }
  uint16_t encode(float value) const;

  float round(float value) const {
    // Adding a double whose last place is the format's makes the hardware round there.
    const uint64_t exponent = exponentOf(value) + 52 - fractionBits + 1023;
    const auto shift = std::bit_cast<double>(exponent << 52);
    const auto rounded = static_cast<float>(std::abs(value) + shift - shift);
    return std::copysign(rounded > largest ? overflow : rounded, value);
  }

private:
  explicit FloatFormat(const llvm::fltSemantics &semantics);

  /// Subnormal numbers have the smallest normal exponent.
  int exponentOf(float value) const {
    return std::max(static_cast<int>(std::bit_cast<uint32_t>(value) >> 23 & 0xff) - 127,
                    minExponent);
  }

  int fractionBits, minExponent;
  /// `overflow` is what anything above `largest` becomes.
  float largest, overflow;
  uint16_t largestBits, nanBits, signBit;
  std::vector<float> values;
};

} // namespace attile::evaluator
