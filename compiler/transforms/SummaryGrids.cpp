#include "compiler/transforms/SummaryGrids.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Masks.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Schedule.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile {
namespace {

/// A block has one warpgroup for each 2048 elements that it holds at a time.
constexpr int64_t kElementsPerWarpgroup = 2048, kMostWarpgroups = 4;
/// How many tiles a block tests at a time. If fewer would fit, each tile gets a block to itself.
constexpr int64_t kFewestTiles = 16, kMostTiles = 64;

/// A grid on whose index the tests depend.
struct Dimension {
  GridOp grid;
  /// On the host. `count` is at most 1 if the tests turn out to be the same for every index.
  Value lower, upper, count;
};

class Writer {
public:
  Writer(ForOp loop, ArrayRef<Value> tests, const Foresight &foresight, IntegerRanges &ranges)
      : loop(loop), tests(tests), foresight(foresight), ranges(ranges), host(topGridOf(loop)),
        b(topGridOf(loop)), size(loop.getAxis().getSize()) {
    b.setLoc(loop.getLoc());
    host.setLoc(loop.getLoc());
    SmallVector<Value> roots(tests);
    llvm::append_range(roots, loop.getVisiting());
    slice = sliceOf(roots, [&](Operation *op) { return !foresight.isOutside(op->getResult(0)); });
    for (Operation *op : slice)
      inputs.insert_range(op->getOperands());
    inputs.insert_range(roots);
  }

  SummaryTables run() {
    lower = onHost(loop.getLower());
    upper = onHost(loop.getUpper());
    tables.columns = host.tileCount(lower, upper, size);
    findDimensions();
    auto shape = llvm::map_to_vector(dimensions, [](const Dimension &dim) { return dim.count; });
    tables.counts = allocate(shape);
    shape.push_back(tables.columns);
    tables.states = allocate(shape);
    tables.lists = allocate(shape);

    const int64_t elements = elementsPerTile();
    const int64_t fitting = kElementsPerWarpgroup * kMostWarpgroups / elements;
    if (fitting >= kFewestTiles) {
      const auto tiles = std::min<int64_t>(kMostTiles, llvm::bit_floor<uint64_t>(fitting));
      enterRows(tiles * elements);
      listTiles(tiles, [&](Value tile) { return test(b.add(lower, b.mul(tile, size)), tile); });
    } else {
      enterRows(elements);
      testEachTile();
      enterRows(kMostTiles);
      listTiles(kMostTiles, [&](Value tile) { return LoadOp::create(b, tables.states, at(tile)); });
    }

    b.setInsertionPoint(loop);
    for (Dimension &dim : dimensions)
      tables.row.push_back(rowOf(dim, dim.grid.getIndex()));
    return tables;
  }

private:
  void findDimensions() {
    for (auto grid = loop->getParentOfType<GridOp>(); grid;
         grid = grid->getParentOfType<GridOp>()) {
      if (!inputs.contains(grid.getIndex()))
        continue;
      Value from = onHost(grid.getLower()), to = onHost(grid.getUpper());
      if (!grid.getAxis())
        to = host.select(onHost(isBroadcast(grid)), host.min(to, host.add(from, 1)), to);
      dimensions.insert(dimensions.begin(),
                        {grid, from, to, host.tileCount(from, to, grid.getStep())});
    }
  }

  /// Whether the tests see the index of `grid` only through scalars that never change with it, as
  /// `h % m.shape[1]` does not for a size of 1. The host can compute the answer.
  Value isBroadcast(GridOp grid) {
    HoistingBuilder scalars(loop, loop, ranges);
    SetVector<Value> derived;
    derived.insert(grid.getIndex());
    auto isDerived = [&](Value value) { return derived.contains(value); };
    SmallVector<Value> seen;
    for (Operation *op : slice) {
      if (llvm::none_of(op->getOperands(), isDerived))
        continue;
      if (isa<MapOp, CastOp>(op) && isIndex(op->getResult(0).getType()) &&
          llvm::all_of(op->getOperands(),
                       [&](Value it) { return isDerived(it) || foresight.isOnHost(it); }))
        derived.insert(op->getResult(0));
      else
        llvm::copy_if(op->getOperands(), std::back_inserter(seen), isDerived);
    }
    llvm::copy_if(loop.getVisiting(), std::back_inserter(seen), isDerived);
    if (llvm::is_contained(seen, grid.getIndex()))
      return scalars.boolean(false);

    Intervals intervals(scalars);
    intervals.vary(grid.getIndex(),
                   {grid.getLower(), scalars.map(Sub, {grid.getUpper(), scalars.i64(1)})});
    Value same = scalars.boolean(true);
    for (Value value : seen) {
      const auto [lo, hi] = intervals.get(value);
      same = scalars.both(same, scalars.map(Eq, {lo, hi}));
    }
    return same;
  }

