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
tile::AxisAttr asColumns(tile::AxisAttr axis);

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

  static std::optional<Accumulator> match(mlir::Type type);
};

} // namespace attile::warp
