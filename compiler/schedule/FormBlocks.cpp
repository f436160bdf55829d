#include "compiler/analysis/Aliasing.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Schedule.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_FORMBLOCKS
#include "compiler/schedule/Passes.h.inc"

namespace {

void reportAssertions(warp::BlockOp block) {
  SmallVector<AssertOp> assertions;
  block.walk([&](AssertOp op) { assertions.push_back(op); });
  if (assertions.empty())
    return;
  SmallVector<Attribute> messages, places;
  for (AssertOp op : assertions) {
    messages.push_back(op.getMessageAttr());
    places.push_back(LocationAttr(op.getLoc()));
  }
  tile::Builder host(block);
  Value word = warp::FaultWordOp::create(host, host.getType<warp::FaultWordType>(),
                                         host.getArrayAttr(messages), host.getArrayAttr(places));
  for (auto [number, op] : llvm::enumerate(assertions)) {
    tile::Builder b(op);
    warp::FaultOp::create(b, word, number + 1, op.getCondition());
    op.erase();
  }
}

struct FormBlocks : impl::FormBlocksBase<FormBlocks> {
  void runOnOperation() override {
    for (GridOp grid : topGridsOf(getOperation())) {
      tile::Builder b(grid);
      auto block = warp::BlockOp::create(b, Value());
      attachSchedule(block, scheduleOf(grid));
      b.createBlock(&block.getRegion());
      grid->moveAfter(warp::FollowOp::create(b));
      reportAssertions(block);
    }
  }
};

} // namespace
} // namespace attile
