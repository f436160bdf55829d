// Which values and tensors depend on the arguments whose gradients are wanted.
#pragma once

#include "dialects/tile/Tile.h"

#include <llvm/ADT/SetVector.h>

namespace attile::gradients {

llvm::SetVector<mlir::Value> findActive(llvm::ArrayRef<mlir::Value> wanted);

/// Gives `kOverwrittenAttr` to each load whose elements a later store may change.
void markOverwrittenLoads(mlir::func::FuncOp kernel);

} // namespace attile::gradients
