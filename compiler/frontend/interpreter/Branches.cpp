// The `if` statement. Outside any grid, it is decided at compile time unless it tests a load.
#include "compiler/frontend/emit/Arithmetic.h"
#include "compiler/frontend/emit/Reductions.h"
#include "compiler/frontend/interpreter/Interpreter.h"
#include "compiler/frontend/interpreter/Merge.h"

using namespace mlir;

namespace attile::frontend {

using Reason = Unavailable::Reason;

Object Interpreter::conditionOf(const Stmt &statement) {
  const Object condition = evaluate(*statement.value);
  moveTo(statement.value->position);
  const Object truth = truthOf(emitter, condition);
  if (!truth.isScalar())
    failKind("the condition of an 'if'", "a scalar", truth,
             "choose for each element with where(condition, a, b), or reduce with any or all");
  if (emitter.inGrid() || !emitter.isHost(truth))
    return truth;
  return emitter.specialize(truth, "a condition");
}

std::optional<Object> Interpreter::branch(const Stmt &statement, Value condition,
                                          const Agenda &rest) {
  struct Side {
    Variables variables;
    Object result;
  };
  tile::Builder &b = emitter.builder();
  const Emitter::Checkpoint entry = emitter.checkpoint();
  spend(std::ssize(scope->variables));
  const Variables before = scope->variables;
  const std::array<Value, 2> holds = {condition, b.invert(condition)};

  // The types of the results are not known until both sides are emitted.
  auto draft =
      scf::IfOp::create(b, TypeRange(), condition, /*addThenBlock=*/true, /*addElseBlock=*/true);
  std::array<Side, 2> sides;
  for (auto [index, side] : llvm::enumerate(sides)) {
    scope->variables = before;
    emitter.enter(draft.getBody(index));
    emitter.conditions.push_back({holds[index], /*isBranch=*/true});
    side.result = execute(agendaOf(index ? statement.otherwise : statement.body,
                                   statement.containsReturn ? rest : Agenda()))
                      .value_or(None());
    emitter.conditions.pop_back();
    side.variables = scope->variables;
  }
  moveTo(statement.position);

  b.setInsertionPoint(draft);
  for (auto [first, second] : llvm::zip(sides[0].variables.values(), sides[1].variables.values()))
    joinLse(emitter, heap, condition, first.value, second.value);
  joinLse(emitter, heap, condition, sides[0].result, sides[1].result);

  Merge result;
  result.widen(emitter, entry, sides[0].result, sides[1].result);
  std::vector<Merge> merges(before.size());
  for (auto [merge, first, second] :
       llvm::zip(merges, sides[0].variables.values(), sides[1].variables.values())) {
    const bool isOneSided = first.value.is<Unavailable>() != second.value.is<Unavailable>();
    if (isOneSided)
      merge.forbidChange(emitter, first.value, second.value, {Reason::SetInBranch});
    else
      merge.widen(emitter, entry, first.value, second.value);
  }
  SmallVector<Value> yielded;
  for (auto [index, side] : llvm::enumerate(sides)) {
    b.setInsertionPointToEnd(draft.getBody(index));
    yielded.clear();
    result.flatten(emitter, side.result, yielded);
    for (auto [merge, binding] : llvm::zip(merges, side.variables.values()))
      merge.flatten(emitter, binding.value, yielded);
    scf::YieldOp::create(b, yielded);
  }

  b.setInsertionPointAfter(draft);
  auto choice = scf::IfOp::create(b, ValueRange(yielded).getTypes(), condition,
                                  /*addThenBlock=*/false, /*addElseBlock=*/false);
  choice.getThenRegion().takeBody(draft.getThenRegion());
  choice.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();

  ValueRange results = choice.getResults();
  const Object returned = result.rebuild(heap, sides[0].result, results);
  for (auto [merge, first, binding] :
       llvm::zip(merges, sides[0].variables.values(), scope->variables.values())) {
    binding.value = merge.rebuild(heap, first.value, results);
    binding.isSize &= first.isSize;
  }
  if (returned.is<Unavailable>())
    fail(fmt::format(
             "the function returns {} on one side of this run-time 'if', and {} on the other",
             describe(sides[0].result), describe(sides[1].result)),
         "return numbers, or tiles over axes made before the 'if', on both sides");
  return statement.containsReturn ? std::optional(returned) : std::nullopt;
}

} // namespace attile::frontend
