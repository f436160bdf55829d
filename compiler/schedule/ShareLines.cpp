#include "compiler/analysis/Matchers.h"
#include "compiler/analysis/Scores.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Collects.h"
#include "compiler/schedule/Feeds.h"
#include "compiler/schedule/GridAxes.h"
#include "compiler/schedule/Lines.h"
#include "compiler/schedule/Passes.h"
#include "compiler/transforms/DeadOps.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_SHARELINES
#include "compiler/schedule/Passes.h.inc"

namespace {

using warp::SpreadOp;

/// As early as the scalars of `root` allow, so that loads are under way during the product.
tile::Builder earliestBuilder(Value root) {
  Block *home = root.getParentBlock();
  tile::Builder b(root.getLoc(), OpBuilder::atBlockBegin(home));
  for (Operation *op : sliceOf(root, makesTile))
    for (Value input : op->getOperands())
      if (Operation *source = input.getDefiningOp();
          source && !makesTile(source) && source->getBlock() == home &&
          !source->isBeforeInBlock(&*b.getInsertionPoint()))
        b.setInsertionPointAfter(source);
  return b;
}

/// As late as the users of `root` allow, so that it takes no registers meanwhile.
tile::Builder latestBuilder(Value root) {
  return {root.getLoc(), firstUser(root, &root.getParentBlock()->back())};
}

Value spread(Value root, AxisAttr rows, AxisAttr columns) {
  tile::Builder early = earliestBuilder(root), late = latestBuilder(root);
  Value whole = Line(rows, columns, axesOf(root).size() == 2).compute(early, root);
  return SpreadOp::create(late, root.getType(), whole);
}

/// Each warp looks at the line that `difference` takes away, and spreads it only if it is not 0.
void subtractSeldom(MapOp difference, AxisAttr rows, AxisAttr columns) {
  Value kept = difference.getOperand(0), root = difference.getOperand(1);
  tile::Builder early = earliestBuilder(root), b(difference);
  Value whole = Line(rows, columns, /*isDiagonal=*/false).compute(early, root);
  auto guess = SpeculateOp::create(b, kept.getType(), b.map(Function::Ne, {whole, 0.F}), kept);
  b.createBlock(&guess.getRegion());
  YieldOp::create(b, b.sub(kept, SpreadOp::create(b, root.getType(), whole).getResult()));
  difference.replaceAllUsesWith(guess.getResult(0));
  difference.erase();
}

/// `root` through a ring, if it is a load in a loop, but for changes that cost nothing; or null.
Value stream(Value root, tile::Builder b, IntegerRanges &ranges) {
  Operation *op = root.getDefiningOp();
  if (auto load = dyn_cast<LoadOp>(op))
    return load->getParentOfType<ForOp>() ? streamLine(b, load, ranges) : Value();
  const bool isFree = isa<CastOp>(op)
                          ? isIndex(elementOf(root)) && isIndex(elementOf(op->getOperand(0)))
                          : isa<MapOp>(op) && cast<MapOp>(op).getFunction() == Function::Neg;
  Value input = isFree ? stream(op->getOperand(0), b, ranges) : Value();
  if (!input)
    return {};
  Operation *copy = b.clone(*op);
  copy->setOperand(0, input);
  return copy->getResult(0);
}

void shareLines(warp::BlockOp block, AxisAttr rows, AxisAttr columns) {
  for (Value root : SteadyTiles(block, columns, rows).roots())
    root.replaceAllUsesWith(spread(root, rows, columns));
  eraseDeadOps(block);

  // Each thread would otherwise compute a quarter of all the columns.
  auto meetsRows = [&](OpOperand &use) {
    auto map = dyn_cast<MapOp>(use.getOwner());
    return map && axesOf(map.getType()).size() == 2 && findAxis(map.getType(), rows.getName());
  };
  IntegerRanges ranges(block->getParentOp());
  for (Value root : SteadyTiles(block, columns).roots())
    if (auto user = dyn_cast<MapOp>(*root.user_begin());
        root.hasOneUse() && user && user->hasAttr(kSeldomAttr) && meetsRows(*root.use_begin()) &&
        user.getOperand(0).getType() == user.getType()) {
      subtractSeldom(user, rows, columns);
    } else if (llvm::any_of(root.getUses(), meetsRows)) {
      Value streamed = stream(root, latestBuilder(root), ranges);
      root.replaceUsesWithIf(streamed ? streamed : spread(root, rows, columns), meetsRows);
    }
  eraseDeadOps(block);
}

struct ShareLines : impl::ShareLinesBase<ShareLines> {
  void runOnOperation() override {
    getOperation().walk([](warp::BlockOp block) {
      const GridSchedule schedule = scheduleOf(block);
      const GridAxes axes(block);
      SetVector<std::pair<AxisAttr, AxisAttr>> shapes;
      for (const Product &product : schedule.cores ? axes.products() : ArrayRef<Product>()) {
        Type type = MmaOp(product.op).getType();
        AxisAttr rows = findAxis(type, product.rows), columns = findAxis(type, product.columns);
        if (rows.getSize() == warp::kMmaRows * schedule.warpgroups && !schedule.across &&
            axes.precedes(product.rows, product.columns) && axes[product.columns].binder)
          shapes.insert({rows, columns});
      }
      for (auto [rows, columns] : shapes) {
        // The points of a grid add in no set order, so its warps need not either.
        if (isa_and_present<GridOp>(axes[rows.getName()].binder))
          collectAdds(block, rows, columns);
        shareLines(block, rows, columns);
      }
    });
  }
};

} // namespace
} // namespace attile
