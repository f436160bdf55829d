#include "compiler/gradients/Saves.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Loops.h"
#include "compiler/analysis/Scores.h"
#include "compiler/analysis/Slices.h"
#include "compiler/gradients/Footprint.h"
#include "compiler/gradients/Places.h"
#include "compiler/gradients/Weights.h"
#include "compiler/transforms/CheapenScores.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {
namespace {

/// Whether `value` is computed, in `loop`, from a product whose operands pass `test`.
bool comesFromProduct(Value value, Operation *loop, function_ref<bool(Type)> test) {
  auto isInLoop = [&](Operation *op) { return loop->isProperAncestor(op); };
  return llvm::any_of(sliceOf(value, isInLoop), [&](Operation *op) {
    return isa<MmaOp>(op) && test(elementOf(op->getOperand(0)));
  });
}

void addStatistics(OnlineSoftmaxOp softmax) {
  auto loop = cast<ForOp>(softmax->getParentOp());
  if (softmax.getLse().use_empty()) {
    IRRewriter rewriter(loop);
    loop = loop.carryAlso(rewriter,
                          tile::Builder(loop).constant(-INFINITY, softmax.getLse().getType()));
    loop.getYieldedValuesMutable()->back().set(softmax.getLse());
  }
  Value lse = loop.getResult(softmax.getLse().use_begin()->getOperandNumber());
  tile::Builder b(loop->getNextNode());
  b.setLoc(softmax.getLoc());
  StatisticsOp::create(b, lse.getType(), lse.getType(), lse, scaleToKeep(softmax));
}

/// Whether `result` is a weighted mean of bf16 products, and so no more exact than bf16 anyway.
bool isRoundedMean(OpResult result) {
  auto loop = dyn_cast<ForOp>(result.getOwner());
  if (!loop)
    return false;
  BlockArgument variable = loop.getTiedLoopRegionIterArg(result);
  auto sum = loop.getTiedLoopYieldedValue(variable)->get().getDefiningOp<MapOp>();
  auto isRounded = [](Value term) {
    auto product = term.getDefiningOp<MmaOp>();
    return product && elementOf(product.getLhs()).isBF16();
  };
  return sum && llvm::any_of(sum.getInputs(), isRounded) &&
         llvm::any_of(loop.getOps<OnlineSoftmaxOp>(), [&](OnlineSoftmaxOp softmax) {
           return llvm::is_contained(accumulatorsOf(softmax), variable);
         });
}

/// The store that is all that happens to `result`, if its tensor keeps the value to the end.
StoreOp lastingStoreOf(Value result) {
  Value stored = result;
  if (auto rounding = result.hasOneUse() ? dyn_cast<CastOp>(*result.user_begin()) : nullptr)
    stored = rounding;
  auto store = stored.hasOneUse() ? dyn_cast<StoreOp>(*stored.user_begin()) : nullptr;
  if (!store || store.getAdd() || store.getValue() != stored ||
      store->getBlock() != result.getParentBlock() ||
      !isa<Float32Type, Float16Type, BFloat16Type>(elementOf(stored)) ||
      !elementOf(result).isF32() || !Footprint(store).isOneToOne() ||
      !llvm::equal(unionOfAxes(store.getSubscripts().getTypes()), axesOf(stored)))
    return {};
  auto isHarmless = [&](Operation *user) {
    return user == store || !isa<StoreOp>(user) ||
           topGridOf(user)->isBeforeInBlock(topGridOf(store));
  };
  return llvm::all_of(store.getTensor().getUsers(), isHarmless) ? store : nullptr;
}

void save(OpResult result, tile::Builder &b, Draft &draft) {
  if (result.use_empty() && !isa<StatisticsOp>(result.getOwner()))
    return;
  const std::optional<Place> place = findPlace(result, b, draft);
  if (!place)
    return;
  StoreOp store = lastingStoreOf(result);
  if (!store) {
    Value stored = isRoundedMean(result) ? b.cast(result, b.getBF16Type()) : result;
    store = StoreOp::create(b, stored, draft.allocate(place->shape, elementOf(stored), b.getLoc()),
                            place->subscripts);
  }
  store->setAttr(kSavesAttr, b.getUnitAttr());
}

} // namespace

void addSaves(Draft &draft) {
  draft.kernel.walk([](OnlineSoftmaxOp softmax) {
    cheapenScores(softmax, comesFromProduct(softmax.getScores(), softmax->getParentOp(),
                                            [](Type element) { return !element.isF32(); }));
  });
  draft.cleanUp();

  SmallVector<OnlineSoftmaxOp> softmaxes;
  draft.kernel.walk([&](OnlineSoftmaxOp softmax) { softmaxes.push_back(softmax); });
  llvm::for_each(softmaxes, addStatistics);

  SmallVector<Operation *> costly;
  draft.kernel.walk([&](Operation *op) {
    if (isa<ForOp, scf::ForOp, StatisticsOp>(op) && topGridOf(op))
      costly.push_back(op);
  });
  for (Operation *op : costly) {
    tile::Builder b(op->getNextNode());
    b.setLoc(op->getLoc());
    for (const OpResult result : op->getResults())
      if (!isa<tile::TensorType>(result.getType()))
        save(result, b, draft);
  }
}

} // namespace attile::gradients
