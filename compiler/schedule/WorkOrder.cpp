#include "compiler/schedule/WorkOrder.h"

using namespace mlir;

namespace attile {

// Many bounds here change no value. They tell the range analysis that 32 unsigned bits will do.

/// Point `number` of a band that has `height` rows from `first` on.
static WorkPoint inBand(tile::Builder &b, Value number, Value first, Value height) {
  number = b.max(number, 0);
  height = b.max(height, 1);
  return {b.add(first, b.mod(number, height)), b.floorDiv(number, height)};
}

WorkPoint inBands(tile::Builder &b, Value number, Value rows, Value tiles, int64_t height) {
  Value first = b.mul(b.floorDiv(b.floorDiv(number, tiles), height), height);
  first = b.min(first, rows);
  Value before = b.min(b.mul(first, tiles), number);
  return inBand(b, b.sub(number, before), first, b.min(b.sub(rows, first), height));
}

WorkPoint inPairs(tile::Builder &b, Value number, Value rows, Value tiles, Value blocks,
                  Value &exists) {
  // A band of two rows holds `tiles` pairs. The last band has all the rows that are left.
  Value points = b.min(b.mul(rows, tiles), kMostGridPoints);
  Value pairedRounds = b.mul(b.max(b.sub(b.floorDiv(points, b.mul(blocks, 2)), 1), 0), 2);
  Value pairs = b.min(b.mul(b.floorDiv(pairedRounds, 2), blocks), points);
  Value lastBand = b.floorDiv(pairs, tiles), pairsOfLast = b.mod(pairs, tiles);

  Value round = b.floorDiv(number, blocks), block = b.mod(number, blocks);
  Value isOdd = b.eq(b.mod(round, 2), 1), isPaired = b.lt(round, pairedRounds);
  Value dealt = b.select(isOdd, b.add(b.sub(number, b.mul(block, 2)), b.sub(blocks, 1)), number);
  exists = b.lt(dealt, points);

  Value pair = b.add(b.floorDiv(b.sub(number, b.add(block, b.select(isOdd, blocks, 0))), 2), block);
  pair = b.max(pair, 0);
  Value band = b.select(isPaired, b.min(b.floorDiv(pair, tiles), lastBand), lastBand);
  Value first = b.min(b.mul(band, 2), rows);
  Value height = b.select(b.eq(band, lastBand), b.sub(rows, first), 2);
  Value longer = b.mod(pair, tiles);
  Value shorter = b.sub(b.sub(b.min(b.max(b.mul(height, tiles), 0), points), 1), longer);
  Value unpaired = b.add(b.sub(dealt, b.mul(pairs, 2)), pairsOfLast);
  return inBand(b, b.min(b.select(isPaired, b.select(isOdd, shorter, longer), unpaired), points),
                first, height);
}

} // namespace attile
