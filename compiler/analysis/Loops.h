// Tells reduction loops, which may be skipped, reordered and split, from scans, which run as
// written. When in doubt, a loop is a scan.
#pragma once

#include "dialects/tile/Tile.h"

namespace attile {

/// What a loop does with one of the variables that it carries.
enum class Accumulation : uint8_t {
  /// It is yielded as it came.
  None,
  /// `+=`, `-=`, or `tile.mma ... into`.
  Sum,
  Max,
  Min,
  And,
  Or,
  /// It receives the `lse` of one of the loop's softmaxes.
  Lse,
  /// It is read or overwritten, which makes the loop a scan.
  State,
};

/// The kind of accumulator that `f` updates, or `State`.
Accumulation accumulationBy(tile::Function f);

struct LoopVariable {
  Accumulation kind = Accumulation::None;
  /// The ops that combine the variable with a term, those in nested loops and branches included.
  /// Each is given as the operand through which the variable enters it.
  llvm::SmallVector<mlir::OpOperand *> updates;
};

struct LoopInfo {
  /// One for each carried value, in order.
  llvm::SmallVector<LoopVariable> variables;
  /// An op that makes the loop a scan, or null.
  mlir::Operation *scanCause = nullptr;
  /// What that op does, in the user's terms: "reads a variable that the loop changes".
  llvm::StringRef scanReason;

  bool isReduction() const { return !scanCause; }
};

/// Classifies a `tile.for` or an `scf.for`, on its own: a scan may hold a reduction loop, and a
/// reduction loop a scan.
LoopInfo classifyLoop(mlir::LoopLikeOpInterface loop);

/// The variables of the enclosing loop that sum terms holding the weights of `softmax`. After
/// `separate-accumulators`, each starts at zero and receives no other term.
llvm::SmallVector<mlir::BlockArgument> accumulatorsOf(tile::OnlineSoftmaxOp softmax);

/// The exponent of 2 that a row's largest weight has when it is rounded: 8 if all weights go
/// straight to e4m3, which has little room below 1, and otherwise 0.
float anchorOf(tile::OnlineSoftmaxOp softmax);

} // namespace attile
