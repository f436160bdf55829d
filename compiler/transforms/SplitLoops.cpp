#include "compiler/transforms/SplitLoops.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Dependence.h"
#include "compiler/analysis/Linearity.h"
#include "compiler/analysis/Nests.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Retype.h"
#include "compiler/schedule/Schedule.h"
#include "compiler/transforms/DeadOps.h"
#include "compiler/transforms/PartCount.h"
#include "compiler/transforms/Partials.h"
#include "compiler/transforms/Passes.h"

#include <mlir/IR/IRMapping.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_SPLITLOOPS
#include "compiler/transforms/Passes.h.inc"

namespace {

/// The elements of scratch memory that the parts of one grid may have.
constexpr int64_t kScratchElements = int64_t{1} << 24;
/// Of a ragged batch, the sequences with more rows than this are never split.
constexpr int64_t kMostRaggedRows = 128;
/// What one block of a merge reads before it waits: so many elements of each of so many parts.
constexpr int64_t kMergedElements = 512, kMergedParts = 16;

/// The ops of a body that need the results of its loops, or that follow the last of them.
SmallVector<Operation *> endingOf(ArrayRef<ForOp> loops) {
  SmallVector<Value> results;
  for (ForOp loop : loops)
    llvm::append_range(results, loop.getResults());
  const SetVector<Value> late = dependentsOf(results, loops.front()->getParentOp());
  SmallVector<Operation *> ending;
  for (Operation &op : loops.front()->getBlock()->without_terminator())
    if (loops.back()->isBeforeInBlock(&op) ||
        llvm::any_of(inputsOf(&op), [&](Value input) { return late.contains(input); }))
      ending.push_back(&op);
  return ending;
}

class Splitter {
public:
  Splitter(GridOp top, ArrayRef<ForOp> loops)
      : top(top), nest(nestOf(top)), host(top), ending(endingOf(loops)),
        places(top->getAttrOfType<IntegerAttr>(kSplitAttr).getInt()) {
    top->removeAttr(kSplitAttr);
    for (Operation *op : ending)
      op->moveBefore(op->getBlock()->getTerminator());
    for (ForOp loop : loops) {
      tile::Builder b(loop);
      if (loop.getVisiting().empty())
        loop.getVisitingMutable().assign(
            {b.i64(0), b.tileCount(loop.getLower(), loop.getUpper(), loop.getAxis().getSize())});
      llvm::append_range(bounds, loop.getVisiting());
      partials.emplace_back(loop);
    }
    for (GridOp grid : nest)
      if (grid.getAxis())
        own.push_back(grid.getAxisAttr().getName());
  }

  void run() {
    findOuterGrids();
    measureSlots();
    countParts();
    // No scratch memory is needed, nor a merge, where the host knows that there is one part.
    Value splits = host.lt(1, most);
    const auto sizes =
        llvm::map_to_vector(slotSizes, [&](Value it) { return host.select(splits, it, 1); });
    for (Partials &loop : partials)
      loop.allocate(host, most, sizes, own);
    writeMerge(splits);
    writeParts();
  }

private:
  /// The count of parts is the same within each point of the outer grids: those whose indices
  /// bound the other grids, or pick the loaded values that bound the loops.
  void findOuterGrids() {
    SmallVector<Value> subscripts;
    for (GridOp grid : nest)
      llvm::append_range(subscripts, grid->getOperands());
    auto isInside = [&](Operation *op) { return top->isProperAncestor(op); };
    for (Operation *op : sliceOf(bounds, isInside))
      if (!isa<arith::ConstantOp, DimOp, MapOp, CastOp>(op))
        llvm::append_range(subscripts, inputsOf(op));
    DenseSet<Value> used(subscripts.begin(), subscripts.end());
    for (Operation *op : sliceOf(subscripts, isInside))
      used.insert_range(inputsOf(op));
    for (auto [depth, grid] : llvm::enumerate(nest))
      if (!grid.getAxis() && used.contains(grid.getIndex()))
        outer = depth + 1;
  }

  Value guessOr(int64_t otherwise, Value value, Value loaded = {}) {
    Value guess = guessOnHost(value, top, loaded);
    return guess ? guess : host.i64(otherwise);
  }

  Value clamped(Value size) { return host.min(host.max(size, 1), kScratchElements + 1); }

