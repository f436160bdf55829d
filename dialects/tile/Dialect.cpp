// Registers the tile dialect, and holds its generated code.
#include "dialects/tile/Tile.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;
using namespace attile::tile;

#include "dialects/tile/dialect.cpp.inc"
#include "dialects/tile/enum.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tile/attrdef.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tile/typedef.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/tile/op.cpp.inc"

namespace {

/// Names types after their axes, as in `!f32_i_j`, so that an op fits on a line.
struct TypeAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Type type, raw_ostream &os) const override {
    if (auto tensor = dyn_cast<attile::tile::TensorType>(type)) {
      os << tensor.getElementType() << '_' << tensor.getRank() << 'd';
      return AliasResult::FinalAlias;
    }
    if (!isa<TileType>(type))
      return AliasResult::NoAlias;
    os << elementOf(type);
    for (AxisAttr axis : axesOf(type))
      os << '_' << llvm::join(llvm::split(axis.getName().getValue(), '.'), "_");
    return AliasResult::FinalAlias;
  }
};

} // namespace

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/tile/attrdef.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/tile/typedef.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/tile/op.cpp.inc"
      >();
  addInterfaces<TypeAliases>();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                            Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}
