// Into how many parts `split-loops` cuts a loop, as arithmetic that runs with each call. The count
// changes only speed and rounding.
#pragma once

#include "dialects/tile/Builder.h"

namespace attile {

/// The most parts of one loop.
constexpr int64_t kMostParts = 128;

/// Host values, at least 1.
struct Crowd {
  /// The points of the grid before it is split.
  mlir::Value points;
  /// How many parts the scratch memory has room for.
  mlir::Value room;
  /// How many points run at once.
  int64_t places;
};

/// For points that all have `tiles` tiles: the count that is likely to finish first.
mlir::Value countEvenParts(tile::Builder &host, Crowd crowd, mlir::Value tiles);

/// For a point with `tiles` tiles of `size`, among others of unknown length: enough parts to fill
/// the GPU, and none so long that the rest wait for it. It never falls as `tiles` grows.
mlir::Value countUnevenParts(tile::Builder &b, Crowd crowd, mlir::Value tiles, int64_t size);

/// The fewest parts, and at least one, whose longest is no longer than with `parts`.
mlir::Value withoutEmptyParts(tile::Builder &b, mlir::Value parts, mlir::Value tiles);

} // namespace attile
