// Loads such as `keep[h, i // 128, j // 128]`, which read one entry for each block of positions.
#pragma once

#include "dialects/tile/Tile.h"

namespace attile {

/// A subscript that depends on positions only through one quotient by a constant.
struct BlockSubscript {
  tile::MapOp quotient;
  tile::PositionsOp positions;
  int64_t blockSize;
  /// The ops from the quotient to the subscript, in order.
  llvm::SmallVector<mlir::Operation *> steps;

  /// Whether no tile of this size meets two blocks. When in doubt, one may.
  bool isSameThroughout(int64_t tileSize) const;
};

/// Empty unless `load` has several axes, and every subscript with an axis is such a one.
llvm::SmallVector<BlockSubscript> blockSubscriptsOf(tile::LoadOp load);

} // namespace attile
