// What all threads of one evaluation share: its tensors, and what is worked out from the IR once.
#pragma once

#include "dialects/tile/Tile.h"
#include "runtime/evaluator/Evaluator.h"
#include "runtime/evaluator/Observer.h"

#include <deque>
#include <mutex>

namespace attile::evaluator {

struct Tensor : TensorArgument {
  /// Only with sampling, and for an argument only once a grid writes it.
  std::optional<Determined> determined;
  /// While a grid that writes it is being sampled: what that grid has stored.
  std::optional<Determined> sampled;
};

struct Call {
  Call(mlir::func::FuncOp kernel, Allocator allocate, const EvaluatorOptions &options);

  mlir::func::FuncOp kernel;
  Allocator allocate;
  const EvaluatorOptions &options;

  /// The value of a tensor in the interpreter is its position here.
  std::deque<Tensor> tensors;
  /// Guards `determined` and `sampled` of every tensor.
  std::mutex marking;

  /// For a loop that holds softmaxes: the ops of its body that their scores need, in order.
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Operation *>> scoreOps;
  /// Casts that round softmax weights, which is done before the weights are normalised.
  llvm::DenseMap<mlir::Operation *, tile::OnlineSoftmaxOp> weightCasts;
  /// Casts that `EvaluatorOptions::exactIntermediates` leaves out.
  llvm::DenseSet<mlir::Operation *> skippedCasts;
};

} // namespace attile::evaluator
