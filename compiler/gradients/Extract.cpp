#include "compiler/gradients/Extract.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Slices.h"
#include "compiler/gradients/LoopBuilding.h"
#include "compiler/gradients/Places.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {
namespace {

bool isOutsideLoops(Operation *op) {
  return llvm::all_of(bindersAround(op), std::mem_fn(&Binder::isGrid));
}

bool holdsLoop(Operation *op) { return contains<ForOp, scf::ForOp>(op); }

/// Whether a loop is better off computing `value` on each step than loading it. An operand of a
/// product should be a load that the copy engine can fetch.
bool isCheap(Value value) {
  Operation *op = value.getDefiningOp();
  if (axesOf(value).empty() || !isa<FloatType>(elementOf(value)))
    return true;
  const bool isOperand = llvm::any_of(value.getUsers(), llvm::IsaPred<MmaOp>);
  if (auto load = dyn_cast<LoadOp>(op))
    return !isOperand || load.getTensor().getType().getAligned();
  auto map = dyn_cast<MapOp>(op);
  return !isOperand && (map ? map.getFunction() == Function::Neg : isa<CastOp, BroadcastOp>(op));
}

/// A load, beside `value`, of the scratch that holds it; null if it has no place.
LoadOp spill(Value value, Draft &draft) {
  tile::Builder b(value.getDefiningOp()->getNextNode());
  b.setLoc(value.getLoc());
  auto isSpill = [](Operation *user) { return user->hasAttr(kSavesAttr); };
  StoreOp store;
  if (auto found = llvm::find_if(value.getUsers(), isSpill); found != value.user_end()) {
    store = cast<StoreOp>(*found);
    b.setInsertionPointAfter(store);
  } else if (const std::optional<Place> place = findPlace(value, b, draft)) {
    store = StoreOp::create(b, value, draft.allocate(place->shape, elementOf(value), b.getLoc()),
                            place->subscripts);
    store->setAttr(kSavesAttr, b.getUnitAttr());
  } else {
    return {};
  }
  return loadPrivate(b, store.getTensor(), store.getSubscripts()).getDefiningOp<LoadOp>();
}

class Copier {
public:
  Copier(ArrayRef<StoreOp> adds, bool entersLoop, Draft &draft, GridOp last)
      : adds(adds), entersLoop(entersLoop), draft(draft), top(topGridOf(adds.front())),
        b(last->getNextNode()) {
    b.setLoc(top.getLoc());
  }

  GridOp run(Block &block, const Nest &nest) {
    for (Region *region = block.getParent(); region->getParentOp() != top;
         region = region->getParentRegion())
      if (isa<scf::IfOp>(region->getParentOp()))
        branches.insert(branches.begin(), region);
    binders = bindersAround(block.getTerminator());

    // Only a grid may load bounds.
    if (nest.grids.empty() || !nest.grids.front().hasHostBounds())
      enter(GridOp::create(b, draft.host().i64(0), draft.host().i64(1)));
    for (const Binder binder : nest.grids) {
      copy({binder.lower(), binder.upper()});
      b.setLoc(binder.op->getLoc());
      if (binder == nest.grouped)
        enterGroups(nest);
      else
        enter(GridOp::create(b, of(binder.lower()), of(binder.upper()), binder.axis()), binder);
    }
    for (const Binder binder : nest.loops) {
      copy(
          llvm::to_vector(binder.op->getOperands().take_front(isa<scf::ForOp>(binder.op) ? 3 : 2)));
      b.setLoc(binder.op->getLoc());
      enter(binder == nest.grouped ? createLoopOverGroup(nest) : createLoop(b, binder, copies),
            binder);
    }
    SetVector<Operation *> roots;
    for (StoreOp add : adds)
      roots.insert(block.findAncestorOpInBlock(*add));
    copyOps(std::move(roots));
    return topGridOf(b.getBlock()->getParentOp());
  }

private:
  Value of(Value value) const { return copies.lookupOrDefault(value); }

  void enterGroups(Nest nest) {
    Value upper = draft.lift(nest.grouped.upper()), size = draft.lift(nest.group.getOperand(1));
    auto grid = GridOp::create(b, draft.host().i64(0), draft.host().ceilDiv(upper, size));
    copies.map(nest.group.getResult(), grid.getIndex());
    enter(grid);
  }

  Operation *createLoopOverGroup(Nest nest) {
    Value size = draft.lift(nest.group.getOperand(1)), first = b.mul(of(nest.group), size);
    Value end = b.min(b.add(first, size), of(nest.grouped.upper()));
    return scf::ForOp::create(b, first, end, b.i64(1));
  }

