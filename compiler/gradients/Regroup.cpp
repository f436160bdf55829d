// An atomic add costs least in a grid over its own subscripts, inside loops over the rest: there it
// becomes a sum in registers. For the keys of attention, that swaps the grid with the loop.
#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/HostValues.h"
#include "compiler/analysis/Linearity.h"
#include "compiler/analysis/Masks.h"
#include "compiler/analysis/Slices.h"
#include "compiler/gradients/Extract.h"
#include "compiler/gradients/Places.h"
#include "compiler/gradients/Steps.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {
namespace {

/// The most columns that the sums of one grid can keep in registers.
constexpr int64_t kMostColumns = 256;
/// The same with the scores of a swapped loop, whose tiles have at least `kScoreColumns`.
constexpr int64_t kMostColumnsWithScores = 384, kScoreColumns = 64;

/// A swapped loop saves products, but sums its rows in memory. On an H100 that costs more where a
/// row meets at most so many positions, and the sums outgrow the L2 cache.
constexpr int64_t kShortLoop = 1536, kCachedSums = int64_t{1} << 22;

/// Adds that can share a grid.
struct Group {
  Block *block;
  Nest nest;
  SmallVector<StoreOp> adds;
  int64_t columns = 0;
};

SmallVector<Operation *> productsBehind(Value value, Block *block) {
  auto isInBlock = [&](Operation *op) { return op->getBlock() == block; };
  return llvm::filter_to_vector(sliceOf(value, isInBlock),
                                [](Operation *op) { return contains<MmaOp>(op); });
}

int64_t columnsOf(StoreOp add, const Footprint &footprint) {
  int64_t columns = 1;
  for (AxisAttr axis : axesOf(add.getValue()))
    if (llvm::none_of(footprint.binders, [&](Binder binder) { return binder.axis() == axis; }))
      columns *= axis.getSize();
  return columns;
}

/// The quotient through which alone the subscripts see the index of `binder`, as `h // 4`.
MapOp groupOf(StoreOp add, Binder binder, Draft &draft) {
  auto isInside = [&](Operation *op) { return binder.op->isProperAncestor(op); };
  auto users =
      llvm::filter_to_vector(sliceOf(llvm::to_vector(add.getSubscripts()), isInside),
                             [&](Operation *op) { return inputsOf(op).contains(binder.index()); });
  auto quotient = users.size() == 1 ? dyn_cast<MapOp>(users.front()) : nullptr;
  if (!quotient || quotient.getFunction() != Function::FloorDiv || binder.axis() ||
      !isHostValue(quotient.getOperand(1)) || integerOf(binder.lower()) != 0 ||
      !binder.hasHostBounds() || binder.step() != 1)
    return {};
  return draft.holds(tile::Builder(quotient).lt(0, quotient.getOperand(1))) ? quotient : nullptr;
}

/// Moves the atomic adds in which `total`, a loop's sum of `term`, ends into that loop, where they
/// add each term. All that follows a gradient is linear in it. Fails where it meets another.
bool addEachTerm(OpResult total, Value term) {
  Operation *loop = total.getOwner();
  DenseSet<Value> dependent = {total};
  SmallVector<StoreOp> adds;
  for (Operation *op = loop->getNextNode(); op; op = op->getNextNode()) {
    if (llvm::none_of(inputsOf(op), [&](Value input) { return dependent.contains(input); }))
      continue;
    auto isForeign = [&](OpOperand &operand) {
      return linearityOf(operand) == Linearity::Addend && !dependent.contains(operand.get()) &&
             !isZero(operand.get());
    };
    auto store = dyn_cast<StoreOp>(op);
    if (op->getNumRegions() > 0 || (store && !store.getAdd()) ||
        llvm::any_of(op->getOpOperands(), isForeign))
      return false;
    dependent.insert_range(op->getResults());
    if (store)
      adds.push_back(store);
  }

  tile::Builder b(loop->getRegion(0).front().getTerminator());
  if (term.getParentBlock() == b.getBlock())
    b.setInsertionPointAfterValue(term);
  auto followsLoop = [&](Operation *op) {
    return op->getBlock() == loop->getBlock() && loop->isBeforeInBlock(op);
  };
  IRMapping copies;
  copies.map(total, term);
  for (StoreOp add : adds) {
    for (OpOperand &operand : add->getOpOperands())
      operand.set(cloneSlice(b, operand.get(), copies, followsLoop));
    add->moveBefore(b.getBlock(), b.getInsertionPoint());
  }
  return true;
}

/// Whether `loop` is better off keeping the sums of its rows in registers, for the call at hand.
bool isShortForItsSums(ForOp loop, Draft &draft) {
  SmallVector<Binder> binders = bindersAround(loop);
  if (!Binder{loop}.hasHostBounds() || !llvm::all_of(binders, std::mem_fn(&Binder::hasHostBounds)))
    return false;
  int64_t columns = 0;
  for (Value sum : loop.getResults())
    for (AxisAttr axis : axesOf(sum))
      columns += axis.isSized() ? axis.getSize() : 0;
  tile::Builder b(loop);
  Value sums = b.i64(columns);
  for (const Binder grid : binders)
    sums = b.mul(sums, b.sub(grid.upper(), grid.lower()));
  // A mask is taken to keep half of the positions.
  const bool isMasked =
      anyInside(loop, [&](Operation *op) { return matchMask(op, loop).has_value(); });
  Value length = b.sub(loop.getUpper(), loop.getLower());
  return draft.holds(
      b.both(b.lt(kCachedSums, sums), b.le(length, kShortLoop * (isMasked ? 2 : 1))));
}

class Regrouper {
public:
  Regrouper(GridOp top, Draft &draft, bool deterministic)
      : top(top), last(top), draft(draft), deterministic(deterministic) {}

