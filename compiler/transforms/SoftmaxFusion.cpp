#include "compiler/transforms/SoftmaxFusion.h"

#include "compiler/analysis/Loops.h"
#include "compiler/analysis/Scores.h"

#include <cfloat>
#include <numbers>

using namespace mlir;
using namespace attile::tile;

namespace attile {

/// Up to here, one FMA gives an exponent exactly enough. Past it, a row subtracts a base first.
constexpr float kLargestShift = 4096;

/// If the scores are a product by a fraction, then only masked, removes the product and gives the
/// fraction, which can join the exponent's FMA for free.
static Value takeScale(OnlineSoftmaxOp softmax) {
  std::optional<ScaledScores> scaled = findScale(softmax);
  // A backward pass has already settled on the units of `base`.
  if (StatisticsOp statistics = statisticsOf(softmax)) {
    if (!statistics.getScale())
      return {};
    if (!scaled)
      emitError(softmax.getLoc(), "internal error: the scale of this softmax has been lost");
  }
  if (!scaled)
    return {};
  scaled->product.replaceAllUsesWith(scaled->unscaled);
  return scaled->scale;
}

SoftmaxFusion::SoftmaxFusion(OnlineSoftmaxOp softmax, Form form)
    : b(softmax), softmax(softmax), form(form), scale(takeScale(softmax)) {
  scores = softmax.getScores();
  if (auto sharers = softmax->getAttrOfType<IntegerAttr>(kSharersAttr))
    parts = AxisAttr::get(b.getStringAttr(softmax.getAxis() + ".part"), sharers.getInt());
  llvm::append_range(state.sums, accumulatorsOf(softmax));
  accumulators = state.sums.size();

  tile::Builder before(loop());
  if (!scale)
    scale = before.f32(1);
  factor = before.mul(scale, std::numbers::log2e);
  Value base = before.constant(-FLT_MAX, softmax.getLse().getType());
  Value shift = before.constant(form.headroom, softmax.getLse().getType());
  state.base = carry(base);
  state.shift = carry(shift);
}

Value SoftmaxFusion::carry(Value init) {
  IRRewriter rewriter(b.getContext());
  return loop().carryAlso(rewriter, init).getRegionIterArgs().back();
}

Value SoftmaxFusion::resultOf(Value carried) const {
  return loop().getTiedLoopResult(cast<BlockArgument>(carried));
}

OpOperand &SoftmaxFusion::yieldOf(Value carried) const {
  return *loop().getTiedLoopYieldedValue(cast<BlockArgument>(carried));
}

size_t SoftmaxFusion::addSum(AxisAttr extra) {
  Axes axes(axesOf(state.base));
  if (extra)
    axes.push_back(extra);
  state.sums.push_back(carry(tile::Builder(loop()).constant(0.F, typeOver(axes, b.getF32Type()))));
  return state.sums.size() - 1;
}

Value SoftmaxFusion::weigh(Value values, const State &now) {
  Value exponent = b.map(Function::Fma, {values, factor, b.map(Function::Neg, {now.shift})});
  return b.map(Function::Exp2Flush, {exponent});
}

Value SoftmaxFusion::carefulStep(State &now) {
  using enum Function;
  const State old = now;
  Value top = b.reduce(MaxNumber, b.padded(scores, softmax.getAxisAttr()), softmax.getAxisAttr());
  Value raises =
      b.lt(form.limit, b.map(Fma, {b.sub(top, old.base), factor, b.map(Neg, {old.shift})}));
  Value modest = b.lt(b.map(Abs, {b.mul(top, factor)}), kLargestShift);
  now.base = b.select(raises, b.select(modest, 0.F, top), old.base);
  now.shift = b.select(
      raises, b.select(modest, b.map(Fma, {top, factor, form.headroom}), form.headroom), old.shift);

  Value lowered;
  if (parts) {
    // Nearly every base is 0, and subtracting 0 changes no bits.
    auto rare = SpeculateOp::create(b, scores.getType(), b.map(Ne, {now.base, 0.F}), scores);
    auto inside =
        tile::Builder(b.getLoc(), OpBuilder::atBlockEnd(&rare.getRegion().emplaceBlock()));
    YieldOp::create(inside, inside.sub(scores, now.base));
    lowered = rare.getResult(0);
  } else {
    lowered = b.sub(scores, now.base);
  }
  Value change = b.map(
      Exp2Flush, {b.map(Fma, {b.sub(old.base, now.base), factor, b.sub(old.shift, now.shift)})});
  for (Value &sum : now.sums)
    sum = b.map(Rescale, {sum, change});
  return weigh(lowered, now);
}

Value SoftmaxFusion::reduceToParts(Function f, Value weights) {
  Axes axes(axesOf(state.base));
  if (parts)
    axes.push_back(parts);
  return ReduceOp::create(b, typeOver(axes, elementOf(weights)), f,
                          b.padded(weights, softmax.getAxisAttr()), softmax.getAxisAttr());
}

void SoftmaxFusion::continueFrom(const State &next) {
  yieldOf(state.base).set(next.base);
  yieldOf(state.shift).set(next.shift);
  // The step stands before the softmax, and the user's sums after it.
  for (size_t sum = 0; sum < accumulators; ++sum)
    state.sums[sum].replaceUsesWithIf(next.sums[sum], [&](OpOperand &use) {
      return softmax->isBeforeInBlock(softmax->getBlock()->findAncestorOpInBlock(*use.getOwner()));
    });
}

void SoftmaxFusion::yieldSum(size_t sum, Value value) { yieldOf(state.sums[sum]).set(value); }

Value SoftmaxFusion::totalOf(size_t sum, Function f) {
  if (b.getBlock() == softmax->getBlock())
    b.setInsertionPointAfter(loop());
  Value total = resultOf(state.sums[sum]);
  for (AxisAttr axis : axesOf(total))
    if (!llvm::is_contained(axesOf(state.base), axis))
      return b.reduce(f, total, axis.getName());
  return total;
}

bool SoftmaxFusion::needsLse() const {
  return llvm::any_of(softmax->getResult(1).getUses(), [&](OpOperand &use) {
    return !loop().getResult(use.getOperandNumber()).use_empty();
  });
}

void SoftmaxFusion::finish(Value divisor, Value total) {
  Value inverse = b.select(b.eq(divisor, 0.F), 0.F, b.map(Function::Div, {1.F, divisor}));
  for (Value accumulator : ArrayRef(state.sums).take_front(accumulators)) {
    Value result = resultOf(accumulator), normal = b.mul(result, inverse);
    result.replaceAllUsesExcept(normal, normal.getDefiningOp());
  }

  Value lse;
  if (needsLse()) {
    // Taking the headroom out of both terms first keeps them small, and so exact.
    Value rest = b.add(b.sub(resultOf(state.shift), form.headroom),
                       b.map(Function::Log2, {b.mul(total, std::exp2(form.headroom))}));
    Value low = b.mul(rest, std::numbers::ln2);
    lse = b.map(Function::Fma, {resultOf(state.base), scale, low});
    if (auto halves = softmax->getAttrOfType<IntegerAttr>(kHalvesAttr)) {
      loop().getResult(halves.getInt()).replaceAllUsesWith(low);
      loop().getResult(halves.getInt() + 1).replaceAllUsesWith(b.mul(resultOf(state.base), scale));
    }
    if (StatisticsOp statistics = statisticsOf(softmax)) {
      Value isEmpty = b.eq(total, 0.F);
      statistics.replaceAllUsesWith(
          ValueRange{b.select(isEmpty, 0.F, resultOf(state.base)), b.select(isEmpty, 0.F, rest)});
      statistics.erase();
    }
  }
  for (OpOperand &use : llvm::make_early_inc_range(softmax.getLse().getUses())) {
    if (lse)
      loop().getResult(use.getOperandNumber()).replaceAllUsesWith(lse);
    use.set(loop().getRegionIterArgs()[use.getOperandNumber()]);
  }
  softmax.erase();
}

} // namespace attile
