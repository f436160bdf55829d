// Reverse mode. Each grid of the forward pass gets a mirror image, which computes its values again
// and pulls gradients back through them. The gradient of a load is an atomic add to a buffer, and
// that of a store is a load. Later steps find a good order for the adds.
#pragma once

#include "compiler/analysis/Loops.h"
#include "compiler/gradients/Draft.h"
#include "compiler/gradients/Weights.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>

namespace attile::gradients {

class Reverse {
public:
  Reverse(Draft &draft, llvm::ArrayRef<mlir::Value> wanted);

  /// Says that the argument `gradient` is a gradient of the returned `tensor`.
  void addIncoming(mlir::Value tensor, mlir::Value gradient);
  /// Replaces the kernel's grids by their mirror images, and its results by the f32 buffers of the
  /// wanted gradients.
  mlir::LogicalResult run();

private:
  using Adjoints = llvm::MapVector<mlir::Value, llvm::SmallVector<Adjoint, 1>>;

  // Reverse.cpp: values and grids.
  mlir::Value primal(mlir::Value value) const { return copies.lookupOrDefault(value); }
  void add(mlir::Value value, const Adjoint &gradient);
  std::optional<Adjoint> take(mlir::Value value);
  /// Copies the ops of `block` without their effects, and with saved values loaded.
  void replay(mlir::Block &block);
  void reload(tile::StoreOp save);
  /// Reverses the ops of a block that stand before `end`.
  void sweep(mlir::Operation *end);
  /// Reverses a body, whose terminator's operands get `seeds`, into `target`. Gives the gradients
  /// of the values outside it.
  Adjoints reverseBody(mlir::Block &body, mlir::Block &target,
                       llvm::ArrayRef<std::optional<Adjoint>> seeds);
  bool matters(mlir::Operation *op) const;
  void reverse(mlir::Operation *op);
  void reverse(tile::GridOp grid);
  void refuse(mlir::Location place, const llvm::Twine &reason, const llvm::Twine &remedy);

  // ReverseMemory.cpp: loads and stores.
  mlir::Value bufferOf(mlir::Value tensor);
  void seedBuffers();
  bool hasGradient(mlir::Value tensor) const;
  /// The last store before `store` that it may overwrite and that has a gradient, or null.
  tile::StoreOp overwrittenBy(tile::StoreOp store) const;
  void reverse(tile::LoadOp load);
  void reverse(tile::StoreOp store);
  /// Copies the grid of `store` to `at`, with `write` in place of all its effects.
  void echo(tile::StoreOp store, tile::Builder at,
            llvm::function_ref<void(tile::Builder &, mlir::ValueRange)> write);

  // ReverseControl.cpp: branches, loops and softmaxes.
  void reverse(mlir::scf::IfOp branch);
  void reverse(mlir::LoopLikeOpInterface loop);
  void reverse(tile::OnlineSoftmaxOp softmax);
  /// What a softmax subtracts from the gradient of each weight; null if nothing has a gradient.
  mlir::Value deltaOf(tile::OnlineSoftmaxOp softmax,
                      llvm::ArrayRef<std::optional<Adjoint>> results);

  // ReverseExtremes.cpp: running maxima and minima.
  /// Gives the share of `gradient` that goes to each term which attains the result.
  Adjoint shareAmongTies(mlir::LoopLikeOpInterface loop, unsigned position,
                         const LoopVariable &variable, const Adjoint &gradient);
  void reverseUpdate(tile::MapOp update, const Adjoint &share);

  Draft &draft;
  tile::Builder b;
  llvm::SmallVector<mlir::Value> wanted;
  llvm::SetVector<mlir::Value> active;
  llvm::MapVector<mlir::Value, llvm::SmallVector<mlir::Value, 1>> incoming;
  llvm::DenseMap<mlir::Value, mlir::Value> buffers;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<tile::StoreOp>> stores;

  mlir::IRMapping copies;
  Adjoints adjoints;
  struct Softmax {
    mlir::Value delta;
    Weights weights;
  };
  llvm::DenseMap<mlir::Operation *, Softmax> softmaxes;
  /// Of an op that updates a running maximum or minimum.
  struct Extreme {
    mlir::Value result;
    /// Which operand is the variable.
    unsigned position;
  };
  llvm::DenseMap<mlir::Operation *, Extreme> extremes;
  /// While gradients leave an inner grid, the stores around it have a turn of their own.
  bool skipsStores = false;
  bool isRefused = false;
};

} // namespace attile::gradients
