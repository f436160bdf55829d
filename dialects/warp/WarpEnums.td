#ifndef ATTILE_WARP_ENUMS
#define ATTILE_WARP_ENUMS

include "mlir/IR/EnumAttr.td"

#endif
