// The pass `pack-rows` on one grid, so that the scheduler can look at both forms.
#pragma once

#include "dialects/tile/Tile.h"

namespace attile {

/// Packs the rows of a top-level grid whose tiles have no sizes yet. If it cannot, it changes
/// nothing and gives the reason.
llvm::StringRef packRows(tile::GridOp top);

} // namespace attile
