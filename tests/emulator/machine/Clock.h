// Happens-before within a thread block, as vector clocks.
#pragma once

#include "machine/Device.h"

#include <algorithm>
#include <array>

namespace attile::emulator {

/// Something that accesses shared memory and has a time of its own.
using Agent = uint8_t;

/// A warp's ordinary instructions. Its time moves on whenever it signals or fences.
constexpr Agent warpAgent(unsigned warp) { return warp; }
/// A warp's bulk stores. Time counts the stores.
constexpr Agent storeAgent(unsigned warp) { return kMaxWarps + warp; }
/// The wgmmas of this warp's warpgroup. Time counts the committed groups.
constexpr Agent mmaAgent(unsigned warp) { return 2 * kMaxWarps + warp / kWarpsPerGroup; }
/// The bulk loads that signal one mbarrier. Time counts its phases.
constexpr Agent loadAgent(unsigned mbarrier) { return mmaAgent(kMaxWarps) + mbarrier; }

constexpr unsigned kAgents = 256, kMaxMbarriers = kAgents - loadAgent(0);

/// What its owner knows to have happened.
struct Clock {
  std::array<uint32_t, kAgents> done{};     ///< For each agent, the last time that is complete.
  std::array<uint32_t, kMaxWarps> fenced{}; ///< For each warp, the last that a proxy fence covers.

  void join(const Clock &other) {
    constexpr auto later = [](uint32_t a, uint32_t b) { return std::max(a, b); };
    std::ranges::transform(done, other.done, done.begin(), later);
    std::ranges::transform(fenced, other.fenced, fenced.begin(), later);
  }
};

} // namespace attile::emulator
