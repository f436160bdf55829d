#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Slices.h"
#include "compiler/transforms/Passes.h"

#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_HOISTINVARIANTS
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Whether an invariant `op` may leave `loop`. No load can fault, so the loop need not run.
bool mayLeave(Operation *op, LoopLikeOpInterface loop, GridOp top) {
  // An unsized or partial axis exists only inside the op that makes it.
  if (auto tiled = dyn_cast<ForOp>(*loop))
    if (llvm::any_of(op->getResultTypes(),
                     [&](Type type) { return findAxis(type, tiled.getAxis().getName()); }))
      return false;
  if (loop == top)
    return isScalarOnly(op) && isPure(op);
  if (isa<GridOp>(loop) && !isScalarOnly(op))
    return false;
  return !isa<OnlineSoftmaxOp>(op) && isRepeatable(op, top);
}

struct HoistInvariants : impl::HoistInvariantsBase<HoistInvariants> {
  void runOnOperation() override {
    for (GridOp top : topGridsOf(getOperation()))
      top.walk([&](LoopLikeOpInterface loop) {
        moveLoopInvariantCode(
            loop.getLoopRegions(),
            [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
            [&](Operation *op, Region *) { return mayLeave(op, loop, top); },
            [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
      });
  }
};

} // namespace
} // namespace attile
