// Questions about layouts, and the two that the tensor cores fix.
#pragma once

#include "dialects/warp/Warp.h"

namespace attile::warp {

llvm::ArrayRef<Digit> digitsOf(tile::AxisAttr axis);

/// `axis` with this layout. Digits of size 1 are dropped.
tile::AxisAttr withDigits(tile::AxisAttr axis, llvm::ArrayRef<Digit> digits);
tile::AxisAttr withoutLayout(tile::AxisAttr axis);

/// The rows and the columns of a tensor-core accumulator.
tile::AxisAttr asRows(tile::AxisAttr axis, int64_t warpgroups);
/// So many warpgroups may each hold a run of the columns.
tile::AxisAttr asColumns(tile::AxisAttr axis, int64_t sharers = 1);

/// How many positions of `axis` one thread holds.
int64_t registersOf(tile::AxisAttr axis);
/// How many elements of a tile or scalar one thread holds.
int64_t registersOf(mlir::Type type);
/// How many neighbouring positions lie in neighbouring registers.
int64_t runOf(tile::AxisAttr axis);
/// How far the position in register `index` is past the position in register 0.
int64_t offsetOf(tile::AxisAttr axis, int64_t index);

/// The axes of a tile that is laid out as an accumulator.
struct Accumulator {
  tile::AxisAttr rows, columns;

  /// How many warpgroups share out the rows, and the columns.
  int64_t down() const { return digitsOf(rows)[2].size / kWarpgroupWarps; }
  int64_t across() const { return columns.getSize() / 4 / registersOf(columns); }

  static std::optional<Accumulator> match(mlir::Type type);
};

} // namespace attile::warp
