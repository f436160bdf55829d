// Recognises subscripts that step through a tensor one position at a time. It may miss some, and
// never claims one that does not.
#pragma once

#include "dialects/tile/Builder.h"

namespace attile {

/// On an aligned access: each run of 16 bytes lies all inside its tensor, or all outside.
constexpr llvm::StringLiteral kWholeRunsAttr = "warp.whole_runs";

/// A tile of subscripts: `positions` plus or minus scalars, masked from `limit` on.
struct Strip {
  tile::PositionsOp positions;
  llvm::SmallVector<mlir::Value, 2> added, subtracted;
  /// A bound on `positions` themselves; null if there is none.
  mlir::Value limit;

  /// Sees through the mask that `mask-tails` gives a store's subscript.
  static std::optional<Strip> match(mlir::Value subscript);

  tile::AxisAttr axis() { return positions.getAxis(); }
  /// `position` moved by the strip's scalars.
  mlir::Value offset(tile::Builder &b, mlir::Value position) const;
  /// Whether the first subscript is always a multiple of `n`, a power of 2.
  bool startsAtMultipleOf(int64_t n);
};

/// `select(positions < limit, input, fill)`, with a scalar limit and a constant fill.
struct Tail {
  mlir::Value input, limit;
  tile::PositionsOp positions;

  static std::optional<Tail> match(mlir::Value value, tile::Scalar fill);
  /// What lies under all the tails of zeros that `value` has, which are added to `tails`.
  static mlir::Value peel(mlir::Value value, llvm::SmallVectorImpl<Tail> &tails);
};

} // namespace attile
