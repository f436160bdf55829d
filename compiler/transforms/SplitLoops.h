// What the scheduler needs to know of the pass `split-loops`.
#pragma once

#include "dialects/tile/Tile.h"

namespace attile {

/// On a top-level grid that `canSplit` accepts: how many points keep the GPU busy.
constexpr llvm::StringLiteral kSplitAttr = "tile.split";

/// Whether all the loops of a grid's innermost body can be split, and what follows them can be left
/// to a later grid. Tiles have no sizes yet, except those that the user gave them.
bool canSplit(tile::GridOp top);

} // namespace attile
