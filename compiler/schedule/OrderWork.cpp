#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Nests.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Boxes.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Schedule.h"
#include "compiler/schedule/WorkOrder.h"
#include "compiler/transforms/DeadOps.h"
#include "compiler/transforms/Passes.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_ORDERWORK
#include "compiler/schedule/Passes.h.inc"

namespace {

/// Rows of a band: enough to share loads, few enough for the L2 cache.
constexpr int64_t kBandHeight = 16;
/// Blocks for each multiprocessor, when they have no producers and the host cannot count the work.
constexpr int64_t kPlainBlocks = 8;

/// The grid that is all the work of `grid`'s body, or null.
GridOp soleInnerGrid(GridOp grid) {
  GridOp inner;
  for (Operation &op : grid.getBody()->without_terminator()) {
    auto fault = dyn_cast<warp::FaultOp>(op);
    if (isa<GridOp>(op) && !inner)
      inner = cast<GridOp>(op);
    else if (fault ? !isPlannable(fault, fault.getCondition())
                   : !isRepeatable(&op, topGridOf(grid)))
      return {};
  }
  return inner;
}

/// Nested grids whose bounds are all known before the first of them starts.
class Nest {
public:
  explicit Nest(GridOp first) {
    auto isKnown = [&](Value bound) { return first.isDefinedOutsideOfLoop(bound); };
    for (GridOp grid = first; grid && llvm::all_of(grid->getOperands(), isKnown);
         grid = soleInnerGrid(grid))
      grids.push_back(grid);
    // Work is ordered along the dimension on which its cost depends.
    dims = grids;
    std::ranges::stable_partition(dims, [](GridOp grid) { return !grid->hasAttr(kWorkAttr); });
  }

  /// Counts the points. A count past the limit is given as one more than the limit.
  void measure(tile::Builder &b) {
    rows = points = b.i64(1);
    for (GridOp grid : dims) {
      Value count =
          b.min(b.tileCount(grid.getLower(), grid.getUpper(), grid.getStep()), kMostGridPoints + 1);
      count = b.max(count, 0);
      counts.push_back(b.max(count, 1));
      rows = points;
      points = b.min(b.mul(points, count), kMostGridPoints + 1);
    }
  }

  StringRef slope() const {
    auto work = dims.back()->getAttrOfType<StringAttr>(kWorkAttr);
    return work ? work.getValue() : "";
  }

  WorkPoint inOrder(tile::Builder &b, Value number) const {
    const auto tiled = llvm::count_if(grids, [](GridOp grid) { return grid.getAxisAttr(); });
    return inBands(b, number, rows, tiles(), tiled > 1 || !slope().empty() ? kBandHeight : 1);
  }

  Value tiles() const { return counts.back(); }

  /// Moves the nest's bodies to the builder, as those of one point.
  void inlineAt(tile::Builder &b, WorkPoint point, function_ref<void()> beforeBody = [] {}) {
    SmallVector<Value> indices(dims.size());
    Value tile = b.min(point.tile, b.sub(tiles(), 1)), rest = b.max(point.row, 0);
    indices.back() = slope() == "rising" ? b.max(b.sub(b.sub(tiles(), 1), tile), 0) : tile;
    for (size_t dim = dims.size() - 1; dim-- > 0;) {
      indices[dim] = dim == 0 ? rest : b.mod(rest, counts[dim]);
      rest = b.floorDiv(rest, counts[dim]);
    }
    for (auto [grid, index] : llvm::zip_equal(dims, indices)) {
      // The bounds keep what the range analysis knew of the grid's index.
      Value position = b.add(grid.getLower(), b.mul(index, grid.getStep()));
      grid.getIndex().replaceAllUsesWith(b.min(b.max(position, grid.getLower()), grid.getUpper()));
    }
    beforeBody();
    IRRewriter rewriter(b.getContext());
    grids.front()->moveBefore(b.getBlock(), b.getInsertionPoint());
    for (GridOp grid : grids) {
      grid.getBody()->getTerminator()->erase();
      rewriter.inlineBlockBefore(grid.getBody(), grid, grid.getLower());
      grid.erase();
    }
  }

