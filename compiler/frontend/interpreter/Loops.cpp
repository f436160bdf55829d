// The `for` statement: grids, loops inside them, and unrolling outside them.
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/emit/Arithmetic.h"
#include "compiler/frontend/emit/Tensors.h"
#include "compiler/frontend/interpreter/Interpreter.h"
#include "compiler/frontend/interpreter/Merge.h"

#include <mlir/IR/PatternMatch.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::frontend {

using Reason = Unavailable::Reason;

void Interpreter::loop(const Stmt &statement) {
  const Object items = evaluate(*statement.value);
  if (items.is<const Tuple *>())
    return unroll(statement, itemsOf(items));
  const auto *iteration = items.as<const Iteration *>();
  if (!iteration) {
    moveTo(statement.value->position);
    failKind("the range of a 'for'", "grid(...), tiles(...), range(...) or a tuple", items,
             "an arange is used whole, without a loop; to step through a size, write range(n)");
  }
  if (iteration->kind == Iteration::Kind::Grid || emitter.inGrid())
    return emitLoop(statement, *iteration);
  if (iteration->kind == Iteration::Kind::Tiles)
    fail("this loop over tiles is outside any grid",
         fmt::format("write grid(tiles(...)) to run it in parallel, or {}", kNeedsGrid));
  if (!emitter.isHost(tripCount(*iteration)))
    return emitLoop(statement, *iteration);
  unroll(statement, stepsOnHost(*iteration));
}

void Interpreter::runIteration(const Stmt &statement, const Object &index) {
  assign(*statement.targets[0], index);
  execute(agendaOf(statement.body));
  moveTo(statement.position);
}

void Interpreter::unroll(const Stmt &statement, ArrayRef<Object> items) {
  for (const Object &item : items)
    runIteration(statement, item);
}

Object Interpreter::tripCount(const Iteration &range) {
  return ceilDivide(emitter, compute(emitter, Function::Sub, {range.upper, range.lower}),
                    range.step);
}

static Object stepOf(Emitter &emitter, const Iteration &range, const Object &number) {
  return compute(emitter, Function::Add,
                 {range.lower, compute(emitter, Function::Mul, {number, range.step})});
}

std::vector<Object> Interpreter::stepsOnHost(const Iteration &range) {
  const Object trips = compute(emitter, Function::Max, {tripCount(range), int64_t{0}});
  const auto count = emitter.specialize(trips, "the length of a range").as<int64_t>();
  if (count > kMaxUnrolling)
    fail(fmt::format(
             "a loop outside any grid is unrolled, and this one has {} steps; the limit is {}",
             count, kMaxUnrolling),
         kNeedsGrid);
  std::vector<Object> steps;
  for (const int64_t number : llvm::seq(count))
    steps.push_back(stepOf(emitter, range, number));
  return steps;
}

/// The name for the axis of one of a loop's `count` indices.
static StringRef variableOf(const Expr &target, size_t index, size_t count) {
  const bool isUnpacked = target.kind == Expr::Kind::Tuple && target.operands.size() == count;
  const Expr &variable = isUnpacked ? *target.operands[index] : target;
  return variable.kind == Expr::Kind::Name ? variable.text : "";
}

/// A loop's own variables neither enter it nor leave it.
static void forgetTargets(const Expr &target, Variables &variables) {
  if (target.kind == Expr::Kind::Name)
    variables[target.text] = Binding();
  else if (target.kind != Expr::Kind::Subscript)
    for (const Expr *item : target.operands)
      forgetTargets(*item, variables);
}

/// Makes the `lse` of each softmax a further result of its loop.
static ForOp carryLogSumExps(tile::Builder &b, ForOp loop) {
  auto softmaxes = llvm::to_vector(loop.getOps<OnlineSoftmaxOp>());
  if (softmaxes.empty())
    return loop;
  b.setInsertionPoint(loop);
  const auto inits = llvm::map_to_vector(softmaxes, [&](OnlineSoftmaxOp softmax) {
    return b.constant(-INFINITY, softmax.getLse().getType());
  });
  IRRewriter rewriter(b.getContext());
  loop = loop.carryAlso(rewriter, inits);
  for (auto [yielded, softmax] :
       llvm::zip(loop.getYieldedValuesMutable()->take_back(inits.size()), softmaxes))
    yielded.set(softmax.getLse());
  return loop;
}

/// A variable after `loop`, given what its plan makes of it and what it was as the body ended.
static Binding leaveLoop(Operation *loop, const Binding &planned, const Binding &last) {
  const Value lse = last.value.as<PendingLse>().value;
  if (lse && lse.getDefiningOp()->getParentOp() == loop)
    return {Value(loop->getResult(lse.use_begin()->getOperandNumber()))};
  if (planned.value == Object(Unavailable()) && last.value != planned.value)
    return {Unavailable{Reason::SetInLoop}};
  return {planned.value, planned.isSize && last.isSize};
}

