// Registers the warp dialect, and holds its generated code.
#include "dialects/warp/Warp.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;
using namespace attile::warp;

#include "dialects/warp/dialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/warp/attrdef.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/warp/typedef.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/warp/op.cpp.inc"

namespace {

struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &os) const override {
    if (!isa<LayoutAttr>(attribute))
      return AliasResult::NoAlias;
    os << "layout";
    return AliasResult::FinalAlias;
  }

  AliasResult getAlias(Type type, raw_ostream &os) const override {
    auto buffer = dyn_cast<BufferType>(type);
    if (!buffer)
      return AliasResult::NoAlias;
    os << "buffer";
    for (attile::tile::AxisAttr axis : buffer.getAxes())
      os << '_' << llvm::join(llvm::split(axis.getName().getValue(), '.'), "_");
    return AliasResult::FinalAlias;
  }
};

} // namespace

void WarpDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/warp/attrdef.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/warp/typedef.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/warp/op.cpp.inc"
      >();
  addInterfaces<Aliases>();
}
