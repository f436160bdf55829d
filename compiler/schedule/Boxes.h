// Finds the loads and stores that the copy engine (TMA) can do: two-axis boxes of a tensor.
#pragma once

#include "compiler/analysis/IntegerRanges.h"
#include "compiler/schedule/Strips.h"
#include "dialects/warp/Warp.h"

namespace attile {

class Box {
public:
  /// The box that `value` loads, with zeros for its tails. On failure, `why` says what is amiss.
  static std::optional<Box> ofLoad(mlir::Value value, IntegerRanges &ranges, llvm::StringRef &why);
  /// The box of one row that a load of one axis reads.
  static std::optional<Box> ofLine(tile::LoadOp load, IntegerRanges &ranges);
  static std::optional<Box> ofStore(tile::StoreOp store, IntegerRanges &ranges);

  /// `columns` is the axis along the tensor's unit dimension.
  tile::AxisAttr rows() { return rowStrip.axis(); }
  tile::AxisAttr columns() { return columnStrip.axis(); }

  /// Describes the tensor on the host, for copies of `boxRows` rows and one panel of `swizzle`,
  /// or of a whole line.
  mlir::Value createMap(int64_t boxRows, int64_t swizzle);
  /// Of the first element, in the order of the map's dimensions.
  llvm::SmallVector<mlir::Value> coordinates(tile::Builder &b);
  int64_t rowCoordinate() const { return llvm::find(dims, rowDim) - dims.begin(); }
  /// The first row that does not exist but that the copy engine may move, or null.
  mlir::Value firstStrayRow(tile::Builder &b);

private:
  static std::optional<Box> match(mlir::Operation *op, mlir::Value tensor,
                                  mlir::ValueRange subscripts, llvm::StringRef &why);
  bool isOnHost(mlir::Value value) const;
  /// Whether the map itself can end where the strip does.
  bool endsInMap(Strip &strip, IntegerRanges &ranges) const;

  warp::BlockOp block;
  mlir::Value tensor;
  llvm::SmallVector<mlir::Value> subscripts;
  /// The tensor's dimensions, the unit one first.
  llvm::SmallVector<int64_t> dims;
  int64_t rowDim = -1;
  Strip rowStrip, columnStrip;
  bool rowsEndInMap = true;
};

constexpr int64_t kMostMapDims = 5;
/// In bytes, of a box in shared memory.
constexpr int64_t kBoxAlignment = 128;
/// A tensor's dimensions in the order of its maps: the unit one first.
llvm::SmallVector<int64_t> mapDimsOf(tile::TensorType type);
/// A subscript in the 32 bits that the copy engine takes.
mlir::Value asCoordinate(tile::Builder &b, mlir::Value subscript);
/// How many of `positions` are below `limit`, as an i32.
mlir::Value countBelow(tile::Builder &b, tile::PositionsOp positions, mlir::Value limit);

/// Whether a warp that holds no tiles can work out `values`, and when `op` runs, by itself.
bool isPlannable(mlir::Operation *op, llvm::ArrayRef<mlir::Value> values);

} // namespace attile
