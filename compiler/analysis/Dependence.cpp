#include "compiler/analysis/Dependence.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

SmallVector<Value, 2> forwardedTo(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isa<YieldOp, scf::YieldOp>(user)) {
    SmallVector<Value, 2> targets = {user->getParentOp()->getResult(use.getOperandNumber())};
    if (auto loop = dyn_cast<LoopLikeOpInterface>(user->getParentOp()))
      targets.push_back(loop.getRegionIterArgs()[use.getOperandNumber()]);
    return targets;
  }
  if (auto loop = dyn_cast<LoopLikeOpInterface>(user))
    if (BlockArgument variable = loop.getTiedLoopRegionIterArg(&use))
      return {loop.getTiedLoopResult(&use), variable};
  return {};
}

llvm::SetVector<Value> dependentsOf(ArrayRef<Value> sources, Operation *scope) {
  llvm::SetVector<Value> reached(sources.begin(), sources.end());
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand &use : Value(reached[next]).getUses()) {
      Operation *user = use.getOwner();
      if (!scope->isProperAncestor(user) ||
          (user->getParentOp() == scope && user->hasTrait<OpTrait::IsTerminator>()))
        continue;
      const SmallVector<Value, 2> targets = forwardedTo(use);
      reached.insert_range(targets);
      // A bound or a condition bears on every result.
      if (targets.empty())
        reached.insert_range(user->getResults());
    }
  return reached;
}

bool isRoot(Value tensor) {
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    return isa<func::FuncOp>(argument.getOwner()->getParentOp());
  return tensor.getDefiningOp<AllocOp>();
}

bool mayBeSameTensor(Value a, Value b) { return a == b || !isRoot(a) || !isRoot(b); }

} // namespace attile
