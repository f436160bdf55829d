// Which accesses may touch the same memory. When in doubt, they may.
#pragma once

#include "dialects/tile/Tile.h"

namespace attile {

/// Arguments may be views of one another; an allocation is only itself.
bool mayAlias(mlir::Value tensor, mlir::Value other);

/// Whether a store inside `scope` may write an element of `tensor`.
bool mayWrite(mlir::Operation *scope, mlir::Value tensor);

/// Whether `op` writes nothing, and reads nothing that `scope` writes, so that it gives the same
/// results anywhere in `scope`.
bool isRepeatable(mlir::Operation *op, mlir::Operation *scope);

/// Whether another access of the same grid point, by another thread, may touch what `store` writes.
bool needsOrdering(tile::StoreOp store);

/// The outermost grid around `op`, or `op` itself if it is one; null on the host.
tile::GridOp topGridOf(mlir::Operation *op);
llvm::SmallVector<tile::GridOp> topGridsOf(mlir::func::FuncOp kernel);
/// The first grid under `root` that holds no other.
tile::GridOp innermostGridOf(mlir::Operation *root);

} // namespace attile
