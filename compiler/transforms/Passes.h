// Passes from tile IR to tile IR. Passes.td describes each.
#pragma once

#include "dialects/tile/Tile.h"

#include <mlir/Pass/Pass.h>

namespace attile {

/// On a `tile.grid`: "rising" or "falling", if the work of a point grows or shrinks with the index.
constexpr llvm::StringLiteral kWorkAttr = "tile.work";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/transforms/Passes.h.inc"

} // namespace attile
