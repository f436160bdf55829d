// Builds `tile.for` and `scf.for` alike.
#pragma once

#include "compiler/gradients/Footprint.h"
#include "dialects/tile/Builder.h"

namespace attile::gradients {

/// An empty loop over the range of `like`, whose bounds are looked up in `copies`.
mlir::Operation *createLoop(tile::Builder &b, Binder like, const mlir::IRMapping &copies);

/// Replaces `loop` by one with a last result more: the sum of `term`, a value of its body.
mlir::Operation *addSum(mlir::Operation *loop, mlir::Value term);

/// Renames the axes of loops and grids until no two in `top` share one.
void makeAxesUnique(tile::GridOp top);

} // namespace attile::gradients
