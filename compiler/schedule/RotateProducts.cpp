#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Interleave.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Schedule.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_ROTATEPRODUCTS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// The ops of a loop's body that nothing but its next turn waits for: products that are only
/// yielded, with the handling of their buffers.
DenseSet<Operation *> findClosing(scf::ForOp loop) {
  Block *body = loop.getBody();
  DenseSet<Operation *> closing;
  for (auto wait : body->getOps<warp::WaitOp>())
    if (llvm::all_of(wait->getUsers(),
                     [&](Operation *user) { return user == body->getTerminator(); }))
      closing.insert_range(std::array{wait.getOperation(), wait.getPending().getDefiningOp()});

  for (auto acquire : body->getOps<warp::AcquireOp>()) {
    auto readers =
        llvm::make_filter_range(acquire->getUsers(), llvm::IsaPred<warp::MmaOp, warp::ReadOp>);
    auto closes = [&](Operation *reader) { return closing.contains(reader); };
    if (llvm::all_of(readers, closes)) {
      closing.insert(acquire);
      closing.insert_range(acquire->getUsers());
    } else if (llvm::any_of(readers, closes)) {
      // The buffer stays while the next is acquired, which one slot cannot do.
      if (acquire.getRing().getType().getSlots() < 2)
        return {};
      closing.insert_range(
          llvm::make_filter_range(acquire->getUsers(), llvm::IsaPred<warp::ReleaseOp>));
    }
  }
  return closing;
}

/// Turns `for { opening; closing }` into `opening; for { closing beside opening }; closing`.
/// Gives the reason if it cannot.
StringRef rotate(scf::ForOp loop, bool takesTurns) {
  if (contains<warp::StageOp, warp::PutOp, warp::SyncOp>(loop))
    return "a tile of the loop passes through shared memory";
  const DenseSet<Operation *> closes = findClosing(loop);
  SmallVector<Operation *> openingOps, closingOps;
  for (Operation &op : loop.getBody()->without_terminator())
    (closes.contains(&op) ? closingOps : openingOps).push_back(&op);

  // The new loop carries what the closing needs, and the variables that the opening yields.
  SmallVector<Handover> handovers;
  SetVector<Value> state;
  state.insert_range(crossingValues(loop.getBody()->getArguments(), openingOps, closingOps));
  for (auto [variable, next] : llvm::zip_equal(loop.getRegionIterArgs(), loop.getYieldedValues())) {
    if (closes.contains(next.getDefiningOp()))
      handovers.push_back({variable, next});
    else
      state.insert(next);
  }
  if (closingOps.empty() || !opensWithProduct(openingOps, handovers))
    return "the loop does not open with one product and close with another";

  tile::Builder b(loop);
  Piece first{openingOps}, nothing;
  first.map.map(loop.getInductionVar(), loop.getLowerBound());
  first.map.map(loop.getRegionIterArgs(), loop.getInits());
  interleave(b, first, nothing, {}, takesTurns);

  auto rotated =
      scf::ForOp::create(b, b.add(loop.getLowerBound(), loop.getStep()), loop.getUpperBound(),
                         loop.getStep(), first.copiesOf(state.getArrayRef()));
  rotated->setAttr(kOverlapAttr, b.getUnitAttr());
  b.setInsertionPointToStart(rotated.getBody());
  Piece closing{closingOps}, opening{openingOps};
  closing.map.map(state, rotated.getRegionIterArgs());
  opening.map.map(loop.getInductionVar(), rotated.getInductionVar());
  opening.map.map(loop.getRegionIterArgs(), closing.copiesOf(loop.getYieldedValues()));
  interleave(b, opening, closing, handovers, takesTurns);
  scf::YieldOp::create(b, opening.copiesOf(state.getArrayRef()));

  // What only the opening read can go back to its ring before the last products.
  Operation *after = loop->getNextNode();
  auto isDone = [&](Operation *op) {
    return isa<warp::ReleaseOp>(op) && crossingValues(op->getOperands(), {}, closingOps).empty();
  };
  while (isDone(after))
    after = after->getNextNode();
  b.setInsertionPoint(after);
  Piece last{closingOps};
  last.map.map(state, rotated.getResults());
  last.copy(b);
  countRunningProducts(b.getBlock());
  loop.replaceAllUsesWith(last.copiesOf(loop.getYieldedValues()));
  loop.erase();
  return "";
}

struct RotateProducts : impl::RotateProductsBase<RotateProducts> {
  void runOnOperation() override {
    getOperation().walk([](warp::RoleOp role) {
      const GridSchedule schedule = scheduleOf(role);
      role.walk([&](scf::ForOp loop) {
        const Location place = loop.getLoc();
        if (!loop->removeAttr(kOverlapAttr))
          return;
        if (StringRef why = rotate(loop, schedule.turns && schedule.warpgroups > 1); !why.empty())
          emitRemark(place, "the products of this loop do not overlap: ") << why;
      });
      if (contains<warp::TakeTurnOp>(role)) {
        auto b = OpBuilder::atBlockBegin(role.getBody());
        warp::PassTurnOp::create(b, role.getLoc(), /*opening=*/true);
      }
    });
  }
};

} // namespace
} // namespace attile
