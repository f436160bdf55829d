#include "compiler/transforms/CheapenScores.h"

#include "compiler/analysis/Scores.h"
#include "compiler/analysis/Slices.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/SoftmaxFusion.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_CHEAPENSCORES
#include "compiler/transforms/Passes.h.inc"

namespace {

/// `value`, if it is a product that only its one user sees.
MapOp soleProduct(Value value) {
  auto map = value.getDefiningOp<MapOp>();
  return map && map.getFunction() == Function::Mul && map->hasOneUse() ? map : nullptr;
}

/// A cheaper value than `op`, the same up to rounding, or null.
Value cheapen(MapOp op, bool isRounded) {
  using enum Function;
  tile::Builder b(op);
  Value x = op.getInputs().front(), y = op.getInputs().back();
  const Function f = op.getFunction();
  if (f == Tanh && isRounded)
    return b.map(TanhRough, {x});

  if (f == Add || f == Sub) {
    // Of two products, fuse the one that scales the scores: the other may be shared along
    // diagonals.
    auto scalesScores = [](MapOp it) {
      return it &&
             llvm::any_of(it.getInputs(), [](Value input) { return input.getDefiningOp<MmaOp>(); });
    };
    if (f == Add && (!soleProduct(x) || scalesScores(soleProduct(y))))
      std::swap(x, y);
    if (MapOp product = soleProduct(x); product && product.getType() == op.getType())
      return b.map(
          Fma, {product.getInputs()[0], product.getInputs()[1], f == Add ? y : b.map(Neg, {y})});
  }

  // A usual scale is far from the ends of the range, so it can join the next scalar factor.
  MapOp scaled = soleProduct(x);
  const float scale = scaled ? floatOf(scaled.getInputs()[1]).value_or(0) : 0;
  if ((f == Mul || f == Div) && axesOf(y).empty() && scale >= 0x1p-6F && scale <= 1)
    return b.mul(scaled.getInputs()[0], b.map(f, {scale, y}));
  return {};
}

struct CheapenScores : impl::CheapenScoresBase<CheapenScores> {
  void runOnOperation() override {
    getOperation().walk([](OnlineSoftmaxOp softmax) {
      // Scores that a backward pass repeats were cheapened before it was derived. Sharers come with
      // 16-bit products.
      if (!statisticsOf(softmax))
        cheapenScores(softmax, softmax->hasAttr(kSharersAttr));
    });
  }
};

} // namespace

void cheapenScores(OnlineSoftmaxOp softmax, bool isRounded) {
  auto isInLoop = [&](Operation *op) {
    return op->getBlock() == softmax->getBlock() && !isa<MmaOp>(op);
  };
  for (Operation *op : sliceOf(softmax.getScores(), isInLoop)) {
    auto map = dyn_cast<MapOp>(op);
    if (!map || !makesTile(map) || !elementOf(map.getType()).isF32())
      continue;
    if (Value cheaper = cheapen(map, isRounded)) {
      map.replaceAllUsesWith(cheaper);
      map.erase();
    }
  }
}

} // namespace attile