  /// Goes on inside `op`, which stands for `binder`, and inside the branches that are decided
  /// there.
  void enter(Operation *op, Binder binder = {}) {
    b.setInsertionPointToStart(&Binder{op}.body());
    if (binder.op) {
      copies.map(binder.index(), Binder{op}.index());
      // What a loop carries reaches none of its adds.
      for (Value variable : binder.body().getArguments().drop_front())
        copies.map(variable, b.constant(0.F, variable.getType()));
      llvm::erase(binders, binder);
    }
    while (!branches.empty()) {
      Value condition = branches.front()->getParentOp()->getOperand(0);
      if (llvm::any_of(binders, [&](Binder it) { return dependsOn(condition, it); }))
        return;
      copy(condition);
      Value taken =
          branches.front()->getRegionNumber() == 0 ? of(condition) : b.invert(of(condition));
      b.setInsertionPointToStart(scf::IfOp::create(b, taken, /*withElseRegion=*/false).thenBlock());
      branches.erase(branches.begin());
    }
  }

  void need(Value value, SetVector<Operation *> &ops) {
    Operation *op = value.getDefiningOp();
    if (!op || !top->isProperAncestor(op) || copies.contains(value) || !seen.insert(value).second)
      return;
    const bool isCostly = holdsLoop(op) || (entersLoop && !isCheap(value));
    if (LoadOp load = isCostly && isOutsideLoops(op) ? spill(value, draft) : nullptr) {
      spilled[load] = value;
      op = load;
    }
    ops.insert(op);
  }

  void copy(ArrayRef<Value> values) {
    SetVector<Operation *> ops;
    for (Value value : values)
      need(value, ops);
    copyOps(std::move(ops));
  }

  /// Copies `ops` and all that they need, in program order.
  void copyOps(SetVector<Operation *> ops) {
    for (size_t next = 0; next < ops.size(); ++next)
      for (Value input : inputsOf(ops[next]))
        need(input, ops);
    top->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!ops.contains(op))
        return WalkResult::advance();
      Operation *clone = b.clone(*op, copies);
      if (Value value = spilled.lookup(op))
        copies.map(value, clone->getResult(0));
      eraseEffects(clone, [&](StoreOp store) {
        return llvm::any_of(
            adds, [&](StoreOp add) { return copies.lookupOrNull(add.getOperation()) == store; });
      });
      return WalkResult::skip();
    });
  }

  ArrayRef<StoreOp> adds;
  bool entersLoop;
  Draft &draft;
  GridOp top;
  tile::Builder b;
  IRMapping copies;
  /// What is around the block, and not yet around the builder.
  SmallVector<Binder> binders;
  SmallVector<Region *> branches;
  DenseSet<Value> seen;
  DenseMap<Operation *, Value> spilled;
};

} // namespace

bool canExtract(ArrayRef<StoreOp> adds, Draft &draft) {
  GridOp top = topGridOf(adds.front());
  SetVector<Value> needed;
  for (StoreOp add : adds)
    for (Operation *op = add; op != top; op = op->getParentOp())
      needed.insert_range(op->getOperands());
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *op = needed[next].getDefiningOp();
    if (!op || !top->isProperAncestor(op))
      continue;
    if (!holdsLoop(op) || !isOutsideLoops(op))
      needed.insert_range(inputsOf(op));
    else if (!spill(needed[next], draft))
      return false;
  }
  return true;
}

GridOp extract(ArrayRef<StoreOp> adds, Block &block, const Nest &nest, GridOp last, Draft &draft) {
  const bool entersLoop = !nest.loops.empty() || !isOutsideLoops(block.getTerminator());
  GridOp grid = Copier(adds, entersLoop, draft, last).run(block, nest);
  for (StoreOp add : adds)
    add.erase();
  return grid;
}

void detachPrologue(GridOp top) {
  auto isInside = [&](Operation *op) { return top->isProperAncestor(op); };
  SmallVector<StoreOp> spills;
  top.walk([&](StoreOp store) {
    if (store->hasAttr(kSavesAttr) && llvm::none_of(sliceOf(store.getValue(), isInside), holdsLoop))
      spills.push_back(store);
  });
  if (spills.empty())
    return;
  IRMapping copies;
  eraseEffects(OpBuilder(top).clone(*top, copies), [&](StoreOp store) {
    return llvm::any_of(spills,
                        [&](StoreOp it) { return copies.lookup(it.getOperation()) == store; });
  });
  for (StoreOp store : spills) {
    tile::Builder b(store);
    Value loaded = loadPrivate(b, store.getTensor(), store.getSubscripts());
    store.getValue().replaceUsesWithIf(loaded, [&](OpOperand &use) {
      return store->isBeforeInBlock(store->getBlock()->findAncestorOpInBlock(*use.getOwner()));
    });
    store.erase();
  }
}

} // namespace attile::gradients
