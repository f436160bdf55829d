// Small questions about one op that several passes ask.
#pragma once

#include "dialects/tile/Tile.h"

namespace attile {

/// `op`, if it is a map of `f`. It may be null.
inline tile::MapOp mapOf(mlir::Operation *op, tile::Function f) {
  auto map = llvm::dyn_cast_if_present<tile::MapOp>(op);
  return map && map.getFunction() == f ? map : nullptr;
}

inline tile::MapOp mapOf(mlir::Value value, tile::Function f) {
  return mapOf(value.getDefiningOp(), f);
}

/// The first op in the block of `limit` that uses one of `values`, even in its regions, or `limit`
/// if that comes first.
inline mlir::Operation *firstUser(mlir::ValueRange values, mlir::Operation *limit) {
  for (mlir::Value value : values)
    for (mlir::Operation *user : value.getUsers())
      if (user = limit->getBlock()->findAncestorOpInBlock(*user); user->isBeforeInBlock(limit))
        limit = user;
  return limit;
}

} // namespace attile
