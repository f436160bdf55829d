// The ways in which a tile can come into a ring.
#pragma once

#include "compiler/schedule/Boxes.h"
#include "compiler/schedule/Gathers.h"
#include "compiler/schedule/Schedule.h"

namespace attile {

/// The slots of a ring that is filled by converting another's.
constexpr int64_t kConvertedSlots = 2;

/// The most registers of a softmax's sum of 8-bit products for which a thread has as many again.
constexpr int64_t kMostUnbanked = 64;

/// The 8-bit tile that `value` widens to 16 bits, or else `value`.
mlir::Value beforeWidening(mlir::Value value);

/// A buffer with `value`, which the warps that hold it put into a ring of their own.
mlir::Value passAround(tile::Builder &b, mlir::Value value, warp::BufferType type);

/// A load of one axis, through a ring; or null if the copy engine cannot fetch it.
mlir::Value streamLine(tile::Builder &b, tile::LoadOp load, IntegerRanges &ranges);

class Feed {
public:
  /// On failure, `why` says what keeps the copy engine from fetching a load. The tensor cores need
  /// the `depth` of an 8-bit product along a buffer's rows, for which the feed `mayTranspose`.
  static std::optional<Feed> of(mlir::Value value, const GridSchedule &schedule,
                                IntegerRanges &ranges, llvm::StringRef &why,
                                mlir::StringAttr depth = {}, bool mayTranspose = false);

  /// The contiguous axis of its buffers.
  tile::AxisAttr columns() { return transposed ? sourceRows() : sourceColumns(); }
  bool transposes() const { return transposed; }

  /// Makes a ring, and gives the buffer that holds the tile. It `repeats` if it is in a loop.
  mlir::Value stream(tile::Builder &b, warp::BufferType type, bool repeats);

private:
  tile::AxisAttr sourceRows();
  tile::AxisAttr sourceColumns();

  std::variant<Box, Gather> source;
  mlir::Type element;
  bool transposed = false;
};

} // namespace attile
