#include "compiler/analysis/Loops.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/SoftmaxFusion.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_FUSESOFTMAX
#include "compiler/transforms/Passes.h.inc"

namespace {

void fuse(OnlineSoftmaxOp softmax) {
  const float anchor = anchorOf(softmax);
  SoftmaxFusion fusion(softmax, {.headroom = -anchor, .limit = anchor});
  tile::Builder &b = fusion.b;
  const size_t total = fusion.addSum(fusion.parts);

  SoftmaxFusion::State next = fusion.state;
  Value weights = fusion.carefulStep(next);
  fusion.yieldSum(total, b.add(next.sums[total], fusion.reduceToParts(Function::Add, weights)));
  fusion.continueFrom(next);
  softmax.getWeights().replaceAllUsesWith(b.padded(weights, softmax.getAxisAttr()));

  Value divisor = fusion.totalOf(total, Function::Add);
  fusion.finish(divisor, divisor);
}

struct FuseSoftmax : impl::FuseSoftmaxBase<FuseSoftmax> {
  void runOnOperation() override {
    SmallVector<OnlineSoftmaxOp> softmaxes;
    getOperation().walk([&](OnlineSoftmaxOp softmax) { softmaxes.push_back(softmax); });
    llvm::for_each(softmaxes, fuse);
  }
};

} // namespace
} // namespace attile