  SmallVector<GridOp> grids;
  Value points, rows;

private:
  SmallVector<GridOp> dims;
  SmallVector<Value> counts;
};

/// Whether loaded values decide how long a point takes.
bool hasUnknownCost(GridOp grid) {
  return anyInside(grid, [](Operation *op) {
    auto loop = dyn_cast<ForOp>(op);
    if (!loop)
      return false;
    auto bounds = llvm::to_vector_of<Value>(loop->getOperands().drop_back(loop.getInits().size()));
    return llvm::any_of(sliceOf(bounds, [](Operation *) { return true; }), llvm::IsaPred<LoadOp>);
  });
}

class Planner {
public:
  Planner(warp::BlockOp block, GridOp top)
      : block(block), host(block), b(top), resident(contains<warp::RingOp>(block)) {}

  void run(GridOp top) {
    Nest outer(top);
    outer.measure(host);
    AssertOp::create(host, host.le(outer.points, kMostGridPoints),
                     "a grid may have at most 2^29 points; use `tiles` for its longest dimension",
                     ValueRange());
    GridOp next = soleInnerGrid(outer.grids.back());
    const bool isRagged = next && isPlannable(next, {next.getLower(), next.getUpper()});
    Value processors = warp::MultiprocessorsOp::create(host, host.getI64Type());
    blocks = isRagged   ? host.mul(processors, resident ? 1 : kPlainBlocks)
             : resident ? host.min(outer.points, processors)
                        : outer.points;
    block.getBlocksMutable().assign(blocks);
    blocks = host.max(blocks, 1);
    if (resident && (isRagged || hasUnknownCost(top)))
      createCounter(scheduleOf(block).split ? guessPoints(outer, next) : Value());

    b.setInsertionPointAfter(top);
    auto index = warp::BlockIndexOp::create(b, b.getI32Type());
    index->setAttr(kRangeAttr, b.getDenseI64ArrayAttr({0, kMostGridPoints}));
    Value first = b.cast(index, b.getI64Type());
    if (isRagged)
      walkRagged(outer, next, first);
    else if (counter)
      takeWhileBelow(outer, first, b.i64(0));
    else
      takeInTurn(outer, first);
  }

private:
  /// A guess at the most points of `outer` and the grids from `next` on; or null.
  Value guessPoints(Nest &outer, GridOp next) {
    Value points = outer.points;
    for (GridOp grid = next; grid; grid = soleInnerGrid(grid)) {
      Value end = guessOnHost(grid.getUpper(), block, storedLengthOf(grid));
      if (!end)
        return {};
      Value count = host.ceilDiv(host.min(end, kMostGridPoints), grid.getStep());
      points = host.min(host.mul(points, count), kMostGridPoints);
    }
    return points;
  }

  /// A counter of this launch's own, which a launch of one thread block clears. A call does without
  /// both if it has no more `points` than blocks.
  void createCounter(Value points) {
    isCrowded = points ? host.lt(blocks, points) : Value();
    auto type =
        tile::TensorType::get(b.getContext(), 0, b.getI64Type(), tile::TensorType::kNoUnitDim,
                              /*aligned=*/false, /*narrow=*/true);
    counter = AllocOp::create(host, type, ValueRange());
    tile::Builder clear(block.getLoc(), host);
    Value count = isCrowded ? clear.select(isCrowded, 1, clear.i64(0)) : clear.i64(1);
    clear.createBlock(&warp::BlockOp::create(clear, count).getRegion());
    warp::FollowOp::create(clear);
    StoreOp::create(clear, clear.i64(0), counter, ValueRange());
  }

  void emitItem(Nest &nest, WorkPoint point) {
    const OpBuilder::InsertionGuard guard(b);
    warp::ItemOp item;
    nest.inlineAt(b, point, [&] {
      item = warp::ItemOp::create(b);
      b.createBlock(&item.getRegion());
    });
    // What the planner cannot compute, each point computes for itself.
    sinkInto(item, [&](Operation *op) {
      return block->isProperAncestor(op) && isRepeatable(op, block) &&
             llvm::any_of(sliceOf(llvm::to_vector_of<Value>(op->getResults()),
                                  [&](Operation *source) { return isRepeatable(source, block); }),
                          makesTile);
    });
  }

