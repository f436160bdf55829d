// The pass from the tile and warp dialects to NVVM. Passes.td describes it.
#pragma once

#include <mlir/Pass/Pass.h>

namespace attile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/lowering/Passes.h.inc"

} // namespace attile
