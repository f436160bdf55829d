// Solves a mask for the loop's position: the inverse of interval evaluation. A span may hold
// positions that the mask rejects, and never leaves out one that it keeps.
#pragma once

#include "compiler/analysis/HoistingBuilder.h"

namespace attile {

/// The positions from `begin` below `end`, as i64 scalars. A null end is unbounded. It may reach
/// outside the loop's range, and is empty if `end <= begin`.
struct Span {
  mlir::Value begin, end;
};

/// The positions of the builder's loop at which `condition` may hold for some existing position of
/// its other axes, computed before the loop. Scalars that stand in the loop count as changing.
/// Emits a remark at each part of the condition that it cannot solve.
Span solveForPosition(mlir::Value condition, HoistingBuilder builder);

} // namespace attile