  void takeInTurn(Nest &nest, Value first) {
    const bool paired = resident && !nest.slope().empty();
    Value end = paired ? b.min(b.mul(b.ceilDiv(nest.points, blocks), blocks), 2 * kMostGridPoints)
                       : nest.points;
    auto loop = scf::ForOp::create(b, first, end, blocks);
    b.setInsertionPointToStart(loop.getBody());
    if (!paired)
      return emitItem(nest, nest.inOrder(b, loop.getInductionVar()));
    Value exists;
    const WorkPoint point =
        inPairs(b, loop.getInductionVar(), nest.rows, nest.tiles(), blocks, exists);
    b.setInsertionPointToStart(scf::IfOp::create(b, exists, /*withElseRegion=*/false).thenBlock());
    emitItem(nest, point);
  }

  /// Takes points of `nest`, whose numbers start at `base`. Gives the first number past them.
  Value takeWhileBelow(Nest &nest, Value number, Value base) {
    const OpBuilder::InsertionGuard guard(b);
    Type type = number.getType();
    auto loop = scf::WhileOp::create(b, type, number);
    number = b.createBlock(&loop.getBefore(), {}, type, b.getLoc())->getArgument(0);
    scf::ConditionOp::create(b, b.lt(b.sub(number, base), nest.points), number);
    number = b.createBlock(&loop.getAfter(), {}, type, b.getLoc())->getArgument(0);
    emitItem(nest, nest.inOrder(b, b.min(b.max(b.sub(number, base), 0), kMostGridPoints)));
    scf::YieldOp::create(b, b.add(claim(number), blocks));
    return loop.getResult(0);
  }

  /// The counter's next number, or else `own`.
  Value claim(Value own) {
    if (!isCrowded)
      return counter ? warp::ClaimOp::create(b, own.getType(), counter) : own;
    auto branch = scf::IfOp::create(b, own.getType(), isCrowded, /*withElseRegion=*/true);
    OpBuilder then = branch.getThenBodyBuilder(), otherwise = branch.getElseBodyBuilder();
    Value claimed = warp::ClaimOp::create(then, b.getLoc(), own.getType(), counter);
    scf::YieldOp::create(then, b.getLoc(), claimed);
    scf::YieldOp::create(otherwise, b.getLoc(), own);
    return branch.getResult(0);
  }

  /// Every block walks the outer points in order, counting the inner ones, and stops at its own.
  void walkRagged(Nest &outer, GridOp next, Value first) {
    auto loop =
        scf::ForOp::create(b, b.i64(0), outer.points, b.i64(1), ValueRange{first, b.i64(0)});
    b.setInsertionPointToStart(loop.getBody());
    outer.inlineAt(b, inBands(b, loop.getInductionVar(), outer.rows, outer.tiles(), 1));
    Nest inner(next);
    inner.measure(b);
    Value base = loop.getRegionIterArg(1);
    Value number = takeWhileBelow(inner, loop.getRegionIterArg(0), base);
    scf::YieldOp::create(b, ValueRange{number, b.add(base, inner.points)});
  }

  warp::BlockOp block;
  tile::Builder host, b;
  /// Whether each multiprocessor runs one block, from start to end.
  bool resident;
  Value blocks, counter, isCrowded;
};

struct OrderWork : impl::OrderWorkBase<OrderWork> {
  void runOnOperation() override {
    for (GridOp top : topGridsOf(getOperation()))
      Planner(top->getParentOfType<warp::BlockOp>(), top).run(top);
    getOperation().walk<WalkOrder::PreOrder>([](GridOp left) {
      emitRemark(left.getLoc(), "one thread block runs this grid's points in turn: it is not all "
                                "the work of the grid around it, or its bounds need tiles");
      return WalkResult::skip();
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace attile
