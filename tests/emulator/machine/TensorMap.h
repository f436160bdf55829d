// What the emulator keeps in the 128 opaque bytes of a CUtensorMap.
#pragma once

#include "ptx/Type.h"

#include <array>
#include <cstdint>

namespace attile::emulator {

struct TensorMap {
  static constexpr uint32_t kMagic = 0x70616d54, kMaxRank = 5, kAlignment = 64;

  uint32_t magic = kMagic;
  uint8_t rank = 0, elementBytes = 0;
  uint8_t span = 0;                 ///< Of the swizzle; 16 for none.
  Type::Kind kind = Type::Unsigned; ///< Of the floats that can be added.
  uint64_t address = 0;
  std::array<uint64_t, kMaxRank> sizes{}, strides{}; ///< Innermost first. Strides are in bytes.
  std::array<uint16_t, kMaxRank> box{};              ///< The elements copied along each axis.
  std::array<uint8_t, kMaxRank> steps{};
};
static_assert(sizeof(TensorMap) <= 128);

} // namespace attile::emulator
