// Moves some of a grid's atomic adds to a later grid, whose loops may be in another order.
#pragma once

#include "compiler/gradients/Draft.h"
#include "compiler/gradients/Footprint.h"

namespace attile::gradients {

/// A new order for the grids and loops around a block: first grids, then loops.
struct Nest {
  llvm::SmallVector<Binder> grids, loops;
  /// A binder that is in both lists: a grid over `group`, which is its index divided by a host
  /// value, and a loop over the indices of that group. Usually null.
  Binder grouped;
  tile::MapOp group;

  bool operator==(const Nest &) const = default;
};

/// Whether every loop result that `adds` need from outside their own loops can be passed on through
/// memory. If not, they could only be moved by running a loop inside a loop.
bool canExtract(llvm::ArrayRef<tile::StoreOp> adds, Draft &draft);

/// `adds` stand in `block`, at any depth; `nest` has the binders around it. The old grid leaves
/// costly values in scratch, and the new one, which is put after `last`, computes the others again.
tile::GridOp extract(llvm::ArrayRef<tile::StoreOp> adds, mlir::Block &block, const Nest &nest,
                     tile::GridOp last, Draft &draft);

/// Moves to an earlier grid what `top` leaves in scratch without running a loop, and loads it back.
/// A loop of products then starts as soon as its operands have arrived.
void detachPrologue(tile::GridOp top);

} // namespace attile::gradients
