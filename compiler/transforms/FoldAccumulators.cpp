#include "compiler/transforms/Passes.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_FOLDACCUMULATORS
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Whether `sum` is a step of a running sum. Any other term, such as a bias, is better added
/// afterwards: the product would have to wait for it.
bool isRunning(MapOp sum) {
  return llvm::all_of(sum->getUsers(), [](Operation *user) {
    auto next = dyn_cast<MapOp>(user);
    return next ? next.getFunction() == Function::Add && isRunning(next)
                : isa<LoopLikeOpInterface>(user->getParentOp()) &&
                      user->hasTrait<OpTrait::IsTerminator>();
  });
}

/// A running sum starts a chain of products that already add to one another.
bool foldIntoChain(MapOp sum) {
  auto last = sum.getInputs()[1].getDefiningOp<MmaOp>(), first = last;
  while (first && first->hasOneUse() && first.getAcc())
    first = first.getAcc().getDefiningOp<MmaOp>();
  auto variable = dyn_cast<BlockArgument>(sum.getInputs()[0]);
  if (!first || first == last || !first->hasOneUse() || !variable ||
      first->getBlock() != variable.getOwner() || first.getType() != variable.getType() ||
      !isRunning(sum) || elementOf(first.getLhs()).isFloat(8))
    return false;
  first.getAccMutable().assign(variable);
  sum.replaceAllUsesWith(last.getResult());
  sum.erase();
  return true;
}

void fold(MapOp sum) {
  for (const int side : {1, 0}) {
    auto product = sum.getInputs()[side].getDefiningOp<MmaOp>();
    Value other = sum.getInputs()[1 - side];
    if (!product || product.getAcc() || !product->hasOneUse() ||
        product->getBlock() != sum->getBlock() || product.getType() != other.getType() ||
        !(other.getDefiningOp<MmaOp>() || isRunning(sum)))
      continue;
    // The tensor cores keep few bits of a sum of 8-bit products. `bank-sums` looks after a
    // softmax's.
    auto rescale = other.getDefiningOp<MapOp>();
    if (elementOf(product.getLhs()).isFloat(8) && !other.getDefiningOp<MmaOp>() &&
        !(rescale && rescale.getFunction() == Function::Rescale))
      continue;
    product->moveBefore(sum);
    product.getAccMutable().assign(other);
    sum.replaceAllUsesWith(product.getResult());
    sum.erase();
    return;
  }
}

struct FoldAccumulators : impl::FoldAccumulatorsBase<FoldAccumulators> {
  void runOnOperation() override {
    getOperation().walk([](MapOp map) {
      if (map.getFunction() == Function::Add && !foldIntoChain(map))
        fold(map);
    });
  }
};

} // namespace
} // namespace attile
