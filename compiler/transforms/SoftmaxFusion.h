// What the plain and the tensorized softmax share: the state of a row, the careful step, and the
// division after the loop. docs/softmax.md explains the arithmetic.
#pragma once

#include "dialects/tile/Builder.h"

namespace attile {

/// On a softmax: how many threads share a row, all in one warp. Each may keep a partial sum, and
/// they may branch on what they see.
constexpr llvm::StringLiteral kSharersAttr = "tile.sharers";
/// On a softmax that has sharers: the schedule asks for the tensorized form.
constexpr llvm::StringLiteral kTensorizeAttr = "tile.tensorize";

/// On a softmax: the number of a variable that takes its `lse`, before one that stays 0. Only their
/// sum counts, so fusion may move a large part of it to the second, and keep the rest exact.
constexpr llvm::StringLiteral kHalvesAttr = "tile.halves";

class SoftmaxFusion {
public:
  /// Exponents of 2. A row's largest weight is `-headroom` when its shift is set, and may grow to
  /// `limit` before the shift is set again.
  struct Form {
    float headroom = 0, limit = 0;
  };

  /// A row's weights are `exp2((score - base) * c - shift)`. `sums` are all that is in those units.
  struct State {
    mlir::Value base, shift;
    llvm::SmallVector<mlir::Value> sums;
  };

  /// Makes the loop carry a state, whose sums are the softmax's accumulators.
  SoftmaxFusion(tile::OnlineSoftmaxOp softmax, Form form);

  /// Adds to the state a sum that starts at 0, over the rows and `extra`. Gives its number.
  size_t addSum(tile::AxisAttr extra);

  /// Raises the shift of each row that needs it, rescales `state`, and gives this tile's weights.
  mlir::Value carefulStep(State &state);
  /// The weights under the state's shift as it is, for rows whose base is 0.
  mlir::Value weigh(mlir::Value values, const State &state);
  /// Reduces along the softmax's axis, leaving one part for each sharer.
  mlir::Value reduceToParts(tile::Function f, mlir::Value weights);

  /// Makes the body go on from `next`.
  void continueFrom(const State &next);
  /// Makes `value` the next value of one of the added sums.
  void yieldSum(size_t sum, mlir::Value value);
  /// Moves the builder after the loop, and gives the total of one of the added sums there.
  mlir::Value totalOf(size_t sum, tile::Function f);
  /// Divides the accumulators by `divisor`, takes `lse` from `total`, and erases the softmax.
  void finish(mlir::Value divisor, mlir::Value total);

  bool needsLse() const;

  /// Inserts at the softmax, until `totalOf`.
  tile::Builder b;
  mlir::Value scores;
  /// The state at the start of the body.
  State state;
  /// The axis of partial sums, or null.
  tile::AxisAttr parts;

private:
  mlir::Value carry(mlir::Value init);
  mlir::Value resultOf(mlir::Value carried) const;
  mlir::OpOperand &yieldOf(mlir::Value carried) const;
  tile::ForOp loop() const { return softmax->getParentOfType<tile::ForOp>(); }

  tile::OnlineSoftmaxOp softmax;
  Form form;
  /// `scores` are unscaled; `factor` is `scale * log2(e)`.
  mlir::Value scale, factor;
  size_t accumulators = 0;
};

} // namespace attile
