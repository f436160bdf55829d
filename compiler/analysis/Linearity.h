// How an op depends on one of its operands: the algebra behind the rules on sums and softmaxes.
#pragma once

#include "dialects/tile/Tile.h"

namespace attile {

enum class Linearity : uint8_t {
  /// The op is linear in all its addends together: `a + b`, the sides of a `where`, the values
  /// that reach one variable of a loop or one result of a branch.
  Addend,
  /// The op is linear in this operand while the others stay fixed: `a * b`, `sum(a)`, a cast.
  Factor,
  None,
};

Linearity linearityOf(mlir::OpOperand &use);

/// The addends of the sum that gives `value`; none if it is no sum.
llvm::SmallVector<mlir::OpOperand *, 3> addendsOf(mlir::Value value);

/// The axis that a `tile.reduce`, `tile.cumsum` or `tile.mma` runs along; null for other ops.
mlir::StringAttr combinedAxisOf(mlir::Operation *op);

bool isZero(mlir::Value value);

} // namespace attile
