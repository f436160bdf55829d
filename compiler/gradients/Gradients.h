// Derives from a checked kernel the two ordinary kernels that compute its gradients.
// docs/gradients.md has the outline. Both functions report their errors as diagnostics.
#pragma once

#include "compiler/Argument.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace attile {

/// On a forward pass: how many of its results, the last ones, only the backward pass needs.
constexpr llvm::StringLiteral kSavedAttr = "tile.saved";

struct GradientRequest {
  /// The positions of the parameters whose gradients are wanted.
  llvm::ArrayRef<size_t> wanted;
  /// Of the call. The derived kernel has guards for what it takes from them.
  llvm::ArrayRef<Argument> arguments;
};

/// Makes `kernel` also return the tensors that its backward pass reads.
mlir::LogicalResult deriveForward(mlir::func::FuncOp kernel, const GradientRequest &request);

/// A parameter that a backward pass has after those of its kernel.
struct AddedParameter {
  llvm::StringRef name;
  size_t position;
  /// Null for `None`.
  mlir::Type type;
};

/// Replaces `kernel` by one that returns the wanted gradients. `added` are the tensors that the
/// forward pass saved, then a gradient for each result.
mlir::LogicalResult deriveBackward(mlir::func::FuncOp kernel, const GradientRequest &request,
                                   llvm::ArrayRef<AddedParameter> added, bool deterministic);

} // namespace attile
