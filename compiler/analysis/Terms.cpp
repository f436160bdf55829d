#include "compiler/analysis/Terms.h"

#include "compiler/analysis/Slices.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

constexpr StringLiteral kTermsAttr = "tile.terms";

Value markTerms(tile::Builder &b, Value terms) {
  auto identity = MapOp::create(b, Function::Detach, terms);
  identity->setAttr(kTermsAttr, b.getUnitAttr());
  return identity;
}

OpOperand &termsOf(StoreOp add) {
  for (Operation *op : sliceOf(add.getValue(), llvm::IsaPred<MapOp, CastOp>))
    if (op->hasAttr(kTermsAttr))
      return op->getOpOperand(0);
  return add.getValueMutable();
}

} // namespace attile
