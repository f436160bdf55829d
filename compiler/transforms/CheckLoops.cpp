#include "compiler/transforms/LoopRules.h"
#include "compiler/transforms/Passes.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_CHECKLOOPS
#include "compiler/transforms/Passes.h.inc"

static LogicalResult check(Operation *op) {
  if (auto grid = dyn_cast<GridOp>(op); grid && grid.getAxis() && !grid.getAxis()->isSized())
    return checkTileSize(grid, grid.getAxisAttr(), {});
  auto loop = dyn_cast<ForOp>(op);
  if (!loop)
    return success();
  const LoopInfo info = classifyLoop(loop);
  if (failed(checkSoftmaxes(loop, info)))
    return failure();
  if (!info.isReduction() || loop.getAxis().isSized())
    return success();
  return checkTileSize(loop, loop.getAxis(), info.variables);
}

namespace {
struct CheckLoops : impl::CheckLoopsBase<CheckLoops> {
  void runOnOperation() override {
    if (getOperation().walk([](Operation *op) { return WalkResult(check(op)); }).wasInterrupted())
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace

} // namespace attile
