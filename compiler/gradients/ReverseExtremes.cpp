// The gradient of a running maximum or minimum goes, in equal shares, to the terms that attain it.
#include "compiler/analysis/Aliasing.h"
#include "compiler/gradients/Reverse.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {

/// The elements among which `update` picks, seen through the reductions of its own kind.
static Value candidatesOf(MapOp update, unsigned position) {
  Value term = update.getOperand(1 - position);
  for (;;) {
    auto reduce = term.getDefiningOp<ReduceOp>();
    if (!reduce || reduce.getFunction() != update.getFunction() ||
        findAxis(update.getType(), reduce.getAxisAttr()))
      return term;
    term = reduce.getInput();
  }
}

Adjoint Reverse::shareAmongTies(LoopLikeOpInterface loop, unsigned position,
                                const LoopVariable &variable, const Adjoint &gradient) {
  // Equality needs the very same rounding, so the result is not taken from another grid.
  topGridOf(b.getBlock()->getParentOp())->setAttr(kSettledAttr, b.getUnitAttr());
  IRMapping mapping = copies;
  Operation *again = cloneAgain(b, loop, mapping);
  eraseEffects(again);
  const Value result = again->getResult(position), init = loop.getInits()[position];

  Value initAttains = b.eq(primal(init), result);
  Value first = b.cast(initAttains, b.getF32Type());
  mapping = copies;
  auto counting = cast<LoopLikeOpInterface>(cloneAgain(b, loop, mapping));
  eraseEffects(counting);
  counting.getInitsMutable()[position].set(first);
  for (OpOperand *use : variable.updates) {
    const unsigned side = use->getOperandNumber();
    extremes[use->getOwner()] = {result, side};
    auto update = cast<MapOp>(mapping.lookup(use->getOwner()));
    tile::Builder at(update);
    Value attains = at.cast(at.eq(candidatesOf(update, side), result), at.getF32Type());
    update.replaceAllUsesWith(
        at.add(update.getOperand(side), Adjoint(attains).fittedTo(at, axesOf(result)).get(at)));
  }
  const Adjoint share =
      gradient.times(b, b.map(Function::Div, {1.F, counting->getResult(position)}));
  add(init, share.onlyWhere({initAttains}));
  return share;
}

void Reverse::reverseUpdate(MapOp update, const Adjoint &share) {
  const auto [result, position] = extremes.at(update);
  add(update.getOperand(position), share);
  Value candidates = candidatesOf(update, position);
  Value attains = b.eq(primal(candidates), result);
  add(candidates, share.fittedTo(b, axesOf(attains)).onlyWhere({attains}));
}

} // namespace attile::gradients
