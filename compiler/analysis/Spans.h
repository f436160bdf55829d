// Solves a mask for the loop's position: the inverse of interval evaluation. A span may hold
// positions that the mask rejects, and never leaves out one that it keeps.
#pragma once

#include "compiler/analysis/HoistingBuilder.h"

namespace attile {

/// The positions from `begin` below `end`, as i64 scalars. A null end is unbounded. It may reach
/// outside the loop's range, and is empty if `end <= begin`.
struct Span {
  mlir::Value begin, end;
  /// Whether it may leave out the loop's first positions, or its last, and yet not be empty.
  bool cutsFront = false, cutsBack = false;
};

/// A part of a condition that bounds nothing.
struct Unsolved {
  mlir::Value condition;
  /// The value that keeps a position.
  bool truth;
  /// Empty if the part does not depend on the loop's position at all.
  llvm::StringRef reason;
};

struct Solution {
  Span span;
  llvm::SmallVector<Unsolved> unsolved;
  /// Whether the span joins others that may lie apart.
  bool hasGaps = false;
};

/// The positions of the builder's loop at which `condition` may hold for some existing position of
/// its other axes, computed before the loop. Scalars that stand in the loop count as changing.
Solution solveForPosition(mlir::Value condition, HoistingBuilder builder);

} // namespace attile
