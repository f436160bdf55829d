// Finds the masks of a loop, and the positions at which the loop changes anything. A position may
// be called needed when it is not, never the reverse. As the language allows, a weight of 0 cancels
// whatever it is multiplied by, NaN included; a score of `-inf` cancels nothing.
#pragma once

#include "compiler/analysis/HoistingBuilder.h"
#include "compiler/analysis/Loops.h"

namespace attile {

/// On a plain store: its elements hold 0 already, so that storing 0 changes nothing.
constexpr llvm::StringLiteral kOverZerosAttr = "tile.over_zeros";

/// A `select` between floats and a constant, whose condition has a loop's axis.
struct Mask {
  mlir::Value condition, kept;
  /// The value of `condition` that picks `kept`.
  bool keptIf = true;
  float fill = 0;
};

std::optional<Mask> matchMask(mlir::Operation *op, tile::ForOp loop);

/// Copies the ops behind `value` that pass `shouldClone`, in order, and returns its copy. `copies`
/// holds those made so far.
mlir::Value cloneSlice(mlir::OpBuilder &builder, mlir::Value value, mlir::IRMapping &copies,
                       llvm::function_ref<bool(mlir::Operation *)> shouldClone);

/// Does what `op` does, on operands whose axes may differ; a broadcast is left out. `op` has one
/// result, and names no axis.
mlir::Value rebuild(tile::Builder &b, mlir::Operation *op, llvm::ArrayRef<mlir::Value> operands);

struct NeededPositions {
  /// A tile may be skipped if this is false at all its positions, and at all those of its other
  /// axes. It is written for analysis, and has no users.
  mlir::Value condition;
  /// If `condition` is the constant true: why.
  llvm::StringRef obstacle;
};

/// The builder's cursor is the loop's terminator.
NeededPositions findNeededPositions(const LoopInfo &info, HoistingBuilder builder);

} // namespace attile
