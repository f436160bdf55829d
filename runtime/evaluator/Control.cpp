// Branches, loops, and the softmaxes that span a loop.
#include "compiler/analysis/Scores.h"
#include "runtime/evaluator/Interpreter.h"
#include "runtime/evaluator/Memory.h"

#include <llvm/Support/SaveAndRestore.h>

#include <cfloat>

using namespace mlir;
using namespace attile::tile;

namespace attile::evaluator {

LogicalResult Interpreter::runBranch(Operation *op, Region &region) {
  if (region.empty())
    return success();
  if (failed(run(region.front())))
    return failure();
  bind(op->getResults(), get(region.front().getTerminator()->getOperands()));
  return success();
}

LogicalResult Interpreter::execute(scf::IfOp op) {
  return runBranch(op, integerOf(op.getCondition()) ? op.getThenRegion() : op.getElseRegion());
}

LogicalResult Interpreter::execute(SpeculateOp op) {
  const Array doubt = get(op.getDoubt());
  if (llvm::is_contained(ArrayRef(doubt.data<int64_t>(), doubt.size()), 1))
    return runBranch(op, op.getRegion());
  bind(op.getResults(), get(op.getGuesses()));
  return success();
}

LogicalResult Interpreter::enter(Block &body, AxisAttr axis, const Range &range, uint64_t number,
                                 function_ref<LogicalResult()> use) {
  if (call.options.observer && !call.options.observer->enters(body.getParentOp(), number))
    return success();
  bind(body.getArgument(0), Array(range.start(number)));
  const llvm::SaveAndRestore outer(existing);
  if (axis)
    existing[axis.getName()] = range.width(number);
  return use();
}

LogicalResult Interpreter::forEachStep(LoopLikeOpInterface loop,
                                       function_ref<LogicalResult()> use) {
  auto tiles = dyn_cast<ForOp>(*loop);
  AxisAttr axis = tiles ? tiles.getAxis() : AxisAttr();
  const Range range = {integerOf(loop->getOperand(0)), integerOf(loop->getOperand(1)),
                       tiles ? sizeOf(axis) : integerOf(mlir::cast<scf::ForOp>(*loop).getStep())};
  if (call.options.observer && !call.options.observer->begins(loop, range.count()))
    return success();
  uint64_t first = 0, end = range.count();
  if (tiles && !tiles.getVisiting().empty()) {
    const int64_t from = integerOf(tiles.getVisiting()[0]), to = integerOf(tiles.getVisiting()[1]);
    if (from >= to)
      return success();
    if (from < 0 || std::cmp_greater(to, end))
      return fail(loop, "this loop visits tiles that do not exist");
    first = from;
    end = to;
  }
  const bool backward = tiles && tiles.getBackward();
  for (uint64_t step = 0; step < end - first; ++step) {
    uint64_t number = backward ? end - 1 - step : first + step;
    if (tiles && tiles.getTable()) {
      const Tensor &table = tensorOf(tiles.getTable());
      Arrays place = get(tiles.getRow());
      place.emplace_back(static_cast<int64_t>(number));
      number = *load(table, locate(table.shape, table.strides, place, {})).data<int64_t>();
      if (number >= range.count())
        return fail(loop, "this loop visits tiles that do not exist");
    }
    if (failed(enter(loop->getRegion(0).front(), axis, range, number, use)))
      return failure();
  }
  return success();
}

LogicalResult Interpreter::runLoop(LoopLikeOpInterface loop) {
  const auto variables = llvm::to_vector_of<Value>(loop.getRegionIterArgs());
  bind(variables, get(loop.getInits()));
  if (call.scoreOps.contains(loop) && failed(gatherStatistics(mlir::cast<ForOp>(*loop))))
    return failure();
  if (failed(forEachStep(loop, [&] {
        if (failed(run(loop->getRegion(0).front())))
          return failure();
        bind(variables, get(loop.getYieldedValues()));
        return success();
      })))
    return failure();
  bind(loop->getResults(), get(variables));
  return success();
}

Array Interpreter::Statistics::divisor() const {
  return map(Function::Max, {total, Array(1.F)}, total.shape());
}

static Array expOfDifference(const Array &a, const Array &b, const Shape &shape) {
  return map(Function::Exp, map(Function::Sub, {a, b}, shape), shape);
}

/// A first pass over the loop that computes only scores, so that the second sees true weights.
LogicalResult Interpreter::gatherStatistics(ForOp loop) {
  using enum Function;
  // A finite `top` keeps `-inf - top` from being NaN.
  for (auto softmax : loop.getOps<OnlineSoftmaxOp>())
    statistics[softmax] = {Array(-FLT_MAX), Array(0.F), Array(-FLT_MAX)};
  const llvm::SaveAndRestore quiet(hasEffects, false);
  return forEachStep(loop, [&] {
    for (Operation *op : call.scoreOps.at(loop))
      if (failed(execute(op)))
        return failure();
    for (auto softmax : loop.getOps<OnlineSoftmaxOp>()) {
      const Array scores = get(softmax.getScores());
      const Shape rows = shapeOf(axesOf(softmax.getLse()));
      StringAttr axis = softmax.getAxisAttr();
      auto &[top, total, unscaledTop] = statistics[softmax];
      const Array higher = map(Max, {top, reduce(Max, scores, axis, rows, -INFINITY)}, rows);
      const Array earlier = map(Mul, {total, expOfDifference(top, higher, rows)}, rows);
      const Array weights = expOfDifference(scores, higher, scores.shape());
      total = map(Add, {earlier, reduce(Add, weights, axis, rows, 0.F)}, rows);
      top = higher;
      if (StatisticsOp wanted = statisticsOf(softmax); wanted && wanted.getScale()) {
        const Shape &shape = scores.shape();
        const Array isMasked = map(Eq, {scores, Array(-INFINITY)}, shape);
        const Array kept =
            map(Select, {isMasked, scores, get(findScale(softmax)->unscaled)}, shape);
        unscaledTop = map(Max, {unscaledTop, reduce(Max, kept, axis, rows, -INFINITY)}, rows);
      }
    }
    return success();
  });
}

LogicalResult Interpreter::execute(OnlineSoftmaxOp op) {
  using enum Function;
  const Statistics &row = statistics.at(op);
  const Array scores = get(op.getScores());
  const Shape &shape = scores.shape(), rows = shapeOf(axesOf(op.getLse()));
  bind(op.getWeights(), map(Div, {expOfDifference(scores, row.top, shape), row.divisor()}, shape));
  bind(op.getLse(), map(Add, {row.top, map(Log, row.total, rows)}, rows));
  // Both passes' exponentials.
  work += 12 * scores.size();
  return success();
}

LogicalResult Interpreter::execute(StatisticsOp op) {
  using enum Function;
  const Statistics &row = statistics.at(softmaxOf(op));
  const Shape rows = shapeOf(axesOf(op.getLse()));
  const Array zero(0.F), isEmpty = map(Eq, {row.total, zero}, rows);
  const Array &top = op.getScale() ? row.unscaledTop : row.top;
  bind(op.getBase(), map(Select, {isEmpty, zero, top}, rows));
  bind(op.getRest(), map(Select, {isEmpty, zero, map(Log2, row.total, rows)}, rows));
  return success();
}

} // namespace attile::evaluator
