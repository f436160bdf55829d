// What `cheapen-scores` does to one softmax.
#pragma once

#include "dialects/tile/Tile.h"

namespace attile {

/// `isRounded`: the scores come from 16-bit products, whose own rounding is far coarser than a
/// rough `tanh`.
void cheapenScores(tile::OnlineSoftmaxOp softmax, bool isRounded);

} // namespace attile
