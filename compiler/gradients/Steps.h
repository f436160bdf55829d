// The steps that make a mirror image fast, in their order. Each leaves a kernel that would be right
// if its buffers started at zero.
#pragma once

#include "compiler/gradients/Draft.h"

namespace attile::gradients {

/// Guards on the host values that make subscripts plain, such as `H // G == 1`.
void specializeSubscripts(Draft &draft);

/// Moves atomic adds into grids over their own subscripts, where loops can sum them first.
void regroup(Draft &draft, bool deterministic);

/// Sums in registers the adds whose subscripts do not change in a loop.
void accumulate(Draft &draft);

/// Replaces the float adds whose order may still vary by integer ones.
mlir::LogicalResult makeOrderFree(Draft &draft);
/// Whether the adds to each element of `add` come in the same order on every run, if the sequences
/// of a ragged batch do not overlap.
bool isOrderly(tile::StoreOp add);

/// Turns adds into stores where that is the same, zeroes the buffers that need it, and returns the
/// gradients as tensors of these types.
void settleBuffers(Draft &draft, llvm::ArrayRef<mlir::Type> elements);

} // namespace attile::gradients
