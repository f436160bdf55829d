// The ops that a value is computed from.
#pragma once

#include "dialects/tile/Tile.h"

#include <llvm/ADT/SetVector.h>

namespace attile {

/// The operands of `op`, and the values from outside it that its regions use.
llvm::SetVector<mlir::Value> inputsOf(mlir::Operation *op);

/// The ops that `values` are computed from, each after its own inputs. The search stops at block
/// arguments and at the ops that `follows` rejects.
llvm::SetVector<mlir::Operation *> sliceOf(llvm::ArrayRef<mlir::Value> values,
                                           llvm::function_ref<bool(mlir::Operation *)> follows);

/// Copies to the start of `op`'s body the ops outside it that it depends on and `sinks` accepts.
void sinkInto(mlir::Operation *op, llvm::function_ref<bool(mlir::Operation *)> sinks);

/// Copies `op` for the sake of its results: the copy stores and asserts nothing.
void cloneWithoutEffects(mlir::OpBuilder &b, mlir::Operation *op, mlir::IRMapping &copies);

/// Whether `root`, or any op inside it, passes `test`.
bool anyInside(mlir::Operation *root, llvm::function_ref<bool(mlir::Operation *)> test);

template <typename... Ops>
bool contains(mlir::Operation *root) {
  return anyInside(root, llvm::IsaPred<Ops...>);
}

/// Whether `op`, and every op inside it, gives scalars alone.
bool isScalarOnly(mlir::Operation *op);

} // namespace attile
