// Picks one layout for each set of axes that a block's tiles have.
#pragma once

#include "dialects/warp/Layout.h"

namespace attile {

class LayoutChoice {
public:
  LayoutChoice(warp::BlockOp block, int64_t warpgroups);

  /// `type` with the layout of its set of axes, whatever layout it has now.
  mlir::Type of(mlir::Type type) const;

private:
  void fix(llvm::ArrayRef<tile::AxisAttr> axes);
  const tile::Axes *supersetOf(llvm::ArrayRef<tile::AxisAttr> axes) const;
  tile::Axes spread(tile::Axes axes) const;

  int64_t warpgroups;
  /// A tile takes the layout of the first set here that has all its axes.
  llvm::SmallVector<tile::Axes> sets;
  /// For each axis, how many loads and stores are contiguous along it.
  llvm::DenseMap<mlir::StringAttr, int> contiguous;
};

/// `type` with its axes laid out as they are in `wider`.
mlir::Type layOutLike(mlir::Type type, llvm::ArrayRef<tile::AxisAttr> wider);

} // namespace attile
