// Which values of a grid an earlier grid can compute too. When in doubt, it cannot.
#pragma once

#include "compiler/analysis/Intervals.h"

namespace attile {

/// What a value loads, in order of cost. Loaded scalars do not count.
enum class Reads : uint8_t {
  Nothing,
  /// Tiles that have one axis, or that repeat a few elements, as `keep[i // 128, j // 128]` does.
  Tables,
  /// Integers or booleans for each pair of positions.
  Pairs,
};

/// Follows the indices of one loop and of the grids around it, if the host knows their bounds,
/// through element-wise ops and through loads of tensors that the grid does not write.
class Foresight {
public:
  Foresight(tile::ForOp loop, IntegerRanges &ranges);

  /// Ops that were added after this analysis are not known.
  bool knows(mlir::Value value) const { return isOutside(value) || known.contains(value); }
  /// Whether it is also the same in every grid point.
  bool isOnHost(mlir::Value value) const { return isOutside(value) || onHost.contains(value); }
  Reads readsOf(mlir::Value value) const { return known.lookup(value); }
  /// Whether `value` is a scalar or a tensor from outside the top-level grid.
  bool isOutside(mlir::Value value) const;

private:
  void visit(mlir::Operation *op);

  tile::GridOp top;
  llvm::DenseMap<mlir::Value, Reads> known;
  llvm::DenseSet<mlir::Value> onHost;
};

/// For each subscript, a guess at how many neighbouring values it takes in one tile. Empty if
/// reading all those elements would be no cheaper than the load itself.
llvm::SmallVector<int64_t> guessExtents(tile::LoadOp load);

} // namespace attile
