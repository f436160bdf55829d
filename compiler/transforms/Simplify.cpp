#include "compiler/transforms/Passes.h"

#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_SIMPLIFY
#include "compiler/transforms/Passes.h.inc"

template <typename Op, Function F>
static LogicalResult replaceByMap(Op op, PatternRewriter &rewriter) {
  if (isa<tile::TensorType>(op.getType()))
    return failure();
  rewriter.replaceOpWithNewOp<MapOp>(op, F, op->getOperands());
  return success();
}

namespace {
struct Simplify : impl::SimplifyBase<Simplify> {
  using Base::Base;

  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    for (RegisteredOperationName name : context->getRegisteredOperations())
      if (isa<TileDialect, scf::SCFDialect>(name.getDialect()))
        name.getCanonicalizationPatterns(set, context);
    set.add(replaceByMap<arith::SelectOp, Function::Select>);
    set.add(replaceByMap<arith::AndIOp, Function::And>);
    set.add(replaceByMap<arith::XOrIOp, Function::Xor>);
    patterns = std::move(set);
    return success();
  }

  void runOnOperation() override {
    // Merging equal values may show that a branch has equal sides.
    for (bool merged = true; merged;) {
      (void)applyPatternsGreedily(getOperation(), patterns);
      if (!merge)
        return;
      IRRewriter rewriter(&getContext());
      DominanceInfo dominance;
      eliminateCommonSubExpressions(rewriter, dominance, getOperation(), &merged);
    }
  }

  FrozenRewritePatternSet patterns;
};
} // namespace

} // namespace attile
