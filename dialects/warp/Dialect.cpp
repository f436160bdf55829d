// Registers the warp dialect, and holds its generated code.
#include "dialects/warp/Warp.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;
using namespace attile::warp;

#include "dialects/warp/dialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/warp/typedef.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/warp/op.cpp.inc"

void WarpDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/warp/typedef.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/warp/op.cpp.inc"
      >();
}