  void run() {
    // The order of such a grid's accesses matters.
    if (anyInside(top, [&](Operation *op) {
          return isa<LoadOp>(op) && mayWrite(top, op->getOperand(0));
        }))
      return;
    const SmallVector<Group> groups = findGroups();
    for (const Group &group : groups) {
      auto sharesBlock = [&](const Group &other) { return other.block == group.block; };
      // The adds after a swapped loop move to a grid that gets a turn of its own.
      if (!deterministic && llvm::count_if(groups, sharesBlock) == 1 && swapLoop(group))
        return;
      if (canExtract(group.adds, draft))
        move(group.adds, *group.block, group.nest, /*settles=*/true);
    }
    auto sumsProducts = [&](StoreOp add) {
      return llvm::any_of(
          sliceOf(add.getValue(), [&](Operation *op) { return top->isProperAncestor(op); }),
          [](Operation *op) { return isa<ForOp>(op) && contains<MmaOp>(op); });
    };
    if (last != top && llvm::any_of(addsIn(top), sumsProducts))
      detachPrologue(top);
  }

private:
  /// The order that suits `add`, if that is better than the one it has.
  std::optional<Nest> nestFor(StoreOp add, const Footprint &footprint) {
    Nest nest;
    for (const Binder binder : footprint.binders) {
      if (deterministic && !nest.group && !footprint.pins(binder))
        if ((nest.group = groupOf(add, binder, draft)))
          nest.grouped = binder;
      // Without a need for order, only tiles are worth a loop.
      const bool isOwn = footprint.variesWith(binder) || binder == footprint.sequences;
      const bool isParallel =
          isOwn ? binder.step() == 1 : binder.isGrid() && !binder.axis() && !deterministic;
      if (isParallel)
        nest.grids.push_back(binder);
      if (!isParallel || binder == nest.grouped)
        nest.loops.push_back(binder);
    }
    for (const Binder grid : nest.grids)
      if (llvm::any_of(nest.loops, [&](Binder loop) { return grid.boundsDependOn(loop); }))
        return std::nullopt;

    auto ownsTiles = [&](Binder grid) {
      return grid.axis() && (!deterministic || footprint.pins(grid));
    };
    if (deterministic) {
      auto isFixed = [&](Binder grid) { return footprint.pins(grid) || grid == nest.grouped; };
      return !isOrderly(add) && footprint.pinsWholeAxes() && llvm::all_of(nest.grids, isFixed) &&
                     (llvm::any_of(nest.grids, ownsTiles) || columnsOf(add, footprint) > 1)
                 ? std::optional(nest)
                 : std::nullopt;
    }
    const bool swaps =
        llvm::any_of(nest.grids, [&](Binder it) { return !it.isGrid() && ownsTiles(it); }) &&
        llvm::any_of(nest.loops, std::mem_fn(&Binder::isGrid));
    return swaps && !productsBehind(add.getValue(), add->getBlock()).empty() ? std::optional(nest)
                                                                             : std::nullopt;
  }

