// How the scores of a softmax are scaled, and who needs its statistics.
#pragma once

#include "dialects/tile/Tile.h"

namespace attile {

/// On a `sub`: what it takes away is nearly always 0, as the base of a softmax is.
constexpr llvm::StringLiteral kSeldomAttr = "tile.seldom";

/// `product` is `unscaled * scale`, and `scale` is a fraction.
struct ScaledScores {
  tile::MapOp product;
  mlir::Value unscaled, scale;
};

/// Finds the product if it is only masked on its way to `softmax`, and nothing else sees it.
std::optional<ScaledScores> findScale(tile::OnlineSoftmaxOp softmax);

tile::OnlineSoftmaxOp softmaxOf(tile::StatisticsOp statistics);
/// Null unless a backward pass will compute the weights again.
tile::StatisticsOp statisticsOf(tile::OnlineSoftmaxOp softmax);

} // namespace attile
