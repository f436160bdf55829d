// Lets the copy engine store accumulators, or add them to a tensor.
#pragma once

#include "compiler/analysis/IntegerRanges.h"
#include "compiler/schedule/GridAxes.h"

namespace attile {

/// On a `warp.send`, until layouts are assigned: the axis of its rows. The product that it was made
/// for may turn out never to run, and then no longer dictates its layout.
constexpr llvm::StringLiteral kSentRowsAttr = "warp.rows";

/// Replaces by `warp.send` each store of a box that has the axes of a product's result.
void sendAccumulators(warp::BlockOp block, const GridAxes &axes, IntegerRanges &ranges);

} // namespace attile
