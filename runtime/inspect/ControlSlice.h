// The part of a kernel that decides whether some ops run: the bounds and conditions around them,
// and everything behind those, through the kernel's own stores too.
#pragma once

#include "dialects/tile/Tile.h"

#include <llvm/ADT/SetVector.h>

namespace attile::runtime {

class ControlSlice {
public:
  /// Also holds the bounds of `loop`, inside which `watched` lie.
  ControlSlice(tile::ForOp loop, llvm::ArrayRef<mlir::Operation *> watched);

  bool contains(mlir::Operation *op) const { return ops.contains(op); }
  bool contains(mlir::Value value) const { return values.contains(value); }
  /// The positions in the call of the tensors whose elements it needs.
  llvm::SmallVector<int64_t> parametersRead() const;

private:
  void follow(mlir::Operation *op);
  void follow(mlir::Value value);
  void read(mlir::Value tensor);

  tile::ForOp loop;
  llvm::SetVector<mlir::Operation *> ops;
  llvm::SetVector<mlir::Value> values, tensors;
};

} // namespace attile::runtime
