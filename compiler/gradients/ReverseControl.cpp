// The gradients of branches, of reduction loops, and of the softmaxes in them.
#include "compiler/analysis/Slices.h"
#include "compiler/gradients/LoopBuilding.h"
#include "compiler/gradients/Reverse.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {

void Reverse::reverse(scf::IfOp branch) {
  const auto seeds = llvm::map_to_vector(branch.getResults(), [&](Value it) { return take(it); });
  // Which values get a gradient is known only once both sides are written.
  auto sketch = scf::IfOp::create(b, primal(branch.getCondition()), /*withElseRegion=*/true);
  llvm::MapVector<Value, std::array<Value, 2>> leaving;
  for (const unsigned side : {0, 1})
    if (!branch->getRegion(side).empty())
      for (auto &[value, terms] :
           reverseBody(branch->getRegion(side).front(), sketch->getRegion(side).front(), seeds))
        leaving[value][side] = Adjoint::sumOf(b, terms).get(b);

  b.setInsertionPointAfter(sketch);
  const auto types = llvm::map_to_vector(
      leaving, [&](auto &entry) { return typeOver(axesOf(entry.first), b.getF32Type()); });
  auto mirror = scf::IfOp::create(b, types, sketch.getCondition(), /*addThenBlock=*/false,
                                  /*addElseBlock=*/false);
  for (const unsigned side : {0, 1}) {
    mirror->getRegion(side).takeBody(sketch->getRegion(side));
    Operation *yield = mirror->getRegion(side).front().getTerminator();
    for (auto [entry, type] : llvm::zip_equal(leaving, types)) {
      Value gradient = entry.second[side];
      yield->insertOperands(yield->getNumOperands(),
                            gradient ? gradient : tile::Builder(yield).constant(0.F, type));
    }
  }
  sketch.erase();
  for (auto [entry, result] : llvm::zip_equal(leaving, mirror.getResults()))
    add(entry.first, Adjoint::keepingZeros(b, result));
}

/// Moves the scalar `factor` out of `loop`, unless it changes there.
static bool hoist(Value factor, Operation *loop) {
  const SetVector<Operation *> slice =
      sliceOf(factor, [&](Operation *op) { return loop->isProperAncestor(op); });
  if (dependsOn(factor, {loop}) ||
      !llvm::all_of(slice, llvm::IsaPred<MapOp, CastOp, arith::ConstantOp>))
    return false;
  for (Operation *op : slice)
    op->moveBefore(loop);
  return true;
}

/// Every step of a reduction loop sees the same gradients of its results, so its mirror image is a
/// reduction loop too, which sums the gradients of the values from outside.
void Reverse::reverse(LoopLikeOpInterface loop) {
  const LoopInfo info = classifyLoop(loop);
  // The place for the gradient of a scan, which must visit the steps backward, from saved states.
  if (!info.isReduction())
    return refuse(info.scanCause->getLoc(), "the loop is a scan, because it " + info.scanReason,
                  "make the loop only accumulate, as online_softmax does, or detach() its inputs");

  SmallVector<std::optional<Adjoint>> results, seeds(info.variables.size());
  for (auto [position, variable] : llvm::enumerate(info.variables)) {
    std::optional<Adjoint> gradient = results.emplace_back(take(loop->getResult(position)));
    if (!gradient || variable.kind == Accumulation::Lse)
      continue;
    const bool isExtreme = variable.kind == Accumulation::Max || variable.kind == Accumulation::Min;
    if (isExtreme && !extremes.contains(variable.updates.front()->getOwner()))
      gradient = shareAmongTies(loop, position, variable, *gradient);
    else
      add(loop.getInits()[position], *gradient);
    seeds[position].emplace(gradient->unscaled(b)).factor = gradient->factor;
  }
  Block &body = Binder{loop}.body();
  for (auto softmax : body.getOps<OnlineSoftmaxOp>())
    softmaxes[softmax].delta = deltaOf(softmax, results);

  Operation *mirror = createLoop(b, {loop}, copies);
  copies.map(body.getArgument(0), Binder{mirror}.index());
  // Only the updates of a variable read it, and nothing needs those.
  for (auto [variable, init] : llvm::zip_equal(loop.getRegionIterArgs(), loop.getInits()))
    copies.map(variable, primal(init));

  struct Sum {
    Value value, factor;
    bool keepsZeros;
  };
  SmallVector<Sum> sums;
  for (auto &[value, terms] : reverseBody(body, Binder{mirror}.body(), seeds)) {
    const Adjoint term = Adjoint::sumOf(b, terms);
    const bool waits = term.factor && hoist(term.factor, mirror);
    mirror = addSum(mirror, waits ? term.unscaled(b) : term.get(b));
    sums.push_back({value, waits ? term.factor : Value(), term.hasConditions()});
  }
  b.setInsertionPointAfter(mirror);
  for (auto [sum, total] : llvm::zip_equal(sums, mirror->getResults())) {
    Adjoint gradient = sum.keepsZeros ? Adjoint::keepingZeros(b, total) : Adjoint(total);
    gradient.factor = sum.factor;
    add(sum.value, gradient);
  }
}

/// The sum of `p * dp` along a row is that of `acc * dacc` over the softmax's accumulators.
Value Reverse::deltaOf(OnlineSoftmaxOp softmax, ArrayRef<std::optional<Adjoint>> results) {
  auto loop = cast<ForOp>(softmax->getParentOp());
  SmallVector<Adjoint> terms;
  for (BlockArgument variable : accumulatorsOf(softmax)) {
    const OpResult mean = loop.getTiedLoopResult(variable);
    if (const std::optional<Adjoint> &gradient = results[mean.getResultNumber()])
      terms.push_back(gradient->times(b, primal(mean)).fittedTo(b, axesOf(softmax.getLse())));
  }
  for (OpOperand &yield : softmax.getLse().getUses())
    if (const std::optional<Adjoint> &gradient = results[yield.getOperandNumber()])
      terms.push_back(gradient->times(b, -1.F));
  return terms.empty() ? Value() : Adjoint::sumOf(b, terms).get(b);
}

void Reverse::reverse(OnlineSoftmaxOp softmax) {
  const auto &[delta, weights] = softmaxes[softmax];
  const std::optional<Adjoint> gradient = take(softmax.getWeights());
  if (!delta)
    return;
  Value centred = b.map(Function::Neg, {delta});
  if (gradient)
    centred = gradient->factor
                  ? b.map(Function::Fma, {gradient->unscaled(b), gradient->factor, centred})
                  : b.sub(gradient->unscaled(b), delta);
  add(softmax.getScores(), Adjoint(b.mul(weights.value, centred), weights.masks));
}

} // namespace attile::gradients
