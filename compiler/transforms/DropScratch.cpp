#include "compiler/transforms/Passes.h"
#include "dialects/tile/Tile.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_DROPSCRATCH
#include "compiler/transforms/Passes.h.inc"

namespace {

struct DropScratch : impl::DropScratchBase<DropScratch> {
  void runOnOperation() override {
    for (AllocOp tensor : getOperation().getOps<AllocOp>())
      if (llvm::all_of(tensor->getUsers(), llvm::IsaPred<StoreOp, DimOp>))
        for (Operation *user : llvm::make_early_inc_range(tensor->getUsers()))
          if (isa<StoreOp>(user))
            user->erase();
  }
};

} // namespace
} // namespace attile
