#include "compiler/analysis/Nests.h"

#include "compiler/analysis/Masks.h"
#include "compiler/analysis/Slices.h"
#include "dialects/tile/Builder.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

SmallVector<GridOp> nestOf(GridOp top) {
  SmallVector<GridOp> nest;
  top.walk<WalkOrder::PreOrder>([&](GridOp grid) { nest.push_back(grid); });
  for (auto [outer, inner] : llvm::zip(nest, ArrayRef(nest).drop_front()))
    if (inner->getParentOp() != outer)
      return {};
  return nest;
}

Value copyToHost(Value value, Operation *top) {
  OpBuilder host(top);
  IRMapping copies;
  return cloneSlice(host, value, copies, [&](Operation *op) { return top->isProperAncestor(op); });
}

GridOp wrapInGrid(Operation *first, Operation *end, Value lower, Value upper, AxisAttr axis) {
  OpBuilder b(first);
  auto grid = GridOp::create(b, first->getLoc(), lower, upper, axis);
  grid.getBody()->getOperations().splice(grid.getBody()->begin(),
                                         first->getBlock()->getOperations(), first->getIterator(),
                                         end->getIterator());
  return grid;
}

Value storedLengthOf(GridOp grid) {
  auto isRemainder = [](Operation *op) {
    return isa<MapOp>(op) && cast<MapOp>(op).getFunction() == Function::Mod;
  };
  Value length;
  grid.walk([&](StoreOp store) {
    auto alloc = store.getTensor().getDefiningOp<AllocOp>();
    for (auto [subscript, size] :
         llvm::zip(store.getSubscripts(), alloc ? alloc.getSizes() : ValueRange()))
      if (grid.getAxis() && findAxis(subscript.getType(), grid.getAxisAttr().getName()) &&
          isHostValue(size) && llvm::none_of(sliceOf(subscript, makesTile), isRemainder))
        length = size;
  });
  return length;
}

Value guessOnHost(Value value, Operation *top, Value loaded) {
  tile::Builder host(top);
  return guessMost<Value>(
             value, loaded, [&](Value it) { return copyToHost(it, top); },
             [&](Function f, Value x, Value y) { return host.map(f, {x, y}); })
      .value_or(Value());
}

} // namespace attile
