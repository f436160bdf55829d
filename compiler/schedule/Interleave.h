// Runs the products that close one piece of work beside the opening of the next.
#pragma once

#include "dialects/tile/Builder.h"
#include "dialects/warp/Warp.h"

#include <mlir/IR/IRMapping.h>

namespace attile {

/// Ops to copy, in order, and what their inputs stand for in the copy.
struct Piece {
  llvm::ArrayRef<mlir::Operation *> ops;
  mlir::IRMapping map;

  void copy(mlir::OpBuilder &b) {
    for (mlir::Operation *op : ops)
      b.clone(*op, map);
  }

  /// What stands for `values` in the copy.
  llvm::SmallVector<mlir::Value> copiesOf(mlir::ValueRange values) const {
    return llvm::map_to_vector(values, [&](mlir::Value it) { return map.lookupOrDefault(it); });
  }
};

/// A value that `opening` uses and `closing` makes.
struct Handover {
  mlir::Value used, made;
};

/// Whether `opening` starts a product before it needs anything handed over.
bool opensWithProduct(llvm::ArrayRef<mlir::Operation *> opening,
                      llvm::ArrayRef<Handover> handovers);

/// Copies both pieces, so that the first products of `opening` and all of `closing` start together,
/// in one turn if `takesTurns`, and `closing` runs on behind the vector work of `opening`.
void interleave(tile::Builder &b, Piece &opening, Piece &closing,
                llvm::ArrayRef<Handover> handovers, bool takesTurns);

/// Products finish in order, so this lets each wait leave those that were started after its own.
void countRunningProducts(mlir::Block *block);

/// Those of `arguments`, and of the results of `makers`, that `users` use.
llvm::SmallVector<mlir::Value> crossingValues(mlir::ValueRange arguments,
                                              llvm::ArrayRef<mlir::Operation *> makers,
                                              llvm::ArrayRef<mlir::Operation *> users);

} // namespace attile
