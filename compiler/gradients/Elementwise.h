// Buffers of gradients, and grids that visit each of a tensor's elements once.
#pragma once

#include "compiler/gradients/Draft.h"

namespace attile::gradients {

/// An f32 tensor with the shape of `like`, and with `kBufferAttr`.
mlir::Value allocateBuffer(Draft &draft, mlir::Value like);

/// Writes a top-level grid at `at`. Its tiles lie as they do in an access with the subscripts
/// `model`, if there is one: those are known to suit the sizes.
void forEachElement(Draft &draft, tile::Builder at, mlir::Value tensor,
                    llvm::function_ref<void(tile::Builder &, mlir::ValueRange subscripts)> write,
                    mlir::ValueRange model = {});

} // namespace attile::gradients
