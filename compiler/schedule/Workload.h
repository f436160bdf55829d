// The class of a call's shape: whether a grid should pack its rows, run as one thin band of them,
// or split its loops. These choices change only speed and rounding.
#pragma once

#include "compiler/analysis/HostValues.h"
#include "compiler/schedule/Schedule.h"

namespace attile {

/// The lengths of one top-level grid on one call, guessed where only the device knows them.
class Workload {
public:
  Workload(tile::GridOp top, HostValues &values);

  /// Whether `packed`, the same grid with its rows packed, has fewer tiles to pay for that.
  bool gainsFrom(const Workload &packed) const;
  /// How many indices share the rows of `packed`.
  int64_t groupOf(const Workload &packed) const { return packed.mostRows / mostRows; }

  /// Whether one warpgroup holds all the rows, so that memory alone limits the speed.
  bool isThin() const;
  /// Whether the grid may leave places idle under `schedule`, unless its loops are split.
  bool needsSplit(const GridSchedule &schedule, int64_t places) const;

private:
  struct Tiled {
    llvm::StringRef axis;
    int64_t length;
  };

  /// The scalar grids' points, and the other grids.
  double points = 1;
  llvm::SmallVector<Tiled, 2> tiled;
  /// Of the first tiled grid: a guess at its longest sequence, and at all its sequences together.
  int64_t rows = 1, mostRows = 1;
  /// The longest loop of the innermost body.
  Tiled loop = {"", 0};
  bool hasRaggedRows = false, hasRaggedStart = false, hasLoadedEnd = false;
};

} // namespace attile
