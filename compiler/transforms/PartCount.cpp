#include "compiler/transforms/PartCount.h"

using namespace mlir;

namespace attile {

/// What a point's start and end cost, and what a merge does, in turns of the loop.
constexpr int64_t kPointTurns = 2, kMergeTurns = 2;
/// With more rounds of points than this, the last one's idle places matter little.
constexpr int64_t kMostRounds = 4;
/// The positions of a part that is long enough to hide its start and end.
constexpr int64_t kLongPart = 4096;
/// The fewest turns that are worth a part of their own.
constexpr int64_t kFewestTurns = 2;

Value countEvenParts(tile::Builder &host, Crowd crowd, Value tiles) {
  auto timeOf = [&](Value parts) {
    Value rounds = host.ceilDiv(host.mul(crowd.points, parts), crowd.places);
    return host.mul(rounds, host.add(host.ceilDiv(tiles, parts), kPointTurns));
  };
  Value best = host.i64(1), least = timeOf(best);
  for (const int64_t rounds : llvm::seq_inclusive<int64_t>(1, kMostRounds)) {
    Value parts = host.floorDiv(rounds * crowd.places, crowd.points);
    parts = host.max(host.min(parts, crowd.room), 1);
    // A small gain on paper is none: fewer points each get more of the memory's speed.
    Value time = timeOf(parts);
    time = host.add(host.add(time, host.floorDiv(time, 8)), kMergeTurns);
    best = host.select(host.lt(time, least), parts, best);
    least = host.min(time, least);
  }
  return best;
}

Value countUnevenParts(tile::Builder &b, Crowd crowd, Value tiles, int64_t size) {
  Value filling = b.min(b.floorDiv(crowd.places, crowd.points), b.floorDiv(tiles, kFewestTurns));
  Value bounding = b.ceilDiv(tiles, std::max(kLongPart / size, kFewestTurns));
  return b.max(b.min(b.max(filling, bounding), crowd.room), 1);
}

Value withoutEmptyParts(tile::Builder &b, Value parts, Value tiles) {
  Value each = b.max(b.ceilDiv(tiles, parts), 1);
  return b.max(b.min(b.ceilDiv(tiles, each), parts), 1);
}

} // namespace attile
