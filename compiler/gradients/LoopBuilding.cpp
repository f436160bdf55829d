#include "compiler/gradients/LoopBuilding.h"

#include <mlir/IR/IRMapping.h>
#include <mlir/IR/Iterators.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {

Operation *createLoop(tile::Builder &b, Binder like, const IRMapping &copies) {
  Value lower = copies.lookupOrDefault(like.lower()), upper = copies.lookupOrDefault(like.upper());
  if (!like.axis()) {
    auto range = dyn_cast<scf::ForOp>(like.op);
    Value step = range ? copies.lookupOrDefault(range.getStep()) : b.i64(1);
    return scf::ForOp::create(b, lower, upper, step);
  }
  auto loop = ForOp::create(b, lower, upper, like.axis(), ValueRange());
  auto inside = OpBuilder::atBlockEnd(loop.getBody());
  YieldOp::create(inside, b.getLoc());
  return loop;
}

Operation *addSum(Operation *loop, Value term) {
  IRRewriter rewriter(loop);
  Value zero = tile::Builder(loop).constant(0.F, term.getType());
  if (auto tiles = dyn_cast<ForOp>(loop))
    loop = tiles.carryAlso(rewriter, zero);
  else
    loop = *cast<LoopLikeOpInterface>(loop).replaceWithAdditionalIterOperands(
        rewriter, zero, /*replaceInitOperandUsesInLoop=*/false);
  Block &body = Binder{loop}.body();
  OpOperand &yielded = body.getTerminator()->getOpOperands().back();
  // An inner sum goes on from the outer one, so that the two need only one set of registers.
  if (auto inner = term.getDefiningOp<LoopLikeOpInterface>();
      inner && inner->getBlock() == &body && term.use_empty()) {
    OpOperand *init = inner.getTiedLoopInit(inner.getTiedLoopRegionIterArg(cast<OpResult>(term)));
    if (floatOf(init->get()) == 0.F) {
      init->set(body.getArguments().back());
      yielded.set(term);
      return loop;
    }
  }
  tile::Builder b(body.getTerminator());
  b.setLoc(term.getLoc());
  if (term.getParentBlock() == &body && term.getDefiningOp())
    b.setInsertionPointAfterValue(term);
  yielded.set(b.add(body.getArguments().back(), term));
  return loop;
}

static void renameAxis(Operation *binder, AxisAttr from, AxisAttr to) {
  auto retype = [&](Value value) {
    if (!findAxis(value.getType(), from.getName()))
      return;
    Axes axes(axesOf(value));
    llvm::replace(axes, from, to);
    value.setType(typeOver(axes, elementOf(value)));
  };
  binder->walk([&](Operation *op) {
    llvm::for_each(op->getResults(), retype);
    for (Region &region : op->getRegions())
      if (!region.empty())
        llvm::for_each(region.getArguments(), retype);
    if (op->getAttr("axis") == from.getName())
      op->setAttr("axis", to.getName());
  });
  binder->setAttr("axis", to);
}

void makeAxesUnique(GridOp top) {
  DenseSet<StringAttr> taken;
  // The last keeps its name: that is the mirror image, and the others only compute values again.
  top->walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) {
    const AxisAttr axis = Binder{op}.axis();
    if (!axis)
      return;
    StringAttr name = axis.getName();
    while (!taken.insert(name).second)
      name = StringAttr::get(op->getContext(), name.getValue() + ".again");
    if (name != axis.getName())
      renameAxis(op, axis, AxisAttr::get(name, axis.getSize()));
  });
}

} // namespace attile::gradients
