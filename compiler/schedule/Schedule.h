// A schedule: every choice that changes a kernel's speed and not its meaning, as plain data.
#pragma once

#include "compiler/Argument.h"
#include "compiler/Target.h"

#include <llvm/Support/Error.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <map>

namespace attile {

/// The schedule of one top-level grid. `settings()` describes each field.
struct GridSchedule {
  /// By axis name. A whole axis is padded to a larger size, or cut into grid points of a smaller.
  std::map<std::string, int64_t, std::less<>> sizes;
  int64_t warpgroups = 1, cores = 0, stages = 0, prefetch = 1, hold = 0, overlap = 0, turns = 0,
          eager = 0, tensorize = 0, send = 0, assist = 0, across = 0, pack = 0, split = 0;

  struct Setting {
    llvm::StringLiteral name;
    int64_t GridSchedule::*field;
    int64_t least, most;
    llvm::StringLiteral meaning;
  };
  static llvm::ArrayRef<Setting> settings();

  /// What stands before the "=" of an axis: its name, or "split.size" if a setting has that name.
  static std::string keyOf(llvm::StringRef axis);
  /// "i=128,j=128,warpgroups=2,...".
  std::string str() const;
  /// Changes the sizes and settings that `text`, in the form of `str`, names.
  llvm::Error set(llvm::StringRef text);

  /// Whether some warps only fetch, so that the others may have more registers.
  bool hasProducers() const { return stages > 0; }
  int64_t producerGroups() const { return std::max<int64_t>(assist, 1); }
  /// How many warpgroups share out the rows of a product.
  int64_t warpgroupsDown() const { return across ? 1 : warpgroups; }
  /// How many warpgroups share out so many columns.
  int64_t sharersOf(int64_t columns) const { return across && columns > 256 ? warpgroups : 1; }
  /// The registers that each thread which holds tiles may use.
  int64_t registers() const;
  int64_t producerRegisters() const;

  bool operator==(const GridSchedule &) const = default;
};

struct Schedule {
  /// In program order.
  std::vector<GridSchedule> grids;

  /// The grids' texts, with ";" between them. Equal schedules have equal texts.
  std::string str() const;
};

/// Records `schedule` on a top-level grid, for later passes.
void attachSchedule(mlir::Operation *op, const GridSchedule &schedule);
/// The schedule recorded on `op` or on an op around it; with none, the plainest.
GridSchedule scheduleOf(mlir::Operation *op);

} // namespace attile
