#include "compiler/transforms/Passes.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_LIFTGRIDS
#include "compiler/transforms/Passes.h.inc"

namespace {

/// The grid that is all the work of `branch`, or null. What leads up to it may run regardless.
GridOp soleGridOf(scf::IfOp branch) {
  if (branch.elseBlock())
    return {};
  auto grid = dyn_cast_if_present<GridOp>(branch.thenYield()->getPrevNode());
  auto isCheap = [&](Operation &op) {
    return &op == grid || (op.getNumRegions() == 0 && (isa<LoadOp>(op) || isPure(&op)));
  };
  return llvm::all_of(*branch.thenBlock(), isCheap) ? grid : nullptr;
}

struct LiftGrids : impl::LiftGridsBase<LiftGrids> {
  void runOnOperation() override {
    getOperation().walk([](scf::IfOp branch) {
      GridOp grid = soleGridOf(branch);
      if (!grid)
        return;
      branch.thenYield().erase();
      IRRewriter(branch).inlineBlockBefore(branch.thenBlock(), branch);
      grid.getUpperMutable().assign(
          tile::Builder(grid).select(branch.getCondition(), grid.getUpper(), grid.getLower()));
      branch.erase();
    });
  }
};

} // namespace
} // namespace attile
