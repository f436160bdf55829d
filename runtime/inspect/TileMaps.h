// Which tiles of each masked loop are skipped, partial and full. It runs the generated bounds,
// tables and branches on the evaluator, and nothing else of the kernel.
#pragma once

#include "runtime/call/Call.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace attile::runtime {

/// `kernel` is at the stage `fused`. Leaves out loops that mask only their own tail.
std::vector<TileMap> mapTiles(mlir::func::FuncOp kernel, const Call &call,
                              std::span<const ParameterInfo> parameters,
                              const InspectOptions &options);

} // namespace attile::runtime
