// The card that the emulator claims to be: an H100 with very few multiprocessors.
#pragma once

#include <cstdint>

namespace attile::emulator {

constexpr unsigned kMultiprocessors =
    3; ///< Few, so that small problems make persistent loops iterate.
constexpr unsigned kLanes = 32;
constexpr unsigned kMaxWarps = 32;
constexpr unsigned kWarpsPerGroup = 4;
constexpr unsigned kRegistersPerBlock = 65536;
constexpr unsigned kDefaultSharedBytes = 48 * 1024;
constexpr unsigned kMaxSharedBytes = 227 * 1024;
constexpr unsigned kSharedStart = 1024; ///< The system keeps the addresses below.

/// Fills whatever is uninitialised. It is a NaN in every floating-point type.
constexpr uint32_t kPoison = 0x7fff7fff;

inline void poison(uint8_t *bytes, uint64_t size) {
  for (uint64_t i = 0; i < size; ++i)
    bytes[i] = static_cast<uint8_t>(kPoison >> i % 2 * 8);
}

} // namespace attile::emulator
