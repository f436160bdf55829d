#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Slices.h"
#include "compiler/transforms/DeadOps.h"
#include "compiler/transforms/Passes.h"

using namespace mlir;

namespace attile {

#define GEN_PASS_DEF_ISOLATEGRIDS
#include "compiler/transforms/Passes.h.inc"

namespace {

struct IsolateGrids : impl::IsolateGridsBase<IsolateGrids> {
  void runOnOperation() override {
    for (tile::GridOp grid : topGridsOf(getOperation()))
      sinkInto(grid, tile::makesTile);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace attile
