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

SmallVector<OpOperand *, 3> forwardedFrom(Value value) {
  if (auto variable = dyn_cast<BlockArgument>(value)) {
    auto loop = dyn_cast<LoopLikeOpInterface>(variable.getOwner()->getParentOp());
    if (!loop || !loop.getTiedLoopInit(variable))
      return {};
    return {loop.getTiedLoopInit(variable), loop.getTiedLoopYieldedValue(variable)};
  }
  auto result = cast<OpResult>(value);
  if (auto loop = dyn_cast<LoopLikeOpInterface>(result.getOwner()))
    return forwardedFrom(loop.getTiedLoopRegionIterArg(result));
  SmallVector<OpOperand *, 3> yields;
  for (Region &branch : result.getOwner()->getRegions())
    yields.push_back(&branch.front().getTerminator()->getOpOperand(result.getResultNumber()));
  return yields;
}

SmallVector<Value, 2> resultsOf(OpOperand &use) {
  SmallVector<Value, 2> targets = forwardedTo(use);
  if (targets.empty())
    llvm::append_range(targets, use.getOwner()->getResults());
  return targets;
}

llvm::SetVector<Value> dependentsOf(ArrayRef<Value> sources, Operation *scope) {
  llvm::SetVector<Value> reached(sources.begin(), sources.end());
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand &use : Value(reached[next]).getUses()) {
      Operation *user = use.getOwner();
      if (!scope->isProperAncestor(user) ||
          (user->getParentOp() == scope && user->hasTrait<OpTrait::IsTerminator>()))
        continue;
      reached.insert_range(resultsOf(use));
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
