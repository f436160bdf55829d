// The chain rule for each op that has no region and touches no memory.
#pragma once

#include "compiler/gradients/Adjoint.h"

namespace attile::gradients {

/// The part of the gradient of the float `operand` that comes from `gradient`, that of its op's
/// result. It may have other axes than the operand. `primal` gives the backward pass's copy of a
/// value of the forward pass.
Adjoint pullBack(tile::Builder &b, mlir::OpOperand &operand, const Adjoint &gradient,
                 llvm::function_ref<mlir::Value(mlir::Value)> primal);

/// Whether the derivative by this operand is not simply 0.
bool carriesGradient(mlir::OpOperand &operand);

} // namespace attile::gradients
