// The schedules worth trying for one kernel. Listing them is slow, and is done once; ordering them
// for the arguments of a call takes microseconds. Threads may share a list.
#pragma once

#include "compiler/frontend/Frontend.h"
#include "compiler/schedule/Schedule.h"

namespace attile {

class Candidates {
public:
  /// Each schedule has the settings in `overrides`, such as "j=64,stages=3": one list for all
  /// grids, or one for each with ";" between them. `kernel`, at the stage `tile`, is only read, and
  /// must outlive the result.
  static llvm::Expected<std::unique_ptr<Candidates>> list(mlir::func::FuncOp kernel,
                                                          const SourceModule &source,
                                                          const Target &target,
                                                          llvm::StringRef overrides);
  ~Candidates();

  /// A handful: the likely fastest first, and the plainest last. If `deterministic`, the list is
  /// the same for all arguments, and no loop is split.
  std::vector<Schedule> rank(llvm::ArrayRef<Argument> arguments, bool deterministic = false) const;

  /// All that fit top-level grid number `grid`, the likely fastest first.
  std::vector<GridSchedule> allFor(size_t grid, llvm::ArrayRef<Argument> arguments) const;
  /// Those that differ from `schedule` in one size or setting, and may fit that grid.
  std::vector<GridSchedule> around(size_t grid, const GridSchedule &schedule) const;

  /// The length of every grid and loop, rounded up to a power of 2, such as "2 x 16 x i:4096 x
  /// j:4096". A length that only the device knows is "?". Calls that share it share a tuning.
  std::string shapeClass(llvm::ArrayRef<Argument> arguments) const;

private:
  struct Forms;

  Candidates();

  /// A copy of the kernel, with the rows of each grid packed if they can be.
  mlir::OwningOpRef<mlir::func::FuncOp> packed;
  std::vector<Forms> grids;
};

} // namespace attile
