#include "machine/Block.h"

#include "Fault.h"

namespace attile::emulator {

Block::Block(Launch &launch, unsigned multiprocessor)
    : launch(launch), multiprocessor(multiprocessor) {
  for (unsigned warp = 0; uint64_t{warp} * kLanes < volume(launch.threads); ++warp)
    warps.emplace_back(*this, warp);
}

void Block::reset(Dim3 newIndex) {
  index = newIndex;
  shared.reset(launch.kernel.staticSharedBytes + launch.dynamicSharedBytes);
  spareRegisters = 0;
  namedBarriers = {};
  mbarriers.clear();
  for (Warp &warp : warps)
    warp.reset();
}

bool Block::run() {
  constexpr unsigned kTurns = 64; // Many, so that a block's registers stay in the host's cache.
  std::vector<Warp *> ready;
  for (unsigned turn = 0; turn < kTurns; ++turn) {
    ready.clear();
    for (Warp &warp : warps)
      if (warp.runnable())
        ready.push_back(&warp);

    if (!deferred.empty() && (ready.empty() || launch.random() % 8 == 0)) {
      completeAny();
    } else if (!ready.empty()) {
      // Turns of very different lengths give both fine interleavings and warps that run far ahead.
      Warp &warp = *ready[launch.random() % ready.size()];
      launch.instructionsSinceExit += warp.run(1u << launch.random() % 13);
    } else {
      finish();
      return false;
    }
  }
  return true;
}

void Block::finish() {
  if (!std::ranges::all_of(warps, &Warp::finished)) {
    // One more try brings each warp's account of what it lacks up to date.
    wakeWarps();
    for (Warp &warp : warps)
      warp.run(kLanes);
    fail(Status::LaunchTimeout, "{}: deadlock{}", describe(), describeWarps());
  }
  for (const auto &[address, barrier] : mbarriers) {
    const Access &load = barrier.lastLoad;
    if (std::ranges::none_of(
            warps, [&](const Warp &warp) { return warp.clock.done[load.agent] >= load.time; }))
      fail(Status::LaunchFailed,
           "{}: exit with the bulk load by warp {} at PTX line {} in flight; nobody waits for its "
           "mbarrier at {:#x}",
           describe(), load.warp, load.line, address);
  }
}

std::string Block::describe() const {
  return text("kernel {}, block ({}, {}, {})", launch.kernel.name, index[0], index[1], index[2]);
}

std::string Block::describeWarps() const {
  std::string report;
  for (const Warp &warp : warps)
    report += warp.describePaths();
  return report;
}

void Block::noteExit(const Warp &warp) {
  wakeWarps();
  if (warp.live())
    return;
  launch.instructionsSinceExit = 0;
  spareRegisters += static_cast<int>(warp.registerCount);
  for (unsigned barrier = 0; barrier < namedBarriers.size(); ++barrier)
    openIfFull(barrier);
}

uint64_t Block::defer(std::function<void()> work) {
  deferred.emplace(++handles, std::move(work));
  return handles;
}

void Block::complete(uint64_t handle) {
  if (const auto work = deferred.extract(handle))
    work.mapped()();
}

void Block::completeAny() {
  complete(
      std::next(deferred.begin(), static_cast<std::ptrdiff_t>(launch.random() % deferred.size()))
          ->first);
}

void Block::arrive(Warp &warp, unsigned id, unsigned threads, unsigned votes) {
  if (id >= namedBarriers.size() || threads % kLanes)
    fail(Status::IllegalInstruction,
         "there is no barrier {} for {} threads: ids are below 16, and counts are multiples of 32",
         id, threads);
  NamedBarrier &barrier = namedBarriers[id];
  const auto orAll = [&](unsigned count) { return count ? count : warps.size() * kLanes; };
  if (barrier.arrivedWarps && orAll(barrier.threads) != orAll(threads))
    fail(Status::LaunchFailed, "arrival for {} threads at {}", orAll(threads), describeBarrier(id));
  barrier.threads = threads;
  barrier.votes += votes;
  ++barrier.arrivedWarps;
  warp.release(barrier.clock);
  openIfFull(id);
}

unsigned Block::warpsNeeded(const NamedBarrier &barrier) const {
  return barrier.threads ? barrier.threads / kLanes : std::ranges::count_if(warps, &Warp::live);
}

void Block::openIfFull(unsigned id) {
  NamedBarrier &barrier = namedBarriers[id];
  if (!barrier.arrivedWarps || barrier.arrivedWarps < warpsNeeded(barrier))
    return;
  for (Warp &warp : warps)
    if (warp.atBarrier == id) {
      warp.clock.join(barrier.clock);
      warp.atBarrier.reset();
      warp.barrierVotes = barrier.votes;
    }
  barrier = {};
  wakeWarps();
}

std::string Block::describeBarrier(unsigned id) const {
  return text("barrier {}, which counts {} threads", id, warpsNeeded(namedBarriers[id]) * kLanes);
}

void Block::initMbarrier(uint32_t address, uint32_t count) {
  if (count == 0 || count >= 1 << 20)
    fail(Status::IllegalInstruction, "an mbarrier cannot count {} arrivals", count);
  const auto [entry, isNew] = mbarriers.try_emplace(address);
  if (mbarriers.size() > kMaxMbarriers)
    fail(Status::NotSupported, "the emulator handles {} mbarriers in a block", kMaxMbarriers);
  Mbarrier &barrier = entry->second;
  if (isNew)
    barrier.agent = loadAgent(mbarriers.size() - 1);
  barrier = {.agent = barrier.agent, .expected = count, .pending = count, .phases = barrier.phases};
}

Mbarrier &Block::mbarrier(uint32_t address) {
  const auto entry = mbarriers.find(address);
  if (entry == mbarriers.end())
    fail(Status::LaunchFailed, "the mbarrier at {:#x} has not been initialised", address);
  return entry->second;
}

void Block::advance(Mbarrier &barrier) {
  if (barrier.pending || barrier.pendingBytes)
    return;
  barrier.pending = barrier.expected;
  barrier.parity ^= 1;
  barrier.completed = barrier.arrived;
  barrier.completed.done[barrier.agent] = ++barrier.phases;
  wakeWarps();
}

} // namespace attile::emulator
