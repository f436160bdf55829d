// The warp dialect: how a thread block computes a grid. WarpOps.td is its specification.
#pragma once

#include "dialects/tile/Tile.h"

#include "dialects/warp/dialect.h.inc"
#include "dialects/warp/enum.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/warp/attrdef.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/warp/typedef.h.inc"
#define GET_OP_CLASSES
#include "dialects/warp/op.h.inc"

namespace attile::warp {

/// The nested module that holds a program's device functions, beside the host function.
constexpr llvm::StringLiteral kDeviceModule = "device";

} // namespace attile::warp
