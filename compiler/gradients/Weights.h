// Computes the weights of a softmax again, from its statistics.
#pragma once

#include "compiler/gradients/Adjoint.h"

namespace attile::gradients {

/// The scale that the `tile.statistics` of `softmax` should name, or null.
mlir::Value scaleToKeep(tile::OnlineSoftmaxOp softmax);

struct Weights {
  mlir::Value value;
  /// `value` is 0 where one of these fails.
  llvm::SmallVector<Condition> masks;
};

/// The masks move from the scores to the weights, where they keep out NaN and let tiles be skipped.
/// `primal` gives the backward pass's copy of a value of the forward pass.
Weights recomputeWeights(tile::Builder &b, tile::OnlineSoftmaxOp softmax,
                         llvm::function_ref<mlir::Value(mlir::Value)> primal);

} // namespace attile::gradients
