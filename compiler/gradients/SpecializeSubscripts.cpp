#include "compiler/analysis/HostValues.h"
#include "compiler/analysis/Slices.h"
#include "compiler/gradients/Footprint.h"
#include "compiler/gradients/Steps.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {

/// What `op` equals for the call at hand, if that is simpler.
static Value specialize(MapOp op, Draft &draft) {
  const Function f = op.getFunction();
  Value x = op.getOperand(0), y = op.getInputs().back();
  tile::Builder b(op);
  if (f == Function::Select && isHostValue(x))
    return b.broadcast(op.getOperand(draft.holds(x) ? 1 : 2), axesOf(op.getType()));

  const Binder binder = binderOf(x);
  if ((f != Function::FloorDiv && f != Function::Mod) || !binder.op || binder.axis() ||
      !isHostValue(y))
    return {};
  if (draft.holds(b.eq(y, 1)))
    return f == Function::Mod ? b.i64(0) : x;
  if (f == Function::Mod && binder.hasHostBounds() &&
      draft.holds(b.both(b.le(0, binder.lower()), b.le(binder.upper(), y))))
    return x;
  return {};
}

void specializeSubscripts(Draft &draft) {
  SmallVector<Value> subscripts;
  for (StoreOp add : addsIn(draft.kernel))
    llvm::append_range(subscripts, add.getSubscripts());
  auto isFollowed = [&](Operation *op) {
    return op->getParentOp() != draft.kernel && isa<MapOp, BroadcastOp>(op);
  };
  for (Operation *op : sliceOf(subscripts, isFollowed))
    if (auto map = dyn_cast<MapOp>(op))
      if (Value simpler = specialize(map, draft))
        map.replaceAllUsesWith(simpler);
  draft.cleanUp();
}

} // namespace attile::gradients
