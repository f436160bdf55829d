// The axes of one top-level grid, and the parts that they play in its products.
#pragma once

#include "compiler/schedule/Schedule.h"
#include "dialects/warp/Warp.h"

#include <llvm/ADT/MapVector.h>

namespace attile {

/// A `tile.mma` in the shape that the tensor cores take: `lhs` is rows by depth, and `rhs` is depth
/// by columns.
struct Product {
  tile::MmaOp op;
  mlir::Value lhs, rhs;
  mlir::StringAttr rows, columns, depth;

  /// Whether the operands are 8-bit floats.
  bool isNarrow() const { return tile::elementOf(lhs).isFloat(8); }
};

class GridAxes {
public:
  explicit GridAxes(mlir::Operation *grid);

  struct Axis {
    tile::AxisAttr attr;
    /// The `tile.grid` or `tile.for` that steps along it; null if it is whole.
    mlir::Operation *binder = nullptr;
  };

  /// Of any two axes, the earlier makes the better rows: grids' axes, then loops', then whole ones.
  /// One order for all products keeps a tile's layout the same from one product to the next.
  auto all() const { return llvm::make_second_range(axes); }
  const Axis &operator[](mlir::StringAttr name) const { return axes.find(name)->second; }
  bool contains(mlir::StringAttr name) const { return axes.contains(name); }
  bool precedes(mlir::StringAttr a, mlir::StringAttr b) const {
    return axes.find(a) < axes.find(b);
  }

  /// The products that the tensor cores can run, in program order.
  llvm::ArrayRef<Product> products() const { return found; }

  /// Whether some operand needs the setting `assist`, to come through a ring.
  bool needsAssistance() const;
  static bool needsAssistance(mlir::Value operand, mlir::StringAttr depth);
  /// Whether `operand` is an 8-bit load whose stride of 1 is not along `depth`.
  static bool needsTransposing(mlir::Value operand, mlir::StringAttr depth);

  /// What the size of an axis must be a multiple of, for the threads to share it out.
  int64_t granuleOf(mlir::StringAttr name, int64_t size, const GridSchedule &schedule) const;

  /// Whether the rows of `softmax` will each lie in one quad of threads.
  bool hasRowsInQuads(tile::OnlineSoftmaxOp softmax) const;

  /// Whether a tile has the axes of some product's result.
  bool isLikeAccumulator(mlir::Type type) const;
  /// Whether a loop loads these floats beside a product's result, as it does a dense bias.
  bool isSideTile(tile::LoadOp load) const;

  /// Whether the products that close one turn of `loop` may run beside the opening of the next.
  bool mayRotate(tile::ForOp loop) const;

  /// Whether a whole axis may be cut into separate grid points, which repeat the rest of the work.
  bool canCut(mlir::StringAttr name) const;

private:
  std::optional<Product> match(tile::MmaOp op) const;

  mlir::Operation *grid;
  llvm::MapVector<mlir::StringAttr, Axis> axes;
  llvm::SmallVector<Product> found;
};

/// Whether `f` keeps the unit busy that also takes the exponents of a softmax.
constexpr bool isTranscendental(tile::Function f) {
  using enum tile::Function;
  return (f >= Exp && f <= LogAddExp) || f == Exp2Flush || f == TanhRough;
}

/// The buffer in which the tensor cores read an operand, whose contiguous axis is `columns`.
warp::BufferType operandBuffer(tile::AxisAttr rows, tile::AxisAttr columns, mlir::Type element,
                               bool sumsColumns, bool ones = false);

} // namespace attile
