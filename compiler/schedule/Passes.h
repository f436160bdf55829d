// The passes that decide how a thread block computes a grid. Passes.td describes each.
#pragma once

#include "dialects/warp/Warp.h"

#include <mlir/Pass/Pass.h>

namespace attile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/schedule/Passes.h.inc"

/// On a `tile.for`, then its `scf.for`: a tile that does not exist changes nothing, so the loop may
/// be made to run at least once, and its products may overlap.
constexpr llvm::StringLiteral kOverlapAttr = "warp.overlap";

/// On a `warp.block`, once its memory has been allocated.
constexpr llvm::StringLiteral kSharedBytesAttr = "warp.shared_bytes";

} // namespace attile
