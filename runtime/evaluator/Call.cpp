#include "runtime/evaluator/Call.h"

#include "compiler/analysis/Dependence.h"

#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::evaluator {

static SmallVector<Operation *> findScoreOps(ForOp loop) {
  llvm::SetVector<Value> needed;
  for (auto softmax : loop.getOps<OnlineSoftmaxOp>())
    needed.insert(softmax.getScores());
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(*loop.getBody())) {
    if (llvm::none_of(op.getResults(), [&](Value result) { return needed.contains(result); }))
      continue;
    ops.push_back(&op);
    needed.insert_range(op.getOperands());
    getUsedValuesDefinedAbove(op.getRegions(), needed);
  }
  std::ranges::reverse(ops);
  return ops;
}

/// The casts among `values` from f32 to a narrower float.
static SmallVector<CastOp> findRoundings(ArrayRef<Value> values) {
  SmallVector<CastOp> casts;
  for (Value value : values)
    if (auto cast = value.getDefiningOp<CastOp>())
      if (elementOf(cast.getInput()).isF32() && isa<FloatType>(elementOf(value)))
        casts.push_back(cast);
  return casts;
}

Call::Call(func::FuncOp kernel, Allocator allocate, const EvaluatorOptions &options)
    : kernel(kernel), allocate(allocate), options(options) {
  kernel.walk([&](OnlineSoftmaxOp softmax) {
    auto loop = cast<ForOp>(softmax->getParentOp());
    if (!scoreOps.contains(loop))
      scoreOps[loop] = findScoreOps(loop);
    for (CastOp cast : findRoundings(dependentsOf(softmax.getWeights(), loop).getArrayRef())) {
      weightCasts[cast] = softmax;
      if (options.exactIntermediates)
        skippedCasts.insert(cast);
    }
  });
  if (!options.exactIntermediates)
    return;
  SmallVector<Value> products;
  kernel.walk([&](MmaOp mma) { products.push_back(mma); });
  for (CastOp cast : findRoundings(dependentsOf(products, kernel).getArrayRef()))
    if (elementOf(cast.getType()).getIntOrFloatBitWidth() == 16)
      skippedCasts.insert(cast);
}

} // namespace attile::evaluator
