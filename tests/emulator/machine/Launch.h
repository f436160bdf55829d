// One run of a kernel over a grid.
#pragma once

#include "machine/GlobalMemory.h"
#include "machine/Kernel.h"

#include <random>

namespace attile::emulator {

struct Launch {
  /// Runs the blocks, one on each multiprocessor at a time, interleaved as `random` decides.
  void run();

  const Kernel &kernel;
  GlobalMemory &global;
  Dim3 blocks, threads;
  uint32_t dynamicSharedBytes;
  std::vector<uint8_t> parameters;
  std::mt19937 random;
  uint64_t instructionsSinceExit = 0; ///< Of any warp. Tells an endless loop from a long run.
};

/// The coordinates of the `index`th element of a grid or a block.
inline Dim3 coordinatesOf(uint64_t index, Dim3 size) {
  return {static_cast<unsigned>(index % size[0]), static_cast<unsigned>(index / size[0] % size[1]),
          static_cast<unsigned>(index / size[0] / size[1])};
}

} // namespace attile::emulator
