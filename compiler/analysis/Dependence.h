// Follows values forward through loops and branches, and says which tensors may be the same.
#pragma once

#include "dialects/tile/Tile.h"

#include <llvm/ADT/SetVector.h>

namespace attile {

/// The values that `use` hands its operand to unchanged: the variable and the result of a loop
/// that it starts or that yields it, or the result of a branch. Empty for any other use.
llvm::SmallVector<mlir::Value, 2> forwardedTo(mlir::OpOperand &use);

/// The reverse: every use that may hand its operand to `value`.
llvm::SmallVector<mlir::OpOperand *, 3> forwardedFrom(mlir::Value value);

/// The values that `use` bears on: those it is forwarded to, or else every result of its op.
llvm::SmallVector<mlir::Value, 2> resultsOf(mlir::OpOperand &use);

/// `sources`, and the values inside `scope` that are computed from them, nearest first. What
/// `scope` itself yields is not followed into its next step.
llvm::SetVector<mlir::Value> dependentsOf(llvm::ArrayRef<mlir::Value> sources,
                                          mlir::Operation *scope);

/// Whether `tensor` is an argument or an allocation, rather than one that control flow chose.
bool isRoot(mlir::Value tensor);
/// Different arguments count as different tensors, although a caller could make them overlap.
bool mayBeSameTensor(mlir::Value a, mlir::Value b);

} // namespace attile
