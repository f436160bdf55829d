// A block's shared memory. It remembers who last touched each byte, and faults on an access that
// is not ordered after those that it conflicts with, however the warps happened to be scheduled.
#pragma once

#include "machine/Clock.h"

#include <vector>

namespace attile::emulator {

/// The unit that swizzles move, and in which accesses are recorded.
constexpr unsigned kChunkBytes = 16;

/// Applies the swizzle with a span of 32, 64 or 128 bytes. A span of 16 is no swizzle.
inline uint32_t swizzle(uint32_t address, unsigned span) {
  return address ^ (address >> 3 & (span - kChunkBytes));
}

struct Access {
  enum Kind : uint8_t { Read, Write, Atomic, MmaRead, BulkRead, BulkWrite };
  /// The time of a bulk load that has not yet landed.
  static constexpr uint32_t kInFlight = UINT32_MAX;

  Kind kind;
  Agent agent;
  uint32_t time;
  uint32_t line;
  uint8_t warp;
  uint8_t span = 0;   ///< The swizzle of an asynchronous access that has a layout.
  uint16_t bytes = 0; ///< One bit for each byte of the chunk.
};

class SharedMemory {
public:
  void reset(uint32_t bytes);

  /// Checks and records an aligned access of up to a chunk, by someone who knows `clock`.
  uint8_t *touch(uint32_t address, unsigned bytes, Access access, const Clock &clock);

  /// Dates the bulk load of a chunk, which `touch` recorded as in flight.
  uint8_t *land(uint32_t address, uint32_t time);

private:
  std::vector<uint8_t> data;
  std::vector<std::vector<Access>> history; ///< For each chunk.
};

} // namespace attile::emulator
