#include "compiler/transforms/Passes.h"
#include "compiler/transforms/SoftmaxFusion.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_TENSORIZESOFTMAX
#include "compiler/transforms/Passes.h.inc"

namespace {

/// The fewest columns that a product on the tensor cores can have.
constexpr int64_t kOnesColumns = 8;

/// bf16 has its room below 1, where large values cannot overflow. f16 has room only above.
SoftmaxFusion::Form formFor(Type weight) {
  return weight.isBF16() ? SoftmaxFusion::Form{.headroom = 32, .limit = 1}
                         : SoftmaxFusion::Form{.headroom = 0, .limit = 15};
}

/// The cast through which all weights go straight into matrix products, or null. Any other sum may
/// lie in other warps than its rows' scores, and a warp could not rescale it alone.
CastOp roundingOf(OnlineSoftmaxOp softmax) {
  Value weights = softmax.getWeights();
  auto cast = weights.hasOneUse() ? dyn_cast<CastOp>(*weights.user_begin()) : nullptr;
  const bool fits = cast && isa<Float16Type, BFloat16Type>(elementOf(cast.getType())) &&
                    llvm::all_of(cast->getUsers(), [&](Operation *user) {
                      auto product = dyn_cast<MmaOp>(user);
                      return product && product.getAxisAttr() == softmax.getAxisAttr() &&
                             axesOf(product.getLhs()).size() <= 2 &&
                             axesOf(product.getRhs()).size() <= 2;
                    });
  return fits ? cast : nullptr;
}

void tensorize(OnlineSoftmaxOp softmax, CastOp rounding) {
  using enum Function;
  Type weight = elementOf(rounding.getType());
  const SoftmaxFusion::Form form = formFor(weight);
  SoftmaxFusion fusion(softmax, form);
  tile::Builder &b = fusion.b;
  StringAttr keys = softmax.getAxisAttr();
  auto ones = AxisAttr::get(b.getStringAttr(keys.getValue() + ".ones"), kOnesColumns);

  // The sum of the rounded weights is the better divisor, but too coarse for `lse`.
  const size_t divisor = fusion.addSum(ones);
  const std::optional<size_t> total =
      fusion.needsLse() ? std::optional(fusion.addSum(fusion.parts)) : std::nullopt;

  // A step gives the rounded weights and the state. `largest` bounds the weights of each part.
  Value largest;
  auto endStep = [&](Value weights, SoftmaxFusion::State state) {
    Value rounded = b.cast(weights, weight);
    if (total) {
      largest = fusion.reduceToParts(Add, weights);
      state.sums[*total] = b.add(state.sums[*total], largest);
    } else {
      largest = b.cast(fusion.reduceToParts(Max, rounded), b.getF32Type());
    }
    SmallVector<Value> values = {rounded, state.base, state.shift};
    values.append(state.sums);
    return values;
  };

  // The fast step has no branch around it: its guard also catches the rows that have a base.
  const SmallVector<Value> guesses =
      endStep(fusion.weigh(fusion.scores, fusion.state), fusion.state);
  Value doubt = b.either(b.map(Ne, {fusion.state.base, 0.F}),
                         b.invert(b.lt(largest, 0.99F * std::exp2(form.limit))));
  auto step = SpeculateOp::create(b, ValueRange(guesses).getTypes(), doubt, guesses);
  {
    const OpBuilder::InsertionGuard guard(b);
    b.createBlock(&step.getRegion());
    SoftmaxFusion::State raised = fusion.state;
    Value weights = fusion.carefulStep(raised);
    YieldOp::create(b, endStep(weights, raised));
  }

  const SoftmaxFusion::State next = {step.getResult(1), step.getResult(2),
                                     step.getResults().drop_front(3)};
  fusion.continueFrom(next);
  Value rounded = b.padded(step.getResult(0), keys);
  rounding.replaceAllUsesWith(rounded);
  rounding.erase();

  tile::Builder last(softmax->getBlock()->getTerminator());
  last.setLoc(softmax.getLoc());
  Value column = last.constant(1.F, typeOver({findAxis(rounded.getType(), keys), ones}, weight));
  fusion.yieldSum(divisor, last.add(next.sums[divisor],
                                    MmaOp::create(last, rounded, column, keys).getResult()));
  if (total)
    fusion.yieldSum(*total, next.sums[*total]);

  // Every column of ones holds the same sum.
  Value roundedTotal = fusion.totalOf(divisor, Max);
  fusion.finish(roundedTotal, total ? fusion.totalOf(*total, Add) : Value());
}

struct TensorizeSoftmax : impl::TensorizeSoftmaxBase<TensorizeSoftmax> {
  void runOnOperation() override {
    SmallVector<OnlineSoftmaxOp> softmaxes;
    getOperation().walk([&](OnlineSoftmaxOp softmax) {
      if (softmax->hasAttr(kTensorizeAttr))
        softmaxes.push_back(softmax);
    });
    for (OnlineSoftmaxOp softmax : softmaxes) {
      if (CastOp rounding = roundingOf(softmax))
        tensorize(softmax, rounding);
      else
        emitRemark(softmax.getLoc(), "the softmax is not tensorized: its weights do not go, as "
                                     "16-bit floats, straight into a matrix product");
    }
  }
};

} // namespace
} // namespace attile
