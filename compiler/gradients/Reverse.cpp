#include "compiler/gradients/Reverse.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Slices.h"
#include "compiler/gradients/Activity.h"
#include "compiler/gradients/Derivatives.h"
#include "compiler/gradients/Places.h"

#include <llvm/Support/SaveAndRestore.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {

Reverse::Reverse(Draft &draft, ArrayRef<Value> wanted)
    : draft(draft), b(draft.end()), wanted(wanted), active(findActive(wanted)) {
  draft.kernel.walk([&](StoreOp store) { stores[store.getTensor()].push_back(store); });
}

void Reverse::addIncoming(Value tensor, Value gradient) {
  if (active.contains(tensor))
    incoming[tensor].push_back(gradient);
}

LogicalResult Reverse::run() {
  const SmallVector<GridOp> forward = topGridsOf(draft.kernel);
  markOverwrittenLoads(draft.kernel);
  draft.kernel.walk([&](StoreOp store) {
    if (!store.getTensor().getDefiningOp<AllocOp>())
      refuse(store.getLoc(), "it stores to an argument, or to a tensor chosen at run time",
             "store to a new tensor, and return that");
  });
  seedBuffers();
  for (GridOp grid : llvm::reverse(forward))
    reverse(grid.getOperation());
  if (isRefused)
    return failure();
  draft.setResults(llvm::map_to_vector(wanted, [&](Value tensor) { return bufferOf(tensor); }));
  for (GridOp grid : forward)
    grid.erase();
  return success();
}

void Reverse::refuse(Location place, const Twine &reason, const Twine &remedy) {
  if (!std::exchange(isRefused, true))
    emitError(place, "this cannot be differentiated: " + reason).attachNote() << remedy;
}

void Reverse::add(Value value, const Adjoint &gradient) {
  if (active.contains(value))
    adjoints[value].push_back(gradient.fittedTo(b, axesOf(value)));
}

std::optional<Adjoint> Reverse::take(Value value) {
  auto *found = adjoints.find(value);
  if (found == adjoints.end() || found->second.empty())
    return std::nullopt;
  return Adjoint::sumOf(b, std::exchange(found->second, {}));
}

void Reverse::replay(Block &block) {
  for (Operation &op : block.without_terminator()) {
    b.setLoc(op.getLoc());
    if (auto softmax = dyn_cast<OnlineSoftmaxOp>(op)) {
      Weights &weights = softmaxes[softmax].weights;
      weights = recomputeWeights(b, softmax, [&](Value value) { return primal(value); });
      copies.map(softmax.getWeights(), weights.value);
    } else if (!isa<GridOp>(op)) {
      Operation *copy = cloneAgain(b, &op, copies);
      op.walk([&](StoreOp store) {
        if (store->hasAttr(kSavesAttr))
          reload(store);
      });
      eraseEffects(copy);
    }
  }
}

/// Nothing but `save` and the cast before it has used the saved value yet.
void Reverse::reload(StoreOp save) {
  auto rounding = save.getValue().getDefiningOp<CastOp>();
  Value saved = rounding ? rounding.getInput() : save.getValue();
  auto copy = cast<StoreOp>(copies.lookup(save.getOperation()));
  tile::Builder at(copy);
  Value loaded = at.cast(loadPrivate(at, copy.getTensor(), copy.getSubscripts()), elementOf(saved));
  primal(saved).replaceUsesWithIf(loaded, [&](OpOperand &use) {
    return copy->isBeforeInBlock(copy->getBlock()->findAncestorOpInBlock(*use.getOwner()));
  });
  copies.map(saved, loaded);
}

void Reverse::sweep(Operation *end) {
  for (Operation *op = end->getPrevNode(); op && !isRefused; op = op->getPrevNode())
    reverse(op);
}

Reverse::Adjoints Reverse::reverseBody(Block &body, Block &target,
                                       ArrayRef<std::optional<Adjoint>> seeds) {
  Adjoints outer = std::exchange(adjoints, {});
  b.setInsertionPointToStart(&target);
  replay(body);
  for (auto [yielded, seed] : llvm::zip_equal(body.getTerminator()->getOperands(), seeds))
    if (seed)
      add(yielded, *seed);
  sweep(body.getTerminator());
  adjoints.remove_if(
      [&](auto &entry) { return entry.second.empty() || entry.first.getParentBlock() == &body; });
  return std::exchange(adjoints, std::move(outer));
}

bool Reverse::matters(Operation *op) const {
  auto hasAdjoint = [&](Value result) {
    const auto *found = adjoints.find(result);
    return found != adjoints.end() && !found->second.empty();
  };
  return llvm::any_of(op->getResults(), hasAdjoint) ||
         (!skipsStores && anyInside(op, [&](Operation *inner) {
           auto store = dyn_cast<StoreOp>(inner);
           return store && hasGradient(store.getTensor()) &&
                  (active.contains(store.getValue()) || overwrittenBy(store));
         }));
}

void Reverse::reverse(Operation *op) {
  b.setLoc(op->getLoc());
  if (auto softmax = dyn_cast<OnlineSoftmaxOp>(op))
    return reverse(softmax);
  if (!matters(op))
    return;
  TypeSwitch<Operation *>(op)
      .Case<GridOp, LoadOp, StoreOp, scf::IfOp, LoopLikeOpInterface>(
          [&](auto typed) { reverse(typed); })
      .Default([&](Operation *) {
        const Adjoint gradient = *take(op->getResult(0));
        if (extremes.contains(op))
          return reverseUpdate(cast<MapOp>(op), gradient);
        for (OpOperand &operand : op->getOpOperands())
          if (active.contains(operand.get()))
            add(operand.get(),
                pullBack(b, operand, gradient, [&](Value value) { return primal(value); }));
      });
}

/// Nothing can be summed across the points of a grid, so each point takes the gradients of values
/// from outside all the way back to their loads.
void Reverse::reverse(GridOp grid) {
  const OpBuilder::InsertionGuard guard(b);
  auto mirror =
      GridOp::create(b, primal(grid.getLower()), primal(grid.getUpper()), grid.getAxisAttr());
  copies.map(grid.getIndex(), mirror.getIndex());
  const llvm::SaveAndRestore outer(adjoints, reverseBody(*grid.getBody(), *mirror.getBody(), {}));
  const llvm::SaveAndRestore onlyValues(skipsStores, true);
  for (Operation *op = grid; op->getParentOp() != draft.kernel; op = op->getParentOp())
    for (Operation *before = op->getPrevNode(); before; before = before->getPrevNode())
      if (!isa<OnlineSoftmaxOp>(before))
        reverse(before);
}

} // namespace attile::gradients
