// Tells the guards that only choose the layout of an allocation from those that decide what a
// kernel does.
#pragma once

#include "dialects/tile/Tile.h"

namespace attile {

constexpr llvm::StringLiteral kLayoutGuardAttr = "tile.layout";

/// Marks the guards of `condition`, which was built for this purpose alone.
inline void markLayoutGuards(mlir::Value condition) {
  for (mlir::Operation *user : condition.getUsers())
    if (mlir::isa<tile::GuardOp>(user))
      user->setDiscardableAttr(kLayoutGuardAttr, mlir::UnitAttr::get(user->getContext()));
}

inline bool isLayoutGuard(tile::GuardOp guard) { return guard->hasAttr(kLayoutGuardAttr); }

} // namespace attile
