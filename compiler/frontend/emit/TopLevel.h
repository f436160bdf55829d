// The top level of a kernel runs on the host, which cannot read tensors.
#pragma once

#include "dialects/tile/Tile.h"

namespace attile::frontend {

/// Moves each top-level load, branch, loop or operation over an axis, and whatever is computed from
/// it, into the grids that use it. One that stores, or that a store would then precede, gets a grid
/// of its own. Erases unused top-level values.
void sinkTopLevelLoads(mlir::func::FuncOp kernel);

} // namespace attile::frontend
