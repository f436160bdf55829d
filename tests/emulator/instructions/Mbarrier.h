// The mbarrier operand, which bulk loads share with the mbarrier instructions.
#pragma once

#include "instructions/Decoder.h"

namespace attile::emulator {

/// Checks that the mbarrier at `address` was initialised before this use, and returns it.
inline Mbarrier &useMbarrier(Warp &warp, const Address &address, unsigned lane) {
  const uint64_t at = address.of(warp, lane);
  warp.access(address.space, at, sizeof(uint64_t), Access::Atomic);
  return warp.block.mbarrier(at);
}

} // namespace attile::emulator
