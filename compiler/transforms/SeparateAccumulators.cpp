// What a loop adds to a variable is linear in the weights of each softmax, so it is a sum of
// shares: one for each softmax, and one that holds no weights. A share is computed by a copy of the
// arithmetic, in which every addend that does not belong to the share is zero.
#include "compiler/analysis/Dependence.h"
#include "compiler/analysis/Linearity.h"
#include "compiler/analysis/Slices.h"
#include "compiler/transforms/Passes.h"
#include "dialects/tile/Builder.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_SEPARATEACCUMULATORS
#include "compiler/transforms/Passes.h.inc"

using Values = llvm::SetVector<Value>;

static Value zeroLike(Value value, Operation *before) {
  return tile::Builder(before).constant(int64_t{0}, value.getType());
}

namespace {

/// The arithmetic by which one step of a loop updates one variable.
class Update {
public:
  Update(ForOp loop, BlockArgument variable) : loop(loop), variable(variable) {
    SmallVector<Value> sources = {variable};
    for (auto softmax : loop.getOps<OnlineSoftmaxOp>())
      sources.push_back(softmax.getWeights());
    const Values linear = dependentsOf(sources, loop);

    steps.insert(yielded().get());
    for (size_t next = 0; next < steps.size(); ++next) {
      Value value = steps[next];
      if (llvm::is_contained(sources, value)) {
        if (value != variable)
          weights.push_back(value);
        continue;
      }
      for (OpOperand *addend : addendsOf(value)) {
        addends.push_back(addend);
        if (linear.contains(addend->get()))
          steps.insert(addend->get());
        else if (!isZero(addend->get()))
          plainTerms.push_back(addend);
      }
      if (auto mma = value.getDefiningOp<MmaOp>())
        hasPlainProduct |= !linear.contains(mma.getLhs()) && !linear.contains(mma.getRhs());
      if (Operation *op = value.getDefiningOp(); op && op->getNumRegions() == 0)
        steps.insert_range(llvm::make_filter_range(
            op->getOperands(), [&](Value operand) { return linear.contains(operand); }));
    }
  }

  OpOperand &yielded() { return *loop.getTiedLoopYieldedValue(variable); }

  bool needsSeparating() {
    return weights.size() > 1 ||
           (!weights.empty() && (!plainTerms.empty() || hasPlainProduct ||
                                 !isZero(loop.getTiedLoopInit(variable)->get())));
  }

  /// `start` plus the terms that hold `held`, which is one of `weights`.
  Value addShareOf(Value held, Value start) {
    const Values kept = dependentsOf({variable, held}, loop);
    return copyKeeping(start, [&](OpOperand *addend) { return kept.contains(addend->get()); });
  }

  /// The variable plus the terms that hold no weights.
  Value addRest() {
    SmallVector<Value> sources = {variable};
    for (OpOperand *term : plainTerms)
      sources.append(resultsOf(*term));
    const Values kept = dependentsOf(sources, loop);
    return copyKeeping(variable, [&](OpOperand *addend) {
      return !steps.contains(addend->get()) || kept.contains(addend->get());
    });
  }

  /// Of each softmax that reaches the variable.
  SmallVector<Value> weights;

private:
  /// Appends the copy to the loop's body, and returns what it would yield.
  Value copyKeeping(Value start, function_ref<bool(OpOperand *)> isKept) {
    IRMapping copies;
    copies.map(variable, start);
    Block &body = *loop.getBody();
    OpBuilder builder(body.getTerminator());
    for (Operation &op : body) {
      if (isa<OnlineSoftmaxOp>(op) ||
          llvm::none_of(op.getResults(), [&](Value result) { return steps.contains(result); }))
        continue;
      // The original of a branch or an inner loop still has its effects.
      cloneWithoutEffects(builder, &op, copies);
    }
    for (OpOperand *addend : addends)
      if (!isKept(addend)) {
        Operation *copy = copies.lookup(addend->getOwner());
        copy->setOperand(addend->getOperandNumber(), zeroLike(addend->get(), copy));
      }
    return copies.lookup(yielded().get());
  }

  ForOp loop;
  BlockArgument variable;
  /// The values on the way from the variable and from weights to what is yielded.
  Values steps;
  /// Of the sums among `steps`. Plain terms are those that hold neither variable nor weights.
  SmallVector<OpOperand *> addends, plainTerms;
  bool hasPlainProduct = false;
};

} // namespace

/// Makes the product of each `tile.mma ... into` an addend, which a share can leave out.
static void splitProducts(ForOp loop) {
  loop.walk([](MmaOp mma) {
    if (!mma.getAcc())
      return;
    tile::Builder b(mma);
    Value product = MmaOp::create(b, mma.getLhs(), mma.getRhs(), mma.getAxisAttr());
    mma.replaceAllUsesWith(b.add(mma.getAcc(), product));
    mma.erase();
  });
}

/// Returns the loop that replaces `loop`.
static ForOp separate(ForOp loop, unsigned position) {
  BlockArgument variable = loop.getRegionIterArgs()[position];
  Update before(loop, variable);
  if (!before.needsSeparating())
    return loop;
  splitProducts(loop);
  IRRewriter rewriter(loop);
  loop =
      loop.carryAlso(rewriter, SmallVector<Value>(before.weights.size(), zeroLike(variable, loop)));

  Update update(loop, variable);
  tile::Builder after(loop);
  after.setInsertionPointAfter(loop);
  Value result = loop.getResult(position), total = result;
  const auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  for (auto [held, own] :
       llvm::zip_equal(update.weights, loop.getRegionIterArgs().take_back(update.weights.size()))) {
    loop.getTiedLoopYieldedValue(own)->set(update.addShareOf(held, own));
    total = after.add(total, loop.getTiedLoopResult(own));
  }
  update.yielded().set(update.addRest());
  for (OpOperand *use : uses)
    use->set(total);
  return loop;
}

namespace {
struct SeparateAccumulators : impl::SeparateAccumulatorsBase<SeparateAccumulators> {
  void runOnOperation() override {
    // Inner loops go first, so that copies of them need no more work.
    getOperation().walk([](ForOp loop) {
      if (loop.getOps<OnlineSoftmaxOp>().empty())
        return;
      for (const unsigned position : llvm::seq(loop.getNumResults()))
        loop = separate(loop, position);
    });
  }
};
} // namespace

} // namespace attile