  Value allocate(ArrayRef<Value> shape) {
    const int64_t rank = std::ssize(shape);
    const bool isNarrow =
        llvm::all_of(shape, [&](Value extent) { return ranges.get(extent).hi <= kNarrowLimit; });
    auto type = tile::TensorType::get(b.getContext(), rank, b.getI32Type(),
                                      rank ? rank - 1 : tile::TensorType::kNoUnitDim,
                                      /*aligned=*/false, isNarrow);
    return AllocOp::create(host, type, shape);
  }

  /// The size of the largest tile that the tests compute for each of the loop's.
  int64_t elementsPerTile() {
    int64_t most = 1;
    for (Operation *op : slice) {
      int64_t elements = 1;
      for (AxisAttr axis : axesOf(op->getResult(0)))
        elements *= axis.getSize();
      most = std::max(most, elements);
    }
    return most;
  }

  /// Starts a new top-level nest over the rows, and leaves the builder inside it.
  void enterRows(int64_t elements) {
    b.restoreInsertionPoint(host.saveInsertionPoint());
    copies.clear();
    row.clear();
    if (dimensions.empty())
      enterGrid(host.i64(0), host.i64(1), {});
    for (Dimension &dim : dimensions) {
      Value index = enterGrid(dim.lower, dim.upper, dim.grid.getAxisAttr());
      copies.map(dim.grid.getIndex(), index);
      row.push_back(rowOf(dim, index));
    }
    GridSchedule plain;
    plain.warpgroups = static_cast<int64_t>(llvm::bit_floor<uint64_t>(
        std::clamp<int64_t>(elements / kElementsPerWarpgroup, 1, kMostWarpgroups)));
    attachSchedule(topGridOf(b.getBlock()->getParentOp()), plain);
  }

  Value enterGrid(Value from, Value to, AxisAttr axis) {
    auto grid = GridOp::create(b, from, to, axis ? renamed(axis) : axis);
    b.setInsertionPointToStart(grid.getBody());
    return grid.getIndex();
  }

  Value rowOf(Dimension &dim, Value index) {
    return b.min(b.floorDiv(b.sub(index, dim.lower), dim.grid.getStep()), b.sub(dim.count, 1));
  }

  SmallVector<Value> at(Value column) const {
    SmallVector<Value> place = row;
    place.push_back(column);
    return place;
  }

  /// The first number of the tiles to test, and the one past the last.
  std::pair<Value, Value> candidates() {
    if (loop.getVisiting().empty())
      return {b.i64(0), tables.columns};
    return {copy(loop.getVisiting()[0]), copy(loop.getVisiting()[1])};
  }

  /// Stores and gives the states of the tiles that start at `start`: one, or a whole axis of them.
  Value test(Value start, Value tile) {
    copies.map(loop.getIndex(), start);
    Value state = b.i32(0);
    for (auto [bit, holds] : llvm::enumerate(tests))
      state = b.add(state, b.select(copy(holds), b.i32(int64_t{1} << bit), 0));
    StoreOp::create(b, state, tables.states, at(tile));
    return state;
  }

  void testEachTile() {
    Value start = enterGrid(lower, upper, loop.getAxis());
    Value tile = b.floorDiv(b.sub(start, lower), size);
    const auto [first, end] = candidates();
    auto branch = scf::IfOp::create(b, b.both(b.le(first, tile), b.lt(tile, end)),
                                    /*withElseRegion=*/false);
    b.setInsertionPointToStart(branch.thenBlock());
    test(start, tile);
  }