  void measureSlots() {
    Value sequences = host.i64(1), slots = sequences;
    points = sequences;
    for (auto [depth, grid] : llvm::enumerate(nest)) {
      Value size;
      if (hasHostBounds(grid)) {
        size = host.sub(copyToHost(grid.getUpper(), top), copyToHost(grid.getLower(), top));
      } else {
        // Room for sequences of up to twice the mean length.
        Value all = clamped(guessOr(kScratchElements, grid.getUpper(), storedLengthOf(grid)));
        size = host.min(host.min(all, host.mul(host.ceilDiv(all, sequences), 2)), kMostRaggedRows);
      }
      size = slotSizes.emplace_back(clamped(size));
      slots = clamped(host.mul(slots, size));
      points = clamped(host.mul(points, host.ceilDiv(size, grid.getStep())));
      if (depth < outer)
        sequences = points;
    }
    eachSequence = host.max(host.floorDiv(points, sequences), 1);
    int64_t elements = 1;
    for (const Partials &loop : partials)
      elements += loop.elementsPerSlot(own);
    room = host.max(host.min(host.floorDiv(kScratchElements / elements, slots), kMostParts), 1);
  }

  /// `value` at the first point of each grid that is tiled or is not an outer one.
  Value atFirstPoint(tile::Builder &b, Value value, IRMapping &copies) {
    auto isMissing = [&](Operation *op) {
      return top->isProperAncestor(op) && !copies.contains(op);
    };
    auto copy = [&](Value root) {
      for (Operation *op : sliceOf(root, isMissing))
        b.clone(*op, copies);
      return copies.lookupOrDefault(root);
    };
    for (auto [depth, grid] : llvm::enumerate(nest))
      if ((depth >= outer || grid.getAxis()) && !copies.contains(grid.getIndex()))
        copies.map(grid.getIndex(), copy(grid.getLower()));
    return copy(value);
  }

  /// Where the grid over the parts will start.
  Operation *firstInner() {
    return outer < nest.size() ? nest[outer] : &nest.back().getBody()->front();
  }

  void countParts() {
    // Device code needs a grid around it.
    const auto isKnown = [&](Operation *op) {
      return isa<arith::ConstantOp, DimOp, MapOp, CastOp>(op);
    };
    const bool isEven = outer == 0 && llvm::all_of(nest, hasHostBounds) &&
                        llvm::all_of(sliceOf(bounds, [](Operation *) { return true; }), isKnown);
    if (outer == 0 && !isEven) {
      Value zero = host.i64(0), one = host.i64(1);
      GridOp once = wrapInGrid(top, top->getNextNode(), zero, one);
      attachSchedule(once, scheduleOf(top));
      nest.insert(nest.begin(), top = once);
      host.setInsertionPoint(top);
      slotSizes.insert(slotSizes.begin(), host.i64(1));
      outer = 1;
    }

    inner = firstInner();
    tile::Builder b(inner);
    IRMapping copies;
    Value tiles = b.i64(0), mostTiles = host.i64(0);
    int64_t size = 1;
    for (const Partials &partial : partials) {
      ForOp loop = partial.getLoop();
      size = loop.getAxis().getSize();
      tiles = b.add(tiles, b.sub(atFirstPoint(b, loop.getVisiting()[1], copies),
                                 atFirstPoint(b, loop.getVisiting()[0], copies)));
      Value length = guessOr(kNarrowLimit, loop.getUpper());
      mostTiles = host.add(mostTiles, host.ceilDiv(clamped(length), size));
    }
    tiles = b.min(b.max(tiles, 0), kNarrowLimit);
    if (isEven) {
      most = parts =
          withoutEmptyParts(host, countEvenParts(host, {points, room, places}, tiles), tiles);
      return;
    }
    // A sequence whose parts fill the GPU keeps no other waiting.
    Value useful = host.max(host.min(room, host.floorDiv(places, eachSequence)), 1);
    most = countUnevenParts(host, {points, useful, places}, mostTiles, size);
    parts = withoutEmptyParts(b, countUnevenParts(b, {points, most, places}, tiles, size), tiles);
    for (auto [grid, slot] : llvm::zip_equal(nest, slotSizes))
      if (!hasHostBounds(grid)) {
        Value rows = b.sub(atFirstPoint(b, grid.getUpper(), copies),
                           atFirstPoint(b, grid.getLower(), copies));
        parts = b.select(b.both(b.lt(0, rows), b.le(rows, slot)), parts, 1);
      }
  }

