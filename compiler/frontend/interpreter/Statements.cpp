// Statements in sequence, and those that have no body.
#include "compiler/frontend/emit/Arithmetic.h"
#include "compiler/frontend/emit/Tensors.h"
#include "compiler/frontend/interpreter/Interpreter.h"

using namespace mlir;

namespace attile::frontend {

using Kind = Expr::Kind;

Interpreter::Agenda Interpreter::agendaOf(const Suite &suite, Agenda rest) {
  llvm::append_range(rest, llvm::reverse(suite));
  return rest;
}

std::optional<Object> Interpreter::execute(Agenda agenda) {
  const auto level = nest();
  spend(std::ssize(agenda));
  while (!agenda.empty()) {
    const Stmt &statement = *agenda.back();
    agenda.pop_back();
    moveTo(statement.position);
    if (statement.kind == Stmt::Kind::Return) {
      lastReturn = statement.position;
      return evaluate(*statement.value);
    }
    if (statement.kind != Stmt::Kind::If) {
      executeSimple(statement);
      continue;
    }
    const Object truth = conditionOf(statement);
    if (truth.is<bool>()) {
      const Suite &taken = truth.as<bool>() ? statement.body : statement.otherwise;
      spend(std::ssize(taken));
      agenda = agendaOf(taken, std::move(agenda));
    } else if (std::optional<Object> result = branch(statement, truth.as<Value>(), agenda)) {
      return result;
    }
  }
  return std::nullopt;
}

void Interpreter::executeSimple(const Stmt &statement) {
  switch (statement.kind) {
  case Stmt::Kind::Expression: evaluate(*statement.value); return;
  case Stmt::Kind::Assign: {
    const Object value = evaluate(*statement.value);
    for (const Expr *target : statement.targets)
      assign(*target, value, statement.value);
    return;
  }
  case Stmt::Kind::Update: return update(statement);
  case Stmt::Kind::Assert: return check(statement);
  case Stmt::Kind::For: return loop(statement);
  case Stmt::Kind::Define: return define(statement);
  case Stmt::Kind::Import: return bindImport(*statement.import);
  case Stmt::Kind::If:
  case Stmt::Kind::Return: llvm_unreachable("these change the agenda");
  }
}

/// The `t.shape` that `source` is or is a part of, or null.
static const Expr *shapeIn(const Expr *source) {
  while (source && source->kind == Kind::Subscript)
    source = source->operands[0];
  return source && source->kind == Kind::Attribute && source->text == "shape" ? source : nullptr;
}

static std::string describeShape(const Expr &shape) {
  const Expr &tensor = *shape.operands[0];
  return tensor.kind == Kind::Name ? fmt::format("'{}'", tensor.text) : "the tensor";
}

void Interpreter::assign(const Expr &target, const Object &value, const Expr *source) {
  spend(1);
  moveTo(target.position);
  if (target.kind == Kind::Name)
    return bind(target.text, value, source);
  if (target.kind == Kind::Tuple)
    return unpack(target, value, source);
  const Value tensor = expectStorable(target);
  store(emitter, tensor, evaluate(*target.operands[1]), value, /*adds=*/false);
}

void Interpreter::bind(StringRef name, const Object &value, const Expr *source) {
  Binding &binding = scope->variables[name];
  const Expr *shape = name == "_" ? nullptr : shapeIn(source);
  if (!shape || !binding.isSize || binding.value.is<Unavailable>()) {
    binding = {value, shape != nullptr};
    return;
  }
  const std::string message = fmt::format(
      "the shape of {} disagrees with the earlier value of '{}'", describeShape(*shape), name);
  const std::string remedy =
      fmt::format("pass tensors that agree in '{}', or use another name", name);
  if (itemsOf(binding.value).size() != itemsOf(value).size())
    fail(message, remedy);
  for (auto [earlier, later] : llvm::zip(itemsOf(binding.value), itemsOf(value))) {
    const Value first = emitter.toValue(expectInteger(emitter, earlier, "a size")),
                second = emitter.toValue(expectInteger(emitter, later, "a size"));
    emitter.require(emitter.builder().eq(first, second), message, remedy, {first, second});
  }
}

void Interpreter::unpack(const Expr &targets, const Object &value, const Expr *source) {
  if (!value.is<const Tuple *>())
    failKind("an unpacked value", "a tuple", value,
             "assign it to one name; a grid of one item gives its index, not a tuple");
  auto isStarred = [](const Expr *item) { return item->kind == Kind::Starred; };
  ArrayRef<Object> items = itemsOf(value);
  const bool hasStar = llvm::any_of(targets.operands, isStarred);
  const size_t named = targets.operands.size() - hasStar;
  if (hasStar ? items.size() < named : items.size() != named) {
    if (const Expr *shape = shapeIn(source); shape && shape == source)
      fail(fmt::format("{} has {}, but the kernel expects {}", describeShape(*shape),
                       counted(items.size(), "dimension"), named),
           "pass a tensor with one dimension for each name here");
    fail(fmt::format("cannot unpack {} into {}", describe(value), counted(named, "name")),
         "write one name for each item");
  }

  const size_t surplus = items.size() - named;
  const bool isPairwise = source && source->kind == Kind::Tuple && !hasStar &&
                          llvm::none_of(source->operands, isStarred);
  for (auto [index, target] : llvm::enumerate(targets.operands)) {
    const Expr *part = isPairwise ? source->operands[index] : shapeIn(source) ? source : nullptr;
    if (isStarred(target))
      assign(*target->operands[0], heap.tuple(items.take_front(surplus)), part);
    else
      assign(*target, items.front(), part);
    items = items.drop_front(isStarred(target) ? surplus : 1);
  }
}

Value Interpreter::expectStorable(const Expr &target) {
  const Object tensor = evaluate(*target.operands[0]);
  if (!tensor.isTensor())
    failKind("the target of a store", "a tensor", tensor,
             "tiles and tuples never change; make a new tile with where(condition, a, b)");
  return tensor.as<Value>();
}

void Interpreter::update(const Stmt &statement) {
  const Expr &target = *statement.targets[0];
  if (target.kind == Kind::Name) {
    const Object before = evaluate(target);
    return bind(target.text, binary(statement.symbol, before, evaluate(*statement.value)), nullptr);
  }
  const Value tensor = expectStorable(target);
  const Object index = evaluate(*target.operands[1]);
  if (statement.symbol == "+" || statement.symbol == "-") {
    const Object term = evaluate(*statement.value);
    return store(emitter, tensor, index,
                 statement.symbol == "+" ? term : applyUnary(emitter, "-", term), /*adds=*/true);
  }
  const Object before = load(emitter, tensor, index);
  store(emitter, tensor, index, binary(statement.symbol, before, evaluate(*statement.value)),
        /*adds=*/false);
}

void Interpreter::check(const Stmt &statement) {
  constexpr StringRef kRemedy = "pass arguments for which this condition holds";
  const Object condition = evaluate(*statement.value);
  if (condition.is<const Tuple *>())
    fail("a tuple is always true", "write 'assert condition, \"message\"' without brackets");
  const Object truth = truthOf(emitter, condition);
  const Object message =
      statement.message ? evaluate(*statement.message) : StringRef("assertion failed");
  if (!message.is<StringRef>())
    failKind("the message of an assert", "a string", message);
  if (emitter.hasKernel())
    emitter.require(emitter.toValue(truth), message.as<StringRef>(), kRemedy);
  else if (!truth.as<bool>())
    fail(message.as<StringRef>().str(), "change the constants that this condition reads");
}

void Interpreter::define(const Stmt &statement) {
  Object function = makeClosure(*statement.definition);
  for (const Expr *decorator : llvm::reverse(statement.decorators)) {
    moveTo(decorator->position);
    function = call(evaluate(*decorator), {{function}}, *decorator);
  }
  bind(statement.definition->name, function, nullptr);
}

void Interpreter::bindImport(const Import &import) {
  if (!imports.contains(&import))
    return;
  const Namespace module = imports.at(&import);
  if (import.names.empty())
    bind(import.alias, module, nullptr);
  for (const Import::Name &item : import.names) {
    moveTo(item.position);
    spend(1);
    if (item.name != "*") {
      bind(item.alias, memberOf(module, item.name), nullptr);
    } else if (module.scope) {
      spend(std::ssize(module.scope->variables));
      for (const auto &[name, binding] : module.scope->variables)
        if (!name.starts_with("_") && !binding.value.is<Unavailable>())
          bind(name, binding.value, nullptr);
    }
  }
}

} // namespace attile::frontend
