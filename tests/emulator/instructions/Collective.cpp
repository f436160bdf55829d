// Exchanges between the lanes of one warp.
#include "instructions/Decoder.h"

namespace attile::emulator {
namespace {

Action decodeShuffle(Decoder &d) {
  enum Mode : uint8_t { Up, Down, Butterfly, Index };
  const auto mode = Mode(d.require({"up", "down", "bfly", "idx"}));
  d.require({"b32"});
  const auto [result, inRange] = d.destinationPair();
  const Reg value = d.source(), selector = d.source(), bounds = d.source();
  d.members();
  return [=](Warp &warp, Mask lanes) {
    Lanes<uint32_t> values{};
    Mask valid = 0;
    warp.forEach(lanes, [&](unsigned lane) {
      const int self = static_cast<int>(lane), b = static_cast<int>(warp[selector][lane] % kLanes);
      const int segment = static_cast<int>((warp[bounds][lane] >> 8) % kLanes),
                first = self & segment;
      const int limit = first | (static_cast<int>(warp[bounds][lane] % kLanes) & ~segment);
      const int wanted = std::array{self - b, self + b, self ^ b, first | (b & ~segment)}[mode];
      const bool found = mode == Up ? wanted >= limit : wanted <= limit;
      const int from = found ? wanted : self;
      values[lane] = lanes >> from & 1 ? warp[value][from] : kPoison;
      valid |= Mask{found} << lane;
    });
    warp.write(result, values, lanes);
    warp.setPredicate(inRange, valid, lanes);
  };
}

Action decodeVote(Decoder &d) {
  enum Mode : uint8_t { All, Any, Uniform, Ballot };
  const auto mode = Mode(d.require({"all", "any", "uni", "ballot"}));
  d.type();
  const Reg result = d.destination(), predicate = d.source(), members = d.members();
  return [=](Warp &warp, Mask lanes) {
    const Mask holds = warp.test(predicate);
    warp.forEach(lanes, [&](unsigned lane) {
      const Mask voters = warp[members][lane] & lanes, ayes = holds & voters;
      warp.set(
          result, lane,
          std::array<uint32_t, 4>{ayes == voters, ayes != 0, !ayes || ayes == voters, ayes}[mode]);
    });
  };
}

Action decodeReduce(Decoder &d) {
  const unsigned operation = d.require({"add", "min", "max", "and", "or", "xor"});
  const Type type = d.type();
  const Reg result = d.destination(), source = d.source(), members = d.members();
  return [=](Warp &warp, Mask lanes) {
    const auto values = std::bit_cast<Lanes<int64_t>>(warp.read(source, type));
    warp.forEach(lanes, [&](unsigned lane) {
      int64_t a = values[lane];
      warp.forEach(warp[members][lane] & lanes & ~(1u << lane), [&](unsigned other) {
        const int64_t b = values[other];
        a = std::array{a + b, std::min(a, b), std::max(a, b), a & b, a | b, a ^ b}[operation];
      });
      warp.set(result, lane, a);
    });
  };
}

Action decodeElect(Decoder &d) {
  const auto [leader, elected] = d.destinationPair();
  d.members();
  return [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) { warp.set(leader, lane, std::countr_zero(lanes)); });
    warp.setPredicate(elected, lanes & -lanes, lanes);
  };
}

Action decodeActiveMask(Decoder &d) {
  d.type();
  return [result = d.destination()](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) { warp.set(result, lane, lanes); });
  };
}

} // namespace

const OpcodeTable kCollectiveOpcodes = {
    {"shfl.sync", decodeShuffle},
    {"vote.sync", decodeVote},
    {"redux.sync", decodeReduce},
    {"elect.sync", decodeElect},
    {"activemask", decodeActiveMask},
    {"bar.warp.sync", [](Decoder &d) -> Action { return d.members(), doNothing; }},
};

} // namespace attile::emulator