  static Slot slotOf(tile::Builder &b, GridOp grid) {
    Value first = b.sub(grid.getIndex(), grid.getLower());
    if (!grid.getAxis())
      return {first, first};
    return {first, b.sub(b.positions(grid.getIndex(), grid.getAxisAttr()), grid.getLower())};
  }

  /// How many rows of the loops' results fit in so many elements: a power of 2, from 1 to `most`.
  int64_t rowsIn(int64_t elements, int64_t most) const {
    int64_t row = 1;
    for (const Partials &partial : partials)
      for (Value result : partial.getLoop().getResults()) {
        const Axes axes = withoutAxis(axesOf(result), own.empty() ? StringAttr() : own.front());
        row =
            std::max(row, llvm::product_of(llvm::map_range(axes, std::mem_fn(&AxisAttr::getSize))));
      }
    return std::gcd(most, static_cast<int64_t>(
                              llvm::bit_floor<uint64_t>(std::max<int64_t>(elements / row, 1))));
  }

  /// Makes the points of `copy` the runs of rows that `capacity` has room for, and `work` a loop
  /// over one of those. With bounds that the host knows, no block has to search for its rows.
  void takeFewRows(GridOp copy, Value capacity, scf::IfOp work) {
    StringAttr name = copy.getAxisAttr().getName();
    auto axis = AxisAttr::get(host.getStringAttr(name.getValue() + ".merged"),
                              rowsIn(kMergedElements, copy.getStep()));
    sinkInto(work, makesTile);
    retypeTiles(work, [&](TileType type) {
      Axes axes(type.getAxes());
      llvm::replace(axes, findAxis(type, name), axis);
      return typeOver(axes, type.getElementType());
    });
    work.walk([&](Operation *op) {
      if (combinedAxisOf(op) == name)
        op->setAttr("axis", axis.getName());
    });

    Operation *first = &work.thenBlock()->front();
    tile::Builder b(first);
    Value start = b.add(copy.getLower(), b.mul(copy.getIndex(), axis.getSize()));
    auto loop = ForOp::create(b, start, b.min(b.add(start, axis.getSize()), copy.getUpper()), axis,
                              ValueRange());
    loop.getBody()->getOperations().splice(loop.getBody()->end(), work.thenBlock()->getOperations(),
                                           first->getIterator(), work.thenYield()->getIterator());
    b.setInsertionPointToEnd(loop.getBody());
    YieldOp::create(b, ValueRange());
    replaceAllUsesInRegionWith(copy.getIndex(), loop.getIndex(), loop.getRegion());
    copy->setOperands({host.i64(0), host.ceilDiv(capacity, axis.getSize())});
    copy.removeAxisAttr();
  }

  void writeMerge(Value splits) {
    IRMapping copies;
    OpBuilder after(top->getBlock(), std::next(top->getIterator()));
    auto merge = cast<GridOp>(after.clone(*top, copies));
    attachSchedule(merge, {});
    auto copyOf = [&](Operation *op) { return copies.lookup(op); };
    merge.walk([](GridOp grid) { grid->removeAttr(kWorkAttr); });

    tile::Builder b(copyOf(nest.back().getBody()->getTerminator()));
    Value count = copies.lookupOrDefault(parts);
    auto work = scf::IfOp::create(b, b.lt(1, count), /*withElseRegion=*/false);
    b.setInsertionPointToStart(work.thenBlock());
    SmallVector<Slot> slots;
    for (GridOp grid : nest) {
      Slot &slot = slots.emplace_back(slotOf(b, cast<GridOp>(copyOf(grid))));
      // The parts stored at the start of their tile, which may be larger than the merge's.
      if (grid.getAxis())
        slot.first = b.mul(b.floorDiv(slot.first, grid.getStep()), grid.getStep());
    }
    const int64_t atOnce = rowsIn(kMergedParts * kMergedElements, kMergedParts);
    for (const Partials &partial : partials) {
      Operation *loop = copyOf(partial.getLoop());
      loop->replaceAllUsesWith(partial.merge(b, count, atOnce, slots, loop->getResultTypes()));
      loop->erase();
    }
    for (Operation *op : ending)
      copyOf(op)->moveBefore(work.thenYield());
    merge.walk([&](AssertOp check) {
      if (!work->isAncestor(check))
        check.erase();
    });

    const GridOp *rows = llvm::find_if(nest, [](GridOp grid) { return grid.getAxisAttr(); });
    if (rows != nest.end())
      takeFewRows(cast<GridOp>(copyOf(*rows)), slotSizes[rows - nest.begin()], work);
    merge.getUpperMutable().assign(host.select(splits, merge.getUpper(), merge.getLower()));
  }