  SmallVector<Group> findGroups() {
    SmallVector<Group> groups;
    for (StoreOp add : addsIn(top)) {
      const Footprint footprint(add);
      const std::optional<Nest> nest = nestFor(add, footprint);
      if (!nest)
        continue;
      const int64_t columns = columnsOf(add, footprint);
      // A few more columns for a vector do not split a group.
      const int64_t counted = columns > 1 ? columns : 0;
      auto *group = llvm::find_if(groups, [&](const Group &it) {
        return it.block == add->getBlock() && it.nest == *nest &&
               it.columns + counted <= kMostColumns &&
               (!deterministic || llvm::none_of(it.adds, [&](StoreOp other) {
                 return other.getTensor() == add.getTensor();
               }));
      });
      if (group == groups.end())
        group = &groups.emplace_back(Group{add->getBlock(), *nest});
      group->adds.push_back(add);
      group->columns += counted;
    }
    return groups;
  }

  void move(ArrayRef<StoreOp> adds, Block &block, const Nest &nest, bool settles) {
    last = extract(adds, block, nest, last, draft);
    if (settles)
      last->setAttr(kSettledAttr, UnitAttr::get(top.getContext()));
  }

  /// Moves the whole loop around a group, so that no product is computed twice. What the loop
  /// summed for each row is then added to scratch, which a third grid reads.
  bool swapLoop(const Group &group) {
    auto loop = dyn_cast<ForOp>(group.block->getParentOp());
    if (!loop || group.columns > kMostColumns)
      return false;
    const auto scores = llvm::count_if(loop.getOps<MmaOp>(), [&](MmaOp product) {
      return productsBehind(product, group.block).size() == 1;
    });
    if (group.columns + scores * kScoreColumns > kMostColumnsWithScores)
      return false;
    Nest rowMajor = {bindersAround(loop)};
    auto isChained = [&](StoreOp add) {
      return productsBehind(add.getValue(), group.block).size() > 1;
    };
    if (!llvm::all_of(rowMajor.grids, std::mem_fn(&Binder::isGrid)) ||
        (loop.getNumResults() > 0 && !isa<GridOp>(loop->getParentOp())) ||
        llvm::none_of(group.adds, isChained) || isShortForItsSums(loop, draft))
      return false;

    tile::Builder before(loop);
    SmallVector<std::tuple<OpResult, Value, Place>> sums;
    for (auto [result, variable, next] :
         llvm::zip_equal(loop.getResults(), loop.getRegionIterArgs(), loop.getYieldedValues())) {
      auto update = next.getDefiningOp<MapOp>();
      if (!update || update.getOperand(0) != variable)
        return false;
      if (const std::optional<Place> place = findPlace(result, before, draft))
        sums.emplace_back(result, update.getOperand(1), *place);
      else if (!addEachTerm(result, update.getOperand(1)))
        return false;
    }
    SmallVector<StoreOp> added;
    for (auto &[result, term, place] : sums) {
      tile::Builder b(loop.getYieldedValues()[result.getResultNumber()].getDefiningOp());
      Value scratch = draft.allocate(place.shape, b.getF32Type(), loop.getLoc());
      added.push_back(StoreOp::create(b, term, scratch, place.subscripts, /*add=*/true));
    }
    const SmallVector<StoreOp> adds = addsIn(loop);
    if (!canExtract(adds, draft)) {
      llvm::for_each(added, [](StoreOp add) { add.erase(); });
      return false;
    }

    tile::Builder after(loop->getNextNode());
    for (auto [sum, add] : llvm::zip_equal(sums, added)) {
      OpResult result = std::get<OpResult>(sum);
      StoreOp::create(before, before.constant(0.F, result.getType()), add.getTensor(),
                      add.getSubscripts());
      result.replaceAllUsesWith(loadPrivate(after, add.getTensor(), add.getSubscripts()));
    }
    move(adds, *group.block, group.nest, /*settles=*/true);
    SmallVector<StoreOp> later;
    for (Operation *op = loop->getNextNode(); op && !added.empty(); op = op->getNextNode())
      llvm::append_range(later, addsIn(op));
    if (!later.empty())
      move(later, *loop->getBlock(), rowMajor, /*settles=*/false);
    top->removeAttr(kSettledAttr);
    return true;
  }

  GridOp top, last;
  Draft &draft;
  bool deterministic;
};

} // namespace

void regroup(Draft &draft, bool deterministic) {
  for (;;) {
    const SmallVector<GridOp> grids = topGridsOf(draft.kernel);
    const auto *next =
        llvm::find_if(grids, [](GridOp grid) { return !grid->hasAttr(kSettledAttr); });
    if (next == grids.end())
      return;
    (*next)->setAttr(kSettledAttr, UnitAttr::get(draft.kernel.getContext()));
    Regrouper(*next, draft, deterministic).run();
    draft.cleanUp();
  }
}

} // namespace attile::gradients
