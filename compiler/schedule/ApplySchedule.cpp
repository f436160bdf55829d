#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/GridAxes.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Retype.h"
#include "compiler/transforms/DeadOps.h"
#include "compiler/transforms/SoftmaxFusion.h"
#include "compiler/transforms/SplitLoops.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_APPLYSCHEDULE
#include "compiler/schedule/Passes.h.inc"

namespace {

/// The threads of a quad hold the columns of an accumulator's row.
constexpr int64_t kQuad = 4;

/// Makes the innermost body of a nest a further grid, over tiles of a whole axis.
void cut(GridOp top, AxisAttr axis, int64_t size) {
  GridOp grid = innermostGridOf(top);
  sinkInto(grid, makesTile);
  eraseDeadOps(top);
  SmallVector<PositionsOp> uses;
  grid.walk([&](PositionsOp op) {
    if (op.getAxis() == axis)
      uses.push_back(op);
  });
  Block *body = grid.getBody();
  auto b = tile::Builder(grid.getLoc(), OpBuilder::atBlockBegin(body));
  Value lower = b.i64(0), upper = b.i64(axis.getSize());
  auto inner = GridOp::create(b, lower, upper, AxisAttr::get(axis.getName(), size));
  inner.getBody()->getOperations().splice(inner.getBody()->begin(), body->getOperations(),
                                          std::next(inner->getIterator()),
                                          body->getTerminator()->getIterator());
  for (PositionsOp op : uses)
    op.getStartMutable().assign(inner.getIndex());
}

LogicalResult apply(GridOp grid, const GridSchedule &schedule) {
  const GridAxes axes(grid);
  OpBuilder b(grid.getContext());
  attachSchedule(grid, schedule);
  if (schedule.split && canSplit(grid))
    grid->setAttr(kSplitAttr, b.getI64IntegerAttr(schedule.split));
  else if (schedule.split)
    emitRemark(grid.getLoc(), "the loops of this grid are not split: each must be a reduction that "
                              "stores nothing, and no loop or product may need their results");
  if (schedule.cores) {
    grid.walk([&](OnlineSoftmaxOp softmax) {
      if (!axes.hasRowsInQuads(softmax)) {
        if (schedule.tensorize)
          emitRemark(softmax.getLoc(), "the softmax is not tensorized: its scores do not have the "
                                       "rows and columns of a product on the tensor cores");
        return;
      }
      softmax->setAttr(kSharersAttr, b.getI64IntegerAttr(kQuad));
      if (schedule.tensorize)
        softmax->setAttr(kTensorizeAttr, b.getUnitAttr());
    });
    grid.walk([&](ForOp loop) {
      if (schedule.overlap && schedule.hasProducers() && axes.mayRotate(loop))
        loop->setAttr(kOverlapAttr, b.getUnitAttr());
    });
  }

  DenseMap<StringAttr, int64_t> sizes;
  for (auto [axis, binder] : axes.all()) {
    auto found = schedule.sizes.find(axis.getName().getValue());
    const int64_t size = found == schedule.sizes.end() ? axis.getSize() : found->second;
    if (size == AxisAttr::kUnsized)
      return grid.emitError("the schedule has no size for the axis ") << axis.getName();
    if (binder && schedule.sharersOf(size) > 1)
      return grid.emitError("with across=1, a tile of ")
             << axis.getName() << " has at most 256 positions";
    if (!axis.isSized())
      binder->setAttr("axis", AxisAttr::get(axis.getName(), size));
    else if (size >= axis.getSize())
      continue;
    else if (axes.canCut(axis.getName()))
      cut(grid, axis, size);
    else
      return grid.emitError("the schedule cannot cut the axis ") << axis.getName();
    sizes[axis.getName()] = size;
  }
  resizeTiles(grid, [&](AxisAttr axis) { return sizes.lookup_or(axis.getName(), axis.getSize()); });
  return success();
}

struct ApplySchedule : impl::ApplyScheduleBase<ApplySchedule> {
  using Base::Base;

  void runOnOperation() override {
    StringRef rest = schedule;
    for (GridOp grid : topGridsOf(getOperation())) {
      GridSchedule own;
      if (llvm::Error error = own.set(rest.split(';').first)) {
        grid.emitError(llvm::toString(std::move(error)));
        return signalPassFailure();
      }
      if (failed(apply(grid, own)))
        return signalPassFailure();
      rest = rest.split(';').second;
    }
  }
};

} // namespace
} // namespace attile
