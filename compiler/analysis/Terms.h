// The floats that an atomic add sums, where it first turns them into something else to add.
#pragma once

#include "dialects/tile/Builder.h"

namespace attile {

/// Returns `terms`, with a promise: all that follows only adds them up, and does nothing for a 0.
/// Partial sums may therefore take their place.
mlir::Value markTerms(tile::Builder &b, mlir::Value terms);

/// The operand that holds the marked terms of `add`, or else its own value.
mlir::OpOperand &termsOf(tile::StoreOp add);

} // namespace attile
