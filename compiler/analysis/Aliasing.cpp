#include "compiler/analysis/Aliasing.h"

#include "compiler/analysis/Slices.h"
#include "dialects/tile/Scalar.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

bool mayAlias(Value tensor, Value other) {
  auto isNew = [](Value value) { return isa_and_present<AllocOp>(value.getDefiningOp()); };
  auto isGiven = [](Value value) {
    return !value.getDefiningOp() && isa<func::FuncOp>(value.getParentBlock()->getParentOp());
  };
  auto isApart = [&](Value a, Value b) { return isNew(a) && (isNew(b) || isGiven(b)); };
  return tensor == other || !(isApart(tensor, other) || isApart(other, tensor));
}

bool mayWrite(Operation *scope, Value tensor) {
  return anyInside(scope, [&](Operation *op) {
    auto store = dyn_cast<StoreOp>(op);
    return store && mayAlias(store.getTensor(), tensor);
  });
}

bool isRepeatable(Operation *op, Operation *scope) {
  return !anyInside(op, [&](Operation *inner) {
    if (auto load = dyn_cast<LoadOp>(inner))
      return mayWrite(scope, load.getTensor());
    return !inner->hasTrait<OpTrait::HasRecursiveMemoryEffects>() && !isMemoryEffectFree(inner);
  });
}

/// Whether each turn of `loop` makes `store` write other elements.
static bool movesWith(StoreOp store, ForOp loop) {
  return llvm::any_of(store.getSubscripts(), [&](Value subscript) {
    if (auto mask = subscript.getDefiningOp<MapOp>();
        mask && mask.getFunction() == Function::Select && integerOf(mask.getInputs()[2]) == -1)
      subscript = mask.getInputs()[1];
    auto positions = subscript.getDefiningOp<PositionsOp>();
    return positions && positions.getStart() == loop.getIndex();
  });
}

bool needsOrdering(StoreOp store) {
  GridOp top = topGridOf(store);
  for (Operation *loop = store; loop != top && !store.getAdd(); loop = loop->getParentOp())
    if (isa<scf::ForOp>(loop) || (isa<ForOp>(loop) && !movesWith(store, cast<ForOp>(loop))))
      return true;
  auto conflicts = [&](Operation *op) {
    if (auto other = dyn_cast<StoreOp>(op))
      return other != store && !(other.getAdd() && store.getAdd()) &&
             mayAlias(other.getTensor(), store.getTensor());
    auto load = dyn_cast<LoadOp>(op);
    return load && mayAlias(load.getTensor(), store.getTensor());
  };
  return anyInside(top, conflicts);
}

GridOp topGridOf(Operation *op) {
  GridOp top;
  for (; op; op = op->getParentOp())
    if (auto grid = dyn_cast<GridOp>(op))
      top = grid;
  return top;
}

SmallVector<GridOp> topGridsOf(func::FuncOp kernel) {
  SmallVector<GridOp> grids;
  kernel.walk<WalkOrder::PreOrder>([&](GridOp grid) {
    grids.push_back(grid);
    return WalkResult::skip();
  });
  return grids;
}

GridOp innermostGridOf(Operation *root) {
  GridOp innermost;
  root->walk([&](GridOp grid) {
    innermost = grid;
    return WalkResult::interrupt();
  });
  return innermost;
}

} // namespace attile
