#include "compiler/analysis/Slices.h"
#include "compiler/gradients/LoopBuilding.h"
#include "compiler/gradients/Steps.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {
namespace {

/// What can as well be done once to a sum as to each of its terms.
struct Deferred {
  SmallVector<Value> factors;
  StringAttr summedAxis;
};

/// Takes from `term` its last scalar factors, and a sum across rows, which would cost each step a
/// trip through shared memory.
Value peel(Value term, LoopLikeOpInterface loop, Deferred &deferred) {
  for (auto product = term.getDefiningOp<MapOp>();
       product && product.getFunction() == Function::Mul && axesOf(product.getOperand(1)).empty() &&
       loop.isDefinedOutsideOfLoop(product.getOperand(1));
       product = term.getDefiningOp<MapOp>()) {
    deferred.factors.push_back(product.getOperand(1));
    term = product.getOperand(0);
  }
  auto sumOf = [](Value value) {
    auto reduce = value.getDefiningOp<ReduceOp>();
    return reduce && reduce.getFunction() == Function::Add ? reduce : nullptr;
  };
  const AxisAttr own = Binder{loop}.axis();
  ReduceOp outer = sumOf(term), inner = outer ? sumOf(outer.getInput()) : nullptr;
  if (!own || !inner || !axesOf(term).empty() ||
      !findAxis(inner.getInput().getType(), own.getName()))
    return term;
  deferred.summedAxis = (outer.getAxisAttr() == own.getName() ? inner : outer).getAxisAttr();
  return tile::Builder(outer).reduce(Function::Add, inner.getInput(), own.getName());
}

bool isInvariant(StoreOp add, LoopLikeOpInterface loop) {
  return add.getAdd() &&
         llvm::all_of(add.getSubscripts(),
                      [&](Value subscript) { return loop.isDefinedOutsideOfLoop(subscript); }) &&
         !anyInside(loop, [&](Operation *op) {
           auto store = dyn_cast<StoreOp>(op);
           return llvm::is_contained(op->getOperands(), add.getTensor()) &&
                  !(store && store.getAdd());
         });
}

void accumulate(Operation *loop) {
  for (StoreOp add : llvm::to_vector(Binder{loop}.body().getOps<StoreOp>())) {
    if (!isInvariant(add, cast<LoopLikeOpInterface>(loop)))
      continue;
    Deferred deferred;
    Value term = peel(add.getValue(), cast<LoopLikeOpInterface>(loop), deferred);
    add->moveAfter(loop);
    tile::Builder b(add);
    // Leaves `term` without users, which lets `addSum` join an inner sum.
    Value old = add.getValue();
    add.getValueMutable().assign(b.f32(0));
    for (size_t factor = 0; factor < deferred.factors.size() && old.use_empty(); ++factor)
      std::exchange(old, old.getDefiningOp()->getOperand(0)).getDefiningOp()->erase();
    loop = addSum(loop, term);
    Value total = loop->getResults().back();
    if (deferred.summedAxis)
      total = b.reduce(Function::Add, total, deferred.summedAxis);
    for (Value factor : deferred.factors)
      total = b.mul(total, factor);
    add.getValueMutable().assign(total);
  }
}

} // namespace

void accumulate(Draft &draft) {
  SmallVector<Operation *> innermostFirst;
  draft.kernel.walk([&](Operation *op) {
    if (isa<ForOp, scf::ForOp>(op))
      innermostFirst.push_back(op);
  });
  for (Operation *loop : innermostFirst)
    accumulate(loop);
  draft.cleanUp();
}

} // namespace attile::gradients
