// Named barriers, mbarriers and fences.
#include "instructions/Mbarrier.h"

namespace attile::emulator {
namespace {

Action decodeNamedBarrier(Decoder &d) {
  enum Mode : uint8_t { Sync, Arrive, Reduce };
  enum Reduction : uint8_t { Count, All, Any };
  const auto mode = Mode(d.require({"sync", "arrive", "red"}));
  d.ignore({"cta"});
  d.wholeWarp();
  const bool reduces = mode == Reduce;
  const auto reduction = reduces ? Reduction(d.require({"popc", "and", "or"})) : Count;
  const Reg result = reduces ? (d.type(), d.destination()) : Reg();
  const Reg id = d.source();
  const Reg threads = d.operandsLeft() > unsigned{reduces} ? d.source() : d.constant(0);
  Reg predicate = reduces ? d.source() : d.constant(0);
  predicate.negated ^= reduction == All; // All are true if none is false.

  return [=](Warp &warp, Mask lanes) {
    const unsigned barrier = warp.uniform(id, lanes);
    if (!warp.atBarrier && !warp.barrierVotes) {
      if (mode != Arrive)
        warp.atBarrier = barrier;
      warp.block.arrive(warp, barrier, warp.uniform(threads, lanes),
                        std::popcount(warp.test(predicate) & lanes));
    }
    if (warp.atBarrier)
      return warp.stall(warp.block.describeBarrier(barrier));
    const unsigned votes = std::exchange(warp.barrierVotes, {}).value_or(0);
    if (reduces)
      warp.forEach(lanes, [&](unsigned lane) {
        warp.set(result, lane, std::array<unsigned, 3>{votes, votes == 0, votes != 0}[reduction]);
      });
  };
}

/// Takes the modifiers that every mbarrier instruction has.
Space mbarrierSpace(Decoder &d) {
  d.ordering();
  d.require({"b64"});
  return d.space();
}

Action decodeInit(Decoder &d) {
  const Address address = d.address(mbarrierSpace(d));
  return [address, count = d.source()](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      warp.access(address.space, address.of(warp, lane), sizeof(uint64_t), Access::Write);
      warp.block.initMbarrier(address.of(warp, lane), warp[count][lane]);
    });
  };
}

Action decodeInvalidate(Decoder &d) {
  return [address = d.address(mbarrierSpace(d))](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) { useMbarrier(warp, address, lane); });
  };
}

Action decodeExpect(Decoder &d) {
  const Address address = d.address(mbarrierSpace(d));
  return [address, bytes = d.source()](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      useMbarrier(warp, address, lane).pendingBytes += warp[bytes][lane];
    });
  };
}

Action decodeArrive(Decoder &d) {
  const bool expects = d.take("expect_tx");
  const Space space = mbarrierSpace(d);
  const Reg state = d.destination();
  const Address address = d.address(space);
  const Reg bytes = expects ? d.source() : d.constant(0);
  const Reg count = d.operandsLeft() ? d.source() : d.constant(1);
  return [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      Mbarrier &barrier = useMbarrier(warp, address, lane);
      if (warp[count][lane] > barrier.pending)
        fail(Status::LaunchFailed,
             "too many arrivals at the mbarrier at {:#x}, which counts {} in a phase",
             static_cast<uint32_t>(address.of(warp, lane)), barrier.expected);
      if (warp.clock.done[barrier.agent] < barrier.completed.done[barrier.agent])
        fail(Status::LaunchFailed,
             "race on the mbarrier at {:#x}: this arrival may count towards the phase before, "
             "which the warp does not know to be over; its count of {} is too low, or a wait is "
             "missing",
             static_cast<uint32_t>(address.of(warp, lane)), barrier.expected);
      barrier.pendingBytes += warp[bytes][lane];
      barrier.pending -= warp[count][lane];
      warp.set(state, lane, barrier.parity); // The opaque state is the parity of the phase.
      warp.release(barrier.arrived);
      warp.block.advance(barrier);
    });
  };
}

/// try_wait never times out here, which lets the block tell a deadlock from a spin.
template <bool Blocks>
Action decodeWait(Decoder &d) {
  d.ignore({"parity"});
  const Space space = mbarrierSpace(d);
  const Reg result = d.destination();
  const Address address = d.address(space);
  const Reg parity = d.source();
  if (Blocks && d.operandsLeft())
    d.source(); // A time limit.
  return [=](Warp &warp, Mask lanes) {
    Mask passed = 0;
    std::optional<std::pair<uint64_t, uint32_t>> asked; // Usually every lane asks the same.
    bool complete = false;
    warp.forEach(lanes, [&](unsigned lane) {
      if (const std::pair question(address.of(warp, lane), warp[parity][lane] & 1);
          question != asked) {
        asked = question;
        const Mbarrier &barrier = useMbarrier(warp, address, lane);
        complete = barrier.parity != question.second;
        if (complete)
          warp.clock.join(barrier.completed);
        else if (Blocks)
          warp.stall(text("the phase of parity {} of the mbarrier at {:#x}, which lacks {} of {} "
                          "arrivals and {} bytes",
                          barrier.parity, static_cast<uint32_t>(question.first), barrier.pending,
                          barrier.expected, barrier.pendingBytes));
      }
      passed |= Mask{complete} << lane;
    });
    warp.setPredicate(result, passed, lanes);
  };
}

Action decodeProxyFence(Decoder &d) {
  if (d.space() == Space::Global)
    return doNothing;
  return [](Warp &warp, Mask) { warp.fenceProxy(); };
}

// Ordinary accesses take effect at once, so there is nothing to order.
Action decodeFence(Decoder &d) {
  d.ordering();
  d.ignore({"gl", "mbarrier_init"});
  return doNothing;
}

} // namespace

const OpcodeTable kBarrierOpcodes = {
    {"bar", decodeNamedBarrier},
    {"barrier", decodeNamedBarrier},
    {"mbarrier.init", decodeInit},
    {"mbarrier.inval", decodeInvalidate},
    {"mbarrier.expect_tx", decodeExpect},
    {"mbarrier.arrive", decodeArrive},
    {"mbarrier.try_wait", decodeWait<true>},
    {"mbarrier.test_wait", decodeWait<false>},
    {"fence.proxy.async", decodeProxyFence},
    {"fence", decodeFence},
    {"membar", decodeFence},
};

} // namespace attile::emulator
