// Nests of grids, and guesses at the lengths in them that only the device knows.
#pragma once

#include "compiler/analysis/HostValues.h"

namespace attile {

/// `top` and the grids inside it, if each holds the next directly and no other; otherwise empty.
llvm::SmallVector<tile::GridOp> nestOf(tile::GridOp top);

/// Whether the host knows both bounds of a grid or a loop.
inline bool hasHostBounds(mlir::Operation *range) {
  return isHostValue(range->getOperand(0)) && isHostValue(range->getOperand(1));
}

/// A host value, computed again before `top` as far as its ops stand inside that.
mlir::Value copyToHost(mlir::Value value, mlir::Operation *top);

/// Puts the ops from `first` up to `end` in a new grid.
tile::GridOp wrapInGrid(mlir::Operation *first, mlir::Operation *end, mlir::Value lower,
                        mlir::Value upper, tile::AxisAttr axis = {});

/// The size of a new tensor's dimension along which a grid's positions are stored, or null.
mlir::Value storedLengthOf(tile::GridOp grid);

/// A guess at the most that a scalar can be, from the host values that clamp it. It may be wrong
/// either way. `ofHost` gives the `T` of a host value, and `apply(f, x, y)` combines two. A
/// loaded value is taken to be at most the host value `loaded`, if there is one.
template <typename T>
std::optional<T> guessMost(mlir::Value value, mlir::Value loaded, auto ofHost, auto apply,
                           int depth = 12) {
  using enum tile::Function;
  if (isHostValue(value))
    return ofHost(value);
  if (loaded && llvm::isa_and_present<tile::LoadOp, tile::CastOp>(value.getDefiningOp()))
    return ofHost(loaded);
  if (auto branch = value.getDefiningOp<mlir::scf::IfOp>(); branch && depth > 0) {
    const unsigned number = llvm::cast<mlir::OpResult>(value).getResultNumber();
    auto guess = [&](mlir::scf::YieldOp yield) {
      return guessMost<T>(yield.getOperand(number), loaded, ofHost, apply, depth - 1);
    };
    const std::optional<T> x = guess(branch.thenYield()), y = guess(branch.elseYield());
    return x && y ? std::optional<T>(apply(Max, *x, *y)) : std::nullopt;
  }
  auto map = value.getDefiningOp<tile::MapOp>();
  if (!map || depth == 0 ||
      !llvm::is_contained({Min, Max, Select, Add, Sub, Mul, FloorDiv}, map.getFunction()))
    return std::nullopt;
  const tile::Function f = map.getFunction() == Select ? Max : map.getFunction();
  mlir::Value right = map.getInputs().back();
  const std::optional<T> x =
      guessMost<T>(map.getInputs().end()[-2], loaded, ofHost, apply, depth - 1);
  if ((f == Sub || f == FloorDiv) && !isHostValue(right))
    return x;
  const std::optional<T> y = guessMost<T>(right, loaded, ofHost, apply, depth - 1);
  if (x && y)
    return apply(f, *x, *y);
  return f != Min ? std::nullopt : x ? x : y;
}

/// `guessMost`, as a value that the host computes before `top`; or null.
mlir::Value guessOnHost(mlir::Value value, mlir::Operation *top, mlir::Value loaded = {});

} // namespace attile
