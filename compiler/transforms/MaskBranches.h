// The second part of `skip-tiles`: only the tiles on a mask's edge pay for it.
#pragma once

#include "compiler/transforms/Summary.h"

namespace attile {

/// Masks the positions past the end of `loop` out of its softmaxes, and puts each run of adjacent
/// masks in a branch that fully kept tiles do not enter. Replaced ops are left behind, dead.
/// With a `summary`, the branch tests a flag of that, and the mask loads its tables inside.
void branchAroundMasks(tile::ForOp loop, IntegerRanges &ranges, Summary *summary);

} // namespace attile
