// Makes up the schedules that fit one top-level grid and one card, whatever the lengths of a call.
#pragma once

#include "compiler/schedule/CostModel.h"

namespace attile {

/// Every schedule that it gives has the settings in `overrides`.
class ScheduleLister {
public:
  ScheduleLister(tile::GridOp grid, Target target, llvm::StringRef overrides);

  /// One for each width of tile that fits, the widest first.
  std::vector<GridSchedule> withTensorCores(int64_t warpgroups);
  /// For few rows and a long loop: one warpgroup, and as much under way as shared memory holds.
  std::optional<GridSchedule> streaming();
  /// Without the tensor cores. Tiles grow evenly if they are multiplied, and otherwise along memory
  /// first.
  std::optional<GridSchedule> plain();
  /// Those that differ from `centre` in one size or setting, and may fit.
  std::vector<GridSchedule> around(const GridSchedule &centre);

  GridSchedule overridden(GridSchedule schedule) const;
  bool hasAxis(llvm::StringRef name) const;
  /// The model refers to `schedule`.
  CostModel modelOf(const GridSchedule &schedule) const { return {grid, axes, schedule}; }

private:
  bool compilesQuickly(const GridSchedule &schedule) const;
  bool fits(const GridSchedule &schedule) const;
  bool stagesInLoop() const;
  bool plays(tile::AxisAttr axis, mlir::StringAttr Product::*part) const;
  /// Whether a loop that may rotate sums a tile of its own along both axes, as dQ's does the keys.
  bool opensAndClosesWithOneTile() const;

  /// The leanest schedule with these tiles. Whole axes of columns are cut to `widest`.
  GridSchedule lean(int64_t warpgroups, int64_t width, int64_t widest);
  /// Adds a warpgroup of producers for each operand that is widened, as far as they fit.
  void addConverters(GridSchedule &schedule) const;
  /// Halves whole axes, the longest first, while that shrinks tiles that are too large.
  void cutWholeAxes(GridSchedule &schedule);

  tile::GridOp grid;
  GridAxes axes;
  Target target;
  std::string overrides;
};

} // namespace attile
