// Passes from tile IR to tile IR. Passes.td describes each.
#pragma once

#include "dialects/tile/Tile.h"

#include <mlir/Pass/Pass.h>

namespace attile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/transforms/Passes.h.inc"

} // namespace attile
