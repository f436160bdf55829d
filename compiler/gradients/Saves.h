// What the forward and the backward pass have in common: the kernel, ready to be differentiated.
#pragma once

#include "compiler/gradients/Draft.h"

namespace attile::gradients {

/// Settles how scores are rounded, gives each softmax a `tile.statistics`, and stores the results
/// of loops wherever they have a place, under `kSavesAttr`. Scratch that no backward pass reads
/// goes at the next clean-up.
void addSaves(Draft &draft);

} // namespace attile::gradients
