// A softmax's weights are only known up to a factor until its loop ends. So they may only reach
// sums that can be multiplied by that factor afterwards.
#include "compiler/analysis/Dependence.h"
#include "compiler/analysis/Linearity.h"
#include "compiler/transforms/LoopRules.h"
#include "dialects/tile/Scalar.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

constexpr llvm::StringLiteral kSecondLoop =
    "take only lse from this loop, and compute the weights as exp(s - lse) in a second loop";

static LogicalResult checkLse(OnlineSoftmaxOp softmax, ForOp loop) {
  for (OpOperand &use : softmax.getLse().getUses()) {
    Operation *reader = use.getOwner();
    if (reader == loop.getBody()->getTerminator()) {
      BlockArgument variable = loop.getRegionIterArgs()[use.getOperandNumber()];
      if (variable.use_empty())
        continue;
      reader = *variable.user_begin();
    }
    return reject(reader, "the lse of online_softmax is read inside its loop",
                  "it is known only after the loop: use it there, or in a second loop with "
                  "exp(s - lse)");
  }
  return success();
}

/// What an op that is not linear in the weights does to them.
static std::string describeMisuse(OpOperand &use) {
  return llvm::TypeSwitch<Operation *, std::string>(use.getOwner())
      .Case([](StoreOp op) { return op.getAdd() ? "are added to a tensor" : "are stored"; })
      .Case([](OnlineSoftmaxOp) { return "reach the scores of another softmax"; })
      .Case([](CastOp) { return "are cast to an integer type"; })
      .Case<MapOp, ReduceOp>([](auto op) -> std::string {
        if (isComparison(op.getFunction()))
          return "are compared";
        if (op.getFunction() == Function::Div)
          return "are used as a divisor";
        return ("pass through " + stringifyFunction(op.getFunction()) + ", which is not linear")
            .str();
      })
      .Default(std::string("are used in a way that is not linear"));
}

/// `anyWeighted` holds what depends on the weights of any softmax in `loop`, at any depth.
static LogicalResult checkWeights(OnlineSoftmaxOp softmax, ForOp loop,
                                  const llvm::SetVector<Value> &anyWeighted) {
  auto misuse = [](Operation *op, const Twine &what) {
    return reject(op, "the weights of online_softmax " + what, kSecondLoop);
  };
  for (Value value : dependentsOf(softmax.getWeights(), loop)) {
    // Once the loop's axis is summed away, other terms can be told apart and summed on their own.
    if (findAxis(value.getType(), softmax.getAxisAttr()))
      for (OpOperand *addend : addendsOf(value))
        if (!anyWeighted.contains(addend->get()) && !isZero(addend->get()))
          return misuse(addend->getOwner(), "are mixed with a term that does not hold them");

    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      const Linearity linearity = linearityOf(use);
      if (linearity == Linearity::None)
        return misuse(user, describeMisuse(use));
      if (linearity == Linearity::Addend)
        continue;
      for (OpOperand &other : user->getOpOperands())
        if (&other != &use && linearityOf(other) == Linearity::Factor &&
            anyWeighted.contains(other.get()))
          return misuse(user, "are multiplied by a value that also holds softmax weights");
      if (StringAttr axis = combinedAxisOf(user);
          axis && findAxis(softmax.getLse().getType(), axis))
        return misuse(user, "are summed across rows, over the axis '" + axis.getValue() + "'");
    }
  }
  return success();
}

LogicalResult checkSoftmaxes(ForOp loop, const LoopInfo &info) {
  auto softmaxes = loop.getOps<OnlineSoftmaxOp>();
  if (softmaxes.empty())
    return success();
  for (OnlineSoftmaxOp softmax : softmaxes)
    if (failed(checkLse(softmax, loop)))
      return failure();
  if (!info.isReduction())
    return reject(info.scanCause,
                  "online_softmax needs a loop that only accumulates, but this " + info.scanReason,
                  "move this out of the loop, or " + kSecondLoop);

  llvm::SetVector<Value> anyWeighted;
  loop.walk([&](OnlineSoftmaxOp softmax) {
    anyWeighted.set_union(dependentsOf(softmax.getWeights(), softmax->getParentOp()));
  });
  return success(llvm::all_of(softmaxes, [&](OnlineSoftmaxOp softmax) {
    return succeeded(checkWeights(softmax, loop, anyWeighted));
  }));
}

} // namespace attile
