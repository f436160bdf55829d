#include "compiler/gradients/Activity.h"

#include "compiler/analysis/Dependence.h"
#include "compiler/gradients/Derivatives.h"
#include "compiler/gradients/Draft.h"
#include "compiler/gradients/Footprint.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {

SetVector<Value> findActive(ArrayRef<Value> wanted) {
  SetVector<Value> active(wanted.begin(), wanted.end());
  for (size_t next = 0; next < active.size(); ++next)
    for (OpOperand &use : Value(active[next]).getUses()) {
      if (auto store = dyn_cast<StoreOp>(use.getOwner()))
        active.insert(store.getTensor());
      if (!carriesGradient(use))
        continue;
      for (Value result : resultsOf(use))
        if (isa<FloatType, tile::TensorType>(elementOf(result)))
          active.insert(result);
    }
  return active;
}

/// Whether control flow may make `chosen` the same as `root`.
static bool mayBeOneOf(Value chosen, Value root) {
  return chosen == root || (!isRoot(chosen) && findActive(root).contains(chosen));
}

static bool shareLoop(Operation *a, Operation *b) {
  return llvm::any_of(bindersAround(a),
                      [&](Binder binder) { return !binder.isGrid() && binder.op->isAncestor(b); });
}

void markOverwrittenLoads(func::FuncOp kernel) {
  SmallVector<LoadOp> earlier;
  SmallVector<StoreOp> stores;
  auto mark = [](LoadOp load, StoreOp store) {
    if (mayBeOneOf(load.getTensor(), store.getTensor()))
      load->setAttr(kOverwrittenAttr, LocationAttr(store.getLoc()));
  };
  kernel.walk([&](Operation *op) {
    if (auto store = dyn_cast<StoreOp>(op)) {
      stores.push_back(store);
      for (LoadOp load : earlier)
        mark(load, store);
    } else if (auto load = dyn_cast<LoadOp>(op)) {
      earlier.push_back(load);
      for (StoreOp before : stores)
        if (shareLoop(load, before))
          mark(load, before);
    }
  });
}

} // namespace attile::gradients
