// Tiles that are the same all along each column or diagonal, so that one line stands for them.
#pragma once

#include "dialects/tile/Builder.h"
#include "dialects/warp/Warp.h"

#include <llvm/ADT/MapVector.h>
#include <mlir/IR/IRMapping.h>

namespace attile {

/// The tiles that are computed from the positions of some axes, and from scalars, alone.
class SteadyTiles {
public:
  /// With `rows`, only those that are linear in the positions or depend on `column - row`.
  SteadyTiles(warp::BlockOp block, tile::AxisAttr columns, tile::AxisAttr rows = {});

  /// Whether `value` is a scalar, or the same all along each column or diagonal.
  bool isSteady(mlir::Value value) const;

  /// The largest such tiles that cost more than a read of shared memory, each before its inputs.
  llvm::SmallVector<mlir::Value> roots() const;

private:
  void visit(mlir::Operation *op);

  bool hasRows;
  /// How much a tile changes from one element to the next along a diagonal.
  llvm::MapVector<mlir::Value, int64_t> drifts;
};

/// A line for each warp, which stands for the columns of a tile or for its diagonals.
struct Line {
  Line(tile::AxisAttr rows, tile::AxisAttr columns, bool isDiagonal);

  /// `root`, computed by the lanes of each warp for its last row and enough columns.
  /// `copies` has the lines that are known already.
  mlir::Value compute(tile::Builder &b, mlir::Value root, mlir::IRMapping copies = {}) const;

  tile::AxisAttr rows, warps, along;
};

} // namespace attile
