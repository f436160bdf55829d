#include "compiler/analysis/BlockTables.h"
#include "compiler/analysis/Masks.h"
#include "compiler/transforms/Passes.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_READBLOCKSONCE
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Does what `op` does, in its place, on the narrower values that stand for its operands.
Value narrow(Operation *op, IRMapping &narrower) {
  tile::Builder b(op);
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value it) { return narrower.lookupOrDefault(it); });
  narrower.map(op->getResult(0), rebuild(b, op, operands));
  return narrower.lookup(op->getResult(0));
}

void readOnce(LoadOp load) {
  IRMapping narrower;
  for (BlockSubscript &block : blockSubscriptsOf(load)) {
    const AxisAttr axis = block.positions.getAxis();
    if (!axis.isSized() || !block.isSameThroughout(axis.getSize()))
      continue;
    narrower.map(
        block.quotient.getResult(),
        tile::Builder(block.quotient).floorDiv(block.positions.getStart(), block.blockSize));
    for (Operation *step : block.steps)
      narrow(step, narrower);
  }
  if (narrower.getValueMap().empty())
    return;
  // Maps move past a broadcast by themselves.
  Operation *last = load;
  Value entry = narrow(load, narrower);
  if (last->hasOneUse() && isa<CastOp>(*last->user_begin()))
    entry = narrow(last = *last->user_begin(), narrower);
  last->getResult(0).replaceAllUsesWith(
      tile::Builder(last).broadcast(entry, axesOf(load.getType())));
}

struct ReadBlocksOnce : impl::ReadBlocksOnceBase<ReadBlocksOnce> {
  void runOnOperation() override { getOperation().walk(readOnce); }
};

} // namespace
} // namespace attile