  void writeParts() {
    Block *body = nest.back().getBody();
    tile::Builder b(body->getTerminator());
    auto branch = scf::IfOp::create(b, b.eq(parts, 1), /*withElseRegion=*/true);
    for (Operation *op : ending)
      op->moveBefore(branch.thenYield());

    Operation *end = outer < nest.size() ? inner->getNextNode() : body->getTerminator();
    GridOp grid = wrapInGrid(inner, end, host.i64(0), parts);
    if (inner == top) {
      attachSchedule(grid, scheduleOf(top));
      top = grid;
    }
    Value part = grid.getIndex();
    b.setInsertionPointToStart(branch.elseBlock());
    const auto slots = llvm::map_to_vector(nest, [&](GridOp it) { return slotOf(b, it); });
    for (Partials &partial : partials) {
      partial.store(b, part, slots);
      partial.startPart(part);
      ForOp loop = partial.getLoop();
      tile::Builder before(loop);
      Value first = loop.getVisiting()[0], end = loop.getVisiting()[1];
      Value each = before.ceilDiv(before.max(before.sub(end, first), 0), parts);
      auto startOf = [&](Value number) {
        return before.min(before.add(first, before.mul(number, each)), end);
      };
      loop.getVisitingMutable().assign({startOf(part), startOf(before.add(part, 1))});
    }
  }

  GridOp top;
  SmallVector<GridOp> nest;
  tile::Builder host;
  SmallVector<Operation *> ending;
  int64_t places;
  SmallVector<Partials, 1> partials;
  /// The first and the end tile of each loop.
  SmallVector<Value> bounds;
  /// The axes of the grids.
  SmallVector<StringAttr> own;
  /// How many grids of the nest stand outside the one over the parts, and the first op inside it.
  size_t outer = 0;
  Operation *inner = nullptr;
  /// On the host.
  SmallVector<Value> slotSizes;
  Value points, eachSequence, room, most;
  Value parts;
};

struct SplitLoops : impl::SplitLoopsBase<SplitLoops> {
  void runOnOperation() override {
    for (GridOp top : topGridsOf(getOperation()))
      if (top->hasAttr(kSplitAttr)) {
        Splitter(top, llvm::to_vector(nestOf(top).back().getOps<ForOp>())).run();
        eraseDeadOps(getOperation());
      }
  }
};

} // namespace

bool canSplit(GridOp top) {
  const SmallVector<GridOp> nest = nestOf(top);
  // A merge gives an `lse`, but not the units in which a backward pass takes it.
  if (nest.empty() || contains<StatisticsOp>(top))
    return false;
  const GridOp *rows = llvm::find_if(nest, [](GridOp grid) { return grid.getAxisAttr(); });
  GridOp body = nest.back();
  SmallVector<ForOp> loops = llvm::to_vector(body.getOps<ForOp>());
  // With a size of the user's, a grid or a loop may count its tiles.
  if (loops.empty() || (rows != nest.end() && GridOp(*rows).getAxisAttr().isSized()) ||
      llvm::any_of(nest, [&](const GridOp &grid) { return &grid != rows && !hasHostBounds(grid); }))
    return false;
  const SmallVector<Operation *> ending = endingOf(loops);
  // All but the ending runs again in each part, and in the merge.
  for (GridOp grid : nest)
    for (Operation &op : grid.getBody()->without_terminator())
      if (llvm::is_contained(ending, &op) ? contains<ForOp, MmaOp>(&op)
                                          : !isa<GridOp, AssertOp>(op) && !isRepeatable(&op, top))
        return false;
  SmallVector<Value> bounds =
      rows == nest.end() ? ValueRange() : ValueRange((*rows)->getOperands());
  for (ForOp loop : loops) {
    if (loop.getAxis().isSized() || !classifyLoop(loop).isReduction())
      return false;
    // A sum across rows belongs to one tile of them, and the merge has tiles of its own.
    if (rows != nest.end() && llvm::any_of(loop.getResults(), [&](Value result) {
          return !llvm::is_contained(axesOf(result), GridOp(*rows).getAxisAttr());
        }))
      return false;
    bounds.append({loop.getLower(), loop.getUpper()});
  }
  // Parts are counted before any tile exists.
  return llvm::all_of(sliceOf(bounds, [&](Operation *op) { return top->isAncestor(op); }),
                      isScalarOnly);
}

} // namespace attile
