// The two sets of rules that `check-loops` enforces. Each reports the first mistake that it finds.
#pragma once

#include "compiler/analysis/Loops.h"

namespace attile {

/// Of the softmaxes directly inside `loop`.
mlir::LogicalResult checkSoftmaxes(tile::ForOp loop, const LoopInfo &info);

/// `scope` is a grid over the unsized `axis`, or a reduction loop over it with these `variables`.
mlir::LogicalResult checkTileSize(mlir::LoopLikeOpInterface scope, tile::AxisAttr axis,
                                  llvm::ArrayRef<LoopVariable> variables);

/// An error in the user's source, which shows no IR.
inline mlir::LogicalResult reject(mlir::Operation *op, const llvm::Twine &mistake,
                                  const llvm::Twine &remedy) {
  mlir::emitError(op->getLoc(), mistake).attachNote() << remedy;
  return mlir::failure();
}

} // namespace attile
