// Finds the loads whose rows lie at computed places, as those of a paged cache do, and has a
// producer warp fetch them.
#pragma once

#include "compiler/analysis/IntegerRanges.h"
#include "compiler/schedule/Strips.h"
#include "dialects/warp/Warp.h"

namespace attile {

class Gather {
public:
  /// The rows that `value` loads, with zeros for its tails.
  static std::optional<Gather> ofLoad(mlir::Value value, IntegerRanges &ranges);

  tile::AxisAttr rows() const { return rowAxis; }
  /// The axis along the tensor's unit dimension.
  tile::AxisAttr columns() { return columnStrip.axis(); }

  /// Fills the next slot of `ring`. Gives the first row that must be zero but may not be, or null.
  mlir::Value fill(tile::Builder &b, warp::RingOp ring);

private:
  /// Rows are neighbours in the tensor while `position // size` stays the same.
  struct Pages {
    Strip position;
    mlir::Value size;
    int64_t rowDim;
  };

  std::optional<Pages> findPages();
  /// The subscripts of every `step`th row, with one row for each position of `lanes`.
  llvm::SmallVector<mlir::Value> dealt(tile::Builder &b, tile::AxisAttr lanes, int64_t step);
  void fillRows(tile::Builder &b, warp::RingOp ring);
  void fillPages(tile::Builder &b, warp::RingOp ring, int64_t rowDim, int64_t boxRows);

  tile::LoadOp load;
  int64_t unitDim = 0;
  tile::AxisAttr rowAxis;
  Strip columnStrip;
  std::optional<Tail> rowTail;
};

} // namespace attile
