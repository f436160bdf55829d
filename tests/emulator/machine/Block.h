// A thread block: its warps, its barriers, and the asynchronous work that it has started.
#pragma once

#include "machine/Launch.h"
#include "machine/Warp.h"

namespace attile::emulator {

struct Mbarrier {
  Agent agent = 0;
  uint32_t expected = 0, pending = 0; ///< Arrivals in each phase, and those still to come.
  int64_t pendingBytes = 0;
  uint32_t phases = 0; ///< Completed since the block began.
  uint32_t parity = 0; ///< Of the phase in progress.
  Clock arrived, completed;
  Access lastLoad{}; ///< The last bulk load to land.
};

class Block {
public:
  Block(Launch &launch, unsigned multiprocessor);

  void reset(Dim3 index);
  /// Runs for a while. Returns whether there is more to do.
  bool run();
  std::string describe() const;
  std::string describeWarps() const;

  /// Changes whenever a stalled warp may be able to go on.
  uint64_t version() const { return changes; }
  void wakeWarps() { ++changes; }
  void noteExit(const Warp &warp);

  /// Queues work for some later time, in any order. Returns a handle for `complete`.
  uint64_t defer(std::function<void()> work);
  /// Does deferred work now, unless it has been done.
  void complete(uint64_t handle);

  /// Counts a warp in at a named barrier. `threads` is 0 for all that have not exited.
  void arrive(Warp &warp, unsigned barrier, unsigned threads, unsigned votes);
  std::string describeBarrier(unsigned barrier) const;

  void initMbarrier(uint32_t address, uint32_t count);
  Mbarrier &mbarrier(uint32_t address);
  /// Starts the next phase if this one has all its arrivals and bytes.
  void advance(Mbarrier &barrier);

  Launch &launch;
  const unsigned multiprocessor;
  Dim3 index{};
  std::vector<Warp> warps;
  SharedMemory shared;
  int spareRegisters = 0; ///< For each lane, given up by setmaxnreg.dec.

private:
  struct NamedBarrier {
    unsigned threads = 0, arrivedWarps = 0, votes = 0;
    Clock clock;
  };

  unsigned warpsNeeded(const NamedBarrier &barrier) const;
  void openIfFull(unsigned barrier);
  void completeAny();
  void finish();

  uint64_t changes = 1, handles = 0;
  std::map<uint64_t, std::function<void()>> deferred;
  std::array<NamedBarrier, 16> namedBarriers;
  std::map<uint32_t, Mbarrier> mbarriers;
};

} // namespace attile::emulator
