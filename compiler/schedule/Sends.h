// Lets the copy engine store accumulators, or add them to a tensor.
#pragma once

#include "compiler/analysis/IntegerRanges.h"
#include "compiler/schedule/GridAxes.h"

namespace attile {

/// Replaces by `warp.send` each store of a box that has the axes of a product's result.
void sendAccumulators(warp::BlockOp block, const GridAxes &axes, IntegerRanges &ranges);

} // namespace attile
