#include "compiler/analysis/Scores.h"

#include "dialects/tile/Scalar.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

static bool isFraction(Value scale) {
  if (std::optional<float> constant = floatOf(scale))
    return axesOf(scale).empty() && tile::isFraction(*constant);
  // `clamp(x, lo, hi)`, between two fractions.
  auto least = scale.getDefiningOp<MapOp>();
  auto most = least ? least.getInputs().front().getDefiningOp<MapOp>() : nullptr;
  if (most && least.getFunction() == Function::Min && most.getFunction() == Function::Max)
    return axesOf(scale).empty() && isFraction(least.getOperand(1)) &&
           isFraction(most.getOperand(1));
  auto argument = dyn_cast<BlockArgument>(scale);
  auto kernel = argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  return kernel && kernel.getArgAttr(argument.getArgNumber(), kFractionAttr);
}

std::optional<ScaledScores> findScale(OnlineSoftmaxOp softmax) {
  SetVector<Value> chain;
  DenseSet<Operation *> links = {softmax};
  MapOp product;
  chain.insert(softmax.getScores());
  for (size_t next = 0; next < chain.size(); ++next) {
    Value value = chain[next];
    auto map = value.getDefiningOp<MapOp>();
    if (floatOf(value) == -INFINITY)
      continue;
    if (auto branch = value.getDefiningOp<scf::IfOp>(); branch && branch.getNumResults() == 1) {
      for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()}) {
        links.insert(yield);
        chain.insert(yield.getOperand(0));
      }
    } else if (map && map.getFunction() == Function::Select) {
      links.insert(map);
      chain.insert_range(map.getInputs().drop_front());
    } else if (map && map.getFunction() == Function::Mul && !product) {
      product = map;
    } else {
      return std::nullopt;
    }
  }
  for (Value value : chain)
    if (!floatOf(value) &&
        !llvm::all_of(value.getUsers(), [&](Operation *user) { return links.contains(user); }))
      return std::nullopt;
  for (const int side : {0, 1})
    if (Value scale = product ? product.getInputs()[side] : Value();
        scale && isFraction(scale) &&
        cast<ForOp>(softmax->getParentOp()).isDefinedOutsideOfLoop(scale))
      return ScaledScores{product, product.getInputs()[1 - side], scale};
  return std::nullopt;
}

OnlineSoftmaxOp softmaxOf(StatisticsOp statistics) {
  auto lse = cast<OpResult>(statistics.getLse());
  return cast<ForOp>(lse.getOwner())
      .getYieldedValues()[lse.getResultNumber()]
      .getDefiningOp<OnlineSoftmaxOp>();
}

StatisticsOp statisticsOf(OnlineSoftmaxOp softmax) {
  for (OpOperand &yield : softmax.getLse().getUses())
    for (Operation *user : softmax->getParentOp()->getResult(yield.getOperandNumber()).getUsers())
      if (auto statistics = dyn_cast<StatisticsOp>(user))
        return statistics;
  return {};
}

} // namespace attile