  /// Walks along a row, `tiles` at a time, and appends those that pass to its list.
  void listTiles(int64_t tiles, function_ref<Value(Value)> stateOf) {
    const auto [first, end] = candidates();
    auto axis =
        AxisAttr::get(b.getStringAttr(loop.getAxis().getName().getValue() + ".tile"), tiles);
    auto walk = scf::ForOp::create(b, first, end, b.i64(tiles), b.i32(0));
    StoreOp::create(b, walk.getResult(0), tables.counts, row);

    b.setInsertionPointToStart(walk.getBody());
    Value tile = b.add(walk.getInductionVar(), b.positions(b.i64(0), axis));
    Value passes = b.select(b.lt(tile, end), b.map(And, {stateOf(tile), 1}), 0);
    Value count = walk.getRegionIterArg(0);
    Value rank = CumsumOp::create(b, passes.getType(), passes, axis.getName());
    Value place = b.select(b.eq(passes, 1), b.add(b.sub(count, 1), rank), -1);
    StoreOp::create(b, b.cast(tile, b.getI32Type()), tables.lists, at(place));
    scf::YieldOp::create(b, b.add(count, b.reduce(Add, passes, axis.getName())));
  }

  static AxisAttr renamed(AxisAttr axis) {
    return AxisAttr::get(renamed(axis.getName()), axis.getSize());
  }
  static StringAttr renamed(StringAttr name) {
    return StringAttr::get(name.getContext(), name.getValue() + ".summary");
  }

  Value onHost(Value value) {
    IRMapping none;
    return copy(host, value, none);
  }
  Value copy(Value value) { return copy(b, value, copies); }

  /// Computes `value` again. What was a scalar gains an axis if the loop's index has.
  Value copy(tile::Builder &to, Value value, IRMapping &map) {
    auto isMissing = [&](Operation *op) {
      return !foresight.isOutside(op->getResult(0)) && !map.contains(op->getResult(0));
    };
    for (Operation *op : sliceOf(value, isMissing)) {
      auto operands =
          llvm::map_to_vector(op->getOperands(), [&](Value it) { return map.lookupOrDefault(it); });
      map.map(op->getResult(0), copy(to, op, operands));
    }
    return map.lookupOrDefault(value);
  }

  Value copy(tile::Builder &to, Operation *op, ArrayRef<Value> operands) {
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      // Copies have no broadcasts, and all these reductions ignore repeats.
      StringAttr axis = renamed(reduce.getAxisAttr());
      return findAxis(operands[0].getType(), axis)
                 ? to.reduce(reduce.getFunction(), operands[0], axis)
                 : operands[0];
    }
    auto positions = dyn_cast<PositionsOp>(op);
    if (!positions)
      return rebuild(to, op, operands);
    AxisAttr axis = renamed(positions.getAxis());
    if (axesOf(operands[0]).empty())
      return to.positions(operands[0], axis);
    // Positions that do not exist repeat the last that does.
    Value all = to.add(operands[0], to.positions(to.i64(0), axis));
    return positions.getStart() == loop.getIndex() ? to.min(all, to.sub(upper, 1)) : all;
  }

  ForOp loop;
  ArrayRef<Value> tests;
  const Foresight &foresight;
  IntegerRanges &ranges;
  tile::Builder host, b;
  int64_t size;
  /// The ops behind the tests and the loop's visiting bounds, and every value among them.
  SetVector<Operation *> slice;
  DenseSet<Value> inputs;
  /// The loop's bounds, on the host.
  Value lower, upper;
  SmallVector<Dimension> dimensions;
  SummaryTables tables;
  /// Of the nest that is being written.
  IRMapping copies;
  SmallVector<Value> row;
};

} // namespace

SummaryTables emitSummaryGrids(ForOp loop, ArrayRef<Value> tests, const Foresight &foresight,
                               IntegerRanges &ranges) {
  return Writer(loop, tests, foresight, ranges).run();
}

} // namespace attile
