#include "compiler/gradients/Weights.h"

#include "compiler/analysis/Scores.h"

#include <llvm/ADT/SetVector.h>

#include <numbers>

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile::gradients {

/// What `scores` are where their outermost masks keep them. Appends those masks.
static Value unmask(Value scores, SmallVectorImpl<Condition> &masks) {
  for (;;) {
    auto select = scores.getDefiningOp<MapOp>();
    if (!select || select.getFunction() != Select)
      return scores;
    const bool truth = floatOf(select.getOperand(2)) == -INFINITY;
    if (!truth && floatOf(select.getOperand(1)) != -INFINITY)
      return scores;
    masks.push_back({select.getOperand(0), truth});
    scores = select.getOperand(truth ? 1 : 2);
  }
}

/// Appends the masks under sums and products, whose `-inf` stays so or else spoils the whole row.
static void findDeeperMasks(Value scores, SmallVectorImpl<Condition> &masks) {
  SetVector<Value> operands;
  operands.insert(scores);
  for (size_t next = 0; next < operands.size(); ++next) {
    auto map = unmask(operands[next], masks).getDefiningOp<MapOp>();
    if (map && llvm::is_contained({Add, Sub, Mul, Fma}, map.getFunction()))
      operands.insert_range(map.getInputs());
  }
}

Value scaleToKeep(OnlineSoftmaxOp softmax) {
  SmallVector<Condition> masks;
  std::optional<ScaledScores> scaled = findScale(softmax);
  // A computed scale may have a gradient, or be rewritten before the softmax is fused.
  return scaled && !scaled->scale.getDefiningOp<MapOp>() &&
                 scaled->product == unmask(softmax.getScores(), masks).getDefiningOp() &&
                 scaled->unscaled.getType() == softmax.getScores().getType()
             ? scaled->scale
             : Value();
}

Weights recomputeWeights(tile::Builder &b, OnlineSoftmaxOp softmax,
                         function_ref<Value(Value)> primal) {
  StatisticsOp statistics = statisticsOf(softmax);
  Weights weights;
  Value scores = unmask(softmax.getScores(), weights.masks), scale = b.f32(1);
  findDeeperMasks(scores, weights.masks);
  for (Condition &mask : weights.masks)
    mask.test = primal(mask.test);
  if (statistics.getScale()) {
    scores = findScale(softmax)->unscaled;
    scale = primal(statistics.getScale());
  }
  auto rebased = MapOp::create(b, Sub, ValueRange{primal(scores), primal(statistics.getBase())});
  rebased->setAttr(kSeldomAttr, b.getUnitAttr());
  Value exponent = b.map(Fma, {rebased.getResult(), b.mul(scale, std::numbers::log2e),
                               b.map(Neg, {primal(statistics.getRest())})});
  weights.value = b.broadcast(masked(b, b.map(Exp2Flush, {exponent}), weights.masks),
                              axesOf(softmax.getWeights()));
  return weights;
}

} // namespace attile::gradients
