// Where a grid point can leave a value for the same point of a later grid.
#pragma once

#include "compiler/gradients/Draft.h"

namespace attile::gradients {

struct Place {
  llvm::SmallVector<mlir::Value> shape, subscripts;
};

/// The layout of a scratch tensor that holds `value` for every grid point, with subscripts that
/// `b` writes. There is none inside a loop, nor for a value that lacks the axis of a grid: that may
/// be a part of a sum, which depends on the size of a tile.
std::optional<Place> findPlace(mlir::Value value, tile::Builder &b, Draft &draft);

/// Whether the source promises that no two grid points share these subscripts of `access`, because
/// it stores with them.
bool isPrivate(mlir::Operation *access, llvm::ArrayRef<mlir::Value> rowSubscripts);

/// A load with `kPrivateAttr`.
mlir::Value loadPrivate(tile::Builder &b, mlir::Value tensor, mlir::ValueRange subscripts);

} // namespace attile::gradients
