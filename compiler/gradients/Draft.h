// A kernel while it is being derived. All its host code stands before its first grid.
#pragma once

#include "compiler/Argument.h"
#include "dialects/tile/Builder.h"

#include <mlir/Pass/PassManager.h>

namespace attile::gradients {

/// Marks that the steps leave for one another. `Draft::finish` removes them.
/// On a store: the backward pass may load the stored value instead of computing it.
constexpr llvm::StringLiteral kSavesAttr = "gradient.saves";
/// On an access: no other grid point has the same subscripts.
constexpr llvm::StringLiteral kPrivateAttr = "gradient.private";
/// On a load: the place of a store that may change its elements later.
constexpr llvm::StringLiteral kOverwrittenAttr = "gradient.overwritten";
/// On an allocation: it sums the gradient of a tensor, from zeros that are yet to be stored.
constexpr llvm::StringLiteral kBufferAttr = "gradient.buffer";
/// On a top-level grid: its nest stays as it is.
constexpr llvm::StringLiteral kSettledAttr = "gradient.settled";

class Draft {
public:
  Draft(mlir::func::FuncOp kernel, llvm::ArrayRef<Argument> arguments);

  /// Inserts after all host code, and before the first grid.
  tile::Builder host();
  /// Inserts after the last grid.
  tile::Builder end() { return tile::Builder(kernel.front().getTerminator()); }

  /// A copy on the host of a value that passes `isHostValue`.
  mlir::Value lift(mlir::Value value);
  /// Whether a host condition holds for the call. Other calls get a kernel of their own.
  bool holds(mlir::Value condition);

  mlir::Value sizeOf(mlir::Value tensor, int64_t dim);
  llvm::SmallVector<mlir::Value> shapeOf(mlir::Value tensor);
  mlir::Value allocate(llvm::ArrayRef<mlir::Value> shape, mlir::Type element, mlir::Location place);
  void setResults(mlir::ValueRange tensors);

  /// Simplifies, hoists, and drops the scratch that nothing reads. It may erase any op.
  void cleanUp();
  void finish();

  mlir::func::FuncOp kernel;

private:
  bool eraseUnreadScratch();

  llvm::ArrayRef<Argument> arguments;
  mlir::PassManager passes;
};

/// Erases the stores under `root` that `keeps` rejects, and the asserts.
void eraseEffects(mlir::Operation *root, llvm::function_ref<bool(tile::StoreOp)> keeps = nullptr);

/// Clones `op`, even if `copies` holds an earlier copy of it. MLIR would take the arguments of its
/// blocks, being mapped, as ones to leave out.
mlir::Operation *cloneAgain(mlir::OpBuilder &b, mlir::Operation *op, mlir::IRMapping &copies);

/// The atomic adds under `root`, in order.
llvm::SmallVector<tile::StoreOp> addsIn(mlir::Operation *root);

} // namespace attile::gradients
