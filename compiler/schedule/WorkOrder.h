// The orders in which blocks take the points of a grid, as arithmetic on a point's number.
//
// A grid is seen as `rows` by `tiles`: one dimension, and all the others together.
#pragma once

#include "dialects/tile/Builder.h"

namespace attile {

/// The most points that a nest of grids may have, so that their numbers fit 32 bits with room.
constexpr int64_t kMostGridPoints = int64_t{1} << 29;

struct WorkPoint {
  mlir::Value row, tile;
};

/// Takes `height` rows at a time, and goes through their tiles together. What those rows share, and
/// what a row's tiles share, is then read by many blocks at once, and so stays in the L2 cache.
WorkPoint inBands(tile::Builder &b, mlir::Value number, mlir::Value rows, mlir::Value tiles,
                  int64_t height);

/// For resident blocks and tiles whose cost falls linearly from tile 0. Block `number % blocks`
/// takes a long tile, then the short one that makes up a whole. The last rounds are dealt longest
/// first, back and forth, so that all blocks finish together. Numbers run to the end of the last
/// round, and `exists` tells which are points.
WorkPoint inPairs(tile::Builder &b, mlir::Value number, mlir::Value rows, mlir::Value tiles,
                  mlir::Value blocks, mlir::Value &exists);

} // namespace attile
