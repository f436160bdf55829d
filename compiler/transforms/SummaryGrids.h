// Writes the grids of a `Summary`: they run scalar tests of a loop on all its tiles beforehand.
#pragma once

#include "compiler/analysis/Foresight.h"

namespace attile {

/// Scratch tensors of i32, with a row for each grid point on which the tests may differ.
struct SummaryTables {
  /// `states[row..., tile]` has bit k set if test k holds. `lists[row..., place]` has the numbers
  /// of the `counts[row...]` tiles that pass test 0, in rising order.
  mlir::Value states, lists, counts;
  /// How many tiles the loop has.
  mlir::Value columns;
  /// The row of the loop's own grid point, computed just before the loop.
  llvm::SmallVector<mlir::Value> row;
};

/// Tests the tiles that `loop` visits. `tests` are made of `TableIntervals`.
SummaryTables emitSummaryGrids(tile::ForOp loop, llvm::ArrayRef<mlir::Value> tests,
                               const Foresight &foresight, IntegerRanges &ranges);

} // namespace attile
