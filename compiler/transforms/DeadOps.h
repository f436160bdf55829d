// Clean-up for passes that leave replaced ops in place while an analysis still refers to them.
#pragma once

#include <mlir/IR/Iterators.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

namespace attile {

/// Erases the ops under `root` that have no users and no effects. Unlike MLIR's region DCE, it
/// leaves the arguments and yields of loops alone.
inline void eraseDeadOps(mlir::Operation *root) {
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](mlir::Operation *op) {
    if (op != root && mlir::isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace attile