Interpreter::OpenLoop Interpreter::openGrid(const Expr &target, const Iteration &grid) {
  if (emitter.isSpeculating() && !emitter.inGrid())
    fail("this grid is under a condition on a loaded value", "test the value inside the grid");
  tile::Builder &b = emitter.builder();
  SmallVector<GridOp> nest;
  for (auto [index, dimension] : llvm::enumerate(grid.dimensions)) {
    const AxisAttr axis =
        dimension.kind == Iteration::Kind::Tiles
            ? emitter.newAxis(variableOf(target, index, grid.dimensions.size()), dimension.tileSize)
            : nullptr;
    const Value lower = emitter.toValue(dimension.lower), upper = emitter.toValue(dimension.upper);
    emitter.enter(nest.emplace_back(GridOp::create(b, lower, upper, axis)).getBody());
  }
  std::vector<Object> indices;
  for (GridOp op : nest)
    indices.emplace_back(indexOf(b, op));
  return {nest.front(), indices.size() == 1 ? indices.front() : heap.tuple(indices)};
}

Interpreter::OpenLoop Interpreter::openTiles(const Expr &target, const Iteration &tiles,
                                             ValueRange inits) {
  tile::Builder &b = emitter.builder();
  const Value lower = emitter.toValue(tiles.lower), upper = emitter.toValue(tiles.upper);
  auto op = ForOp::create(b, lower, upper,
                          emitter.newAxis(variableOf(target, 0, 1), tiles.tileSize), inits);
  emitter.enter(op.getBody());
  return {op, b.positions(op.getIndex(), op.getAxis()), op.getRegionIterArgs()};
}

Interpreter::OpenLoop Interpreter::openRange(const Iteration &range, ValueRange inits) {
  // `scf.for` only counts up, so any other step is applied to the number of the trip.
  const bool countsUp = range.step.as<int64_t>() > 0;
  const Iteration counted =
      countsUp ? range : Iteration{.kind = range.kind, .upper = tripCount(range)};
  const Value lower = emitter.toValue(counted.lower), upper = emitter.toValue(counted.upper),
              step = emitter.toValue(counted.step);
  auto op = scf::ForOp::create(emitter.builder(), lower, upper, step, inits,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  emitter.enter(op.getBody());
  const Object index = op.getInductionVar();
  return {op, countsUp ? index : stepOf(emitter, range, index), op.getRegionIterArgs()};
}

// The body is first emitted as if no variable changed. Each change that shows widens the plan, and
// the body is emitted again, until the plan holds.
void Interpreter::emitLoop(const Stmt &statement, const Iteration &iteration) {
  tile::Builder &b = emitter.builder();
  const Expr &target = *statement.targets[0];
  const bool isGrid = iteration.kind == Iteration::Kind::Grid;
  Variables before = scope->variables;
  forgetTargets(target, before);
  std::vector<Merge> merges(before.size());
  auto flatten = [&](const Variables &variables) {
    SmallVector<Value> values;
    for (auto [merge, binding] : llvm::zip(merges, variables.values()))
      merge.flatten(emitter, binding.value, values);
    return values;
  };
  auto rebuild = [&](ValueRange values) {
    Variables variables = before;
    for (auto [merge, binding] : llvm::zip(merges, variables.values()))
      binding.value = merge.rebuild(heap, binding.value, values);
    return variables;
  };

  OpenLoop open;
  for (bool changed = true; changed;) {
    spend(std::ssize(before));
    const Emitter::Checkpoint entry = emitter.beginAttempt();
    open = isGrid ? openGrid(target, iteration)
           : iteration.kind == Iteration::Kind::Tiles
               ? openTiles(target, iteration, flatten(before))
               : openRange(iteration, flatten(before));
    scope->variables = rebuild(open.carried);
    runIteration(statement, open.index);

    changed = false;
    for (auto [merge, first, last] : llvm::zip(merges, before.values(), scope->variables.values()))
      if (!first.value.is<Unavailable>())
        changed |=
            isGrid ? merge.forbidChange(emitter, first.value, last.value, {Reason::ChangedInGrid})
                   : merge.widen(emitter, entry, first.value, last.value);
    if (changed) {
      b.setInsertionPointAfter(open.op);
      open.op->erase();
      emitter.discardAttempt(entry);
    }
  }
  emitter.keepAttempt();

  Operation *closed = open.op;
  if (auto tiles = dyn_cast<ForOp>(closed)) {
    YieldOp::create(b, flatten(scope->variables));
    closed = carryLogSumExps(b, tiles);
  } else if (!isGrid) {
    scf::YieldOp::create(b, flatten(scope->variables));
  }
  b.setInsertionPointAfter(closed);
  Variables after = rebuild(closed->getResults());
  for (auto [binding, last] : llvm::zip(after.values(), scope->variables.values()))
    binding = leaveLoop(closed, binding, last);
  scope->variables = std::move(after);
}

} // namespace attile::frontend
