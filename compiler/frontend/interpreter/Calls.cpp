// Matching arguments to parameters, and inlining.
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/interpreter/Interpreter.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace attile::frontend {
namespace {

/// What matching needs to know of a function, built in or not.
struct Signature {
  StringRef name;
  ArrayRef<Parameter> parameters;
  ArrayRef<std::optional<Object>> defaults;

  [[noreturn]] void failWith(const std::string &problem) const {
    SmallVector<std::string> names;
    for (const Parameter &parameter : parameters)
      names.push_back(parameter.name.str() + (parameter.isKeywordOnly ? "=..." : ""));
    std::string remedy = fmt::format("call it as {}({})", name, fmt::join(names, ", "));
    if (name == "min" || name == "max")
      remedy += fmt::format("; for two values, use {}imum(x, y)", name);
    fail(fmt::format("{} {}", name, problem), remedy);
  }

  /// One value for each parameter.
  std::vector<Object> match(ArrayRef<Object> positional,
                            ArrayRef<std::pair<StringRef, Object>> keywords) const {
    const size_t most =
        llvm::count_if(parameters, [](const Parameter &p) { return !p.isKeywordOnly; });
    if (positional.size() > most)
      failWith(fmt::format("takes {}, but gets {}", counted(most, "positional argument"),
                           positional.size()));
    std::vector<std::optional<Object>> given(positional.begin(), positional.end());
    given.resize(parameters.size());
    for (const auto &[keyword, value] : keywords) {
      const auto *parameter = std::ranges::find(parameters, keyword, &Parameter::name);
      if (parameter == parameters.end())
        failWith(fmt::format("has no parameter '{}'", keyword));
      if (std::exchange(given[parameter - parameters.begin()], value))
        failWith(fmt::format("gets two values for '{}'", keyword));
    }
    std::vector<Object> values;
    for (auto [parameter, argument, fallback] : llvm::zip_equal(parameters, given, defaults)) {
      const std::optional<Object> &value = argument ? argument : fallback;
      if (!value)
        failWith(fmt::format("needs a value for '{}'", parameter.name));
      values.push_back(*value);
    }
    return values;
  }
};

} // namespace

const Closure *Interpreter::makeClosure(const Definition &definition) {
  spend(std::ssize(definition.parameters));
  Closure closure{&definition, scope};
  for (const Parameter &parameter : definition.parameters)
    closure.defaults.push_back(
        parameter.defaultValue ? std::optional(evaluate(*parameter.defaultValue)) : std::nullopt);
  return &heap.closures.emplace_back(std::move(closure));
}

Interpreter::Arguments Interpreter::evaluateArguments(const Expr &call) {
  const ArrayRef<Expr *> all = ArrayRef(call.operands).drop_front();
  const ArrayRef<Expr *> positional =
      all.take_until([](const Expr *e) { return e->kind == Expr::Kind::Keyword; });
  Arguments arguments{evaluateItems(positional)};
  for (const Expr *keyword : all.drop_front(positional.size()))
    arguments.keywords.emplace_back(keyword->text, evaluate(*keyword->operands[0]));
  if (std::cmp_greater(arguments.positional.size() + arguments.keywords.size(), kMaxTupleItems))
    fail(fmt::format("this call has more than {} arguments", kMaxTupleItems),
         "keep data in a tensor");
  return arguments;
}

Object Interpreter::evaluateCall(const Expr &site) {
  const Expr &function = *site.operands[0];
  if (function.kind != Expr::Kind::Attribute) {
    const Object callee = evaluate(function);
    return call(callee, evaluateArguments(site), site);
  }
  const Object receiver = evaluate(*function.operands[0]);
  if (function.text != "to" || receiver.is<Namespace>()) {
    const Object callee = attribute(receiver, function.text);
    return call(callee, evaluateArguments(site), site);
  }
  const Arguments arguments = evaluateArguments(site);
  const Parameter parameter{"dtype"};
  const std::optional<Object> noDefault;
  return castTo(
      emitter, receiver,
      Signature{".to", parameter, noDefault}.match(arguments.positional, arguments.keywords)[0]);
}

Object Interpreter::call(const Object &callee, const Arguments &arguments, const Expr &site) {
  if (const auto *closure = callee.as<const Closure *>()) {
    const Signature signature{closure->definition->name, closure->definition->parameters,
                              closure->defaults};
    spend(std::ssize(arguments.keywords) * std::ssize(signature.parameters) / 16);
    return inlineCall(*closure, signature.match(arguments.positional, arguments.keywords), site);
  }
  const auto *builtin = callee.as<const Builtin *>();
  if (!builtin)
    failKind("a called value", "a function", callee,
             callee.is<ElementType>() ? "cast with x.to(dtype)"
             : callee.isTensor()      ? "load with square brackets, as in t[i, j]"
                                      : "check whether a variable hides the function");
  if (!builtin->isVariadic) {
    const Signature signature{builtin->name, builtin->parameters, builtin->defaults};
    return builtin->call(
        {emitter, heap, signature.match(arguments.positional, arguments.keywords), site.variable});
  }
  if (arguments.positional.empty() || !arguments.keywords.empty())
    fail(fmt::format("{} takes one or more positional arguments", builtin->name),
         fmt::format("call it as {}", builtin->signature));
  return builtin->call({emitter, heap, arguments.positional, site.variable});
}

Object Interpreter::inlineCall(const Closure &callee, ArrayRef<Object> arguments,
                               const Expr &site) {
  // A function may be entered again through a lambda that it was given, but not from one place.
  const bool isRecursive = (!frames.empty() && frames.back().callee == &callee) ||
                           llvm::any_of(frames, [&](const Frame &frame) {
                             return frame.callee == &callee && frame.call == &site;
                           });
  if (isRecursive)
    fail(fmt::format("'{}' calls itself, and functions are inlined", callee.definition->name),
         "use a loop over range(n)");
  if (std::ssize(frames) == kMaxInliningDepth)
    fail(fmt::format("calls nest more than {} deep", kMaxInliningDepth),
         "use a loop over range(n)");

  std::vector<Object> values = arguments;
  for (auto [parameter, value] : llvm::zip(callee.definition->parameters, values))
    if (parameter.isConstexpr)
      value = makeConstexpr(emitter, heap, value, fmt::format("the argument '{}'", parameter.name));
  const Position outer = here, outerReturn = lastReturn;
  frames.push_back(
      {&callee, &site, emitter.hasKernel() ? LocationAttr(emitter.builder().getLoc()) : nullptr});
  const Object result = runBody(callee, values);
  frames.pop_back();
  lastReturn = outerReturn;
  moveTo(outer);
  return result;
}

Object Interpreter::runBody(const Closure &callee, ArrayRef<Object> arguments) {
  const llvm::SaveAndRestore inside(scope, &newScope(*callee.definition, callee.scope));
  for (auto [parameter, value] : llvm::zip_equal(callee.definition->parameters, arguments))
    scope->variables[parameter.name].value = value;
  return execute(agendaOf(callee.definition->body)).value_or(None());
}

} // namespace attile::frontend
