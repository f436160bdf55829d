// The interpreter's entry points, its sense of place, its limits and its lookup of names.
#include "compiler/frontend/interpreter/Interpreter.h"

#include "compiler/frontend/Frontend.h"
#include "compiler/frontend/Limits.h"

#include <llvm/ADT/StringSwitch.h>

using namespace mlir;

namespace attile::frontend {

const Scope &Interpreter::runFile(const Definition &file) {
  locatingErrors([&] {
    scope = &newScope(file, nullptr);
    execute(agendaOf(file.body));
  });
  return *scope;
}

void Interpreter::runKernel(const Closure &kernel, ArrayRef<Object> arguments) {
  locatingErrors([&] {
    lastReturn = kernel.definition->position;
    moveTo(lastReturn);
    const Object result = runBody(kernel, arguments);
    moveTo(lastReturn);
    SmallVector<Value> tensors;
    for (const Object &item : result.is<None>() ? ArrayRef<Object>() : itemsOf(result)) {
      if (!item.isTensor())
        failKind("a result of a kernel", "a tensor", item,
                 "store it in a tensor from empty(shape, dtype), and return that");
      tensors.push_back(item.as<Value>());
    }
    tile::Builder &b = emitter.builder();
    if (result.is<const Tuple *>())
      b.getInsertionBlock()->getParentOp()->setAttr(kReturnsTupleAttr, b.getUnitAttr());
    emitter.finish(tensors);
  });
}

// Neither `here` nor `frames` is restored while an error passes, so they still say where it arose.
void Interpreter::locatingErrors(llvm::function_ref<void()> action) {
  try {
    action();
  } catch (SourceError &error) {
    if (error.trace.empty()) {
      error.trace = {here};
      for (const Frame &frame : llvm::reverse(frames))
        error.trace.push_back(frame.call->position);
    }
    throw;
  }
}

void Interpreter::moveTo(Position position) {
  here = position;
  if (!emitter.hasKernel())
    return;
  tile::Builder &b = emitter.builder();
  const Location place = toLocation(b.getContext(), here);
  b.setLoc(frames.empty() ? place : CallSiteLoc::get(place, frames.back().location));
}

void Interpreter::spend(int64_t work) {
  steps += work;
  if (steps + heap.items > kMaxSteps || emitter.operationCount() > kMaxOperations)
    fail(fmt::format(
             "the kernel is too large once inlined: the limits are {} operations and {} steps",
             kMaxOperations, kMaxSteps),
         "use a loop inside a grid in place of repeated calls");
}

llvm::SaveAndRestore<int64_t> Interpreter::nest() {
  spend(1);
  if (depth == kMaxEvaluationDepth)
    fail(fmt::format("expressions nest more than {} levels deep once inlined", kMaxEvaluationDepth),
         "move inner parts into variables");
  return {depth, depth + 1};
}

Scope &Interpreter::newScope(const Definition &definition, const Scope *parent) {
  spend(std::ssize(definition.locals));
  Scope &inner = heap.scopes.emplace_back(Scope{parent});
  for (const StringRef name : definition.locals)
    inner.variables[name] = Binding();
  return inner;
}

[[noreturn]] static void failReading(StringRef name, Unavailable why) {
  using enum Unavailable::Reason;
  switch (why.reason) {
  case Unset:
    fail(fmt::format("'{}' is read before it is set", name),
         "set it first; a function that assigns to a name has its own variable of that name");
  case SetInLoop:
    fail(fmt::format("'{}' is set only inside a loop or a grid", name),
         "a value leaves a loop through a variable set before it, and a grid through a tensor");
  case SetInBranch:
    fail(fmt::format("'{}' is set on only one side of a run-time 'if'", name),
         "set it before the 'if', or on both sides");
  case ChangedInGrid:
    fail(fmt::format("'{}' is changed inside a grid, whose points run in parallel", name),
         "use a new name inside the grid, or add to a tensor with t[i] += x");
  case Varies:
    fail(fmt::format("'{}' changes at run time, but is not always a number or a tile", name),
         "use a new name, or make the condition known at compile time with constexpr(...)");
  case HasInnerAxis:
    fail(fmt::format("'{}' takes the axis '{}' out of the loop or branch that made it", name,
                     why.axis),
         fmt::format("reduce it away, as in sum(x, over={}), or make an arange further out",
                     why.axis));
  }
  llvm_unreachable("every reason has a message");
}

/// Advice for a name that is not among `known`.
static std::string remedyForUnknown(StringRef name, ArrayRef<StringRef> known) {
  const StringRef advice =
      llvm::StringSwitch<StringRef>(name)
          .Cases({"float", "int"}, "cast with .to(f32) or .to(i64); infinity is 'inf'")
          .Cases({"math", "torch", "np", "tl"}, "use the built-in functions, such as exp and sqrt")
          .Case("print", "store the value in a tensor, and return that")
          .Cases({"dot", "matmul"}, "multiply matrices with mma(x, y, over=axis)")
          .Case("softmax", "use online_softmax(s, over=axis)")
          .Default("");
  if (!advice.empty())
    return advice.str();
  constexpr size_t kLongest = 64;
  unsigned best = name.size() <= kLongest ? (name.size() + 1) / 3 + 1 : 0;
  StringRef nearest;
  for (const StringRef candidate : known)
    if (const unsigned distance =
            name.take_front(kLongest).edit_distance(candidate, true, kLongest);
        distance < best)
      std::tie(best, nearest) = std::pair(distance, candidate);
  return nearest.empty() ? "define it, import it, or pass it as an argument"
                         : fmt::format("did you mean '{}'?", nearest);
}

Object Interpreter::lookup(StringRef name) {
  const auto builtin = builtinNames().find(name);
  for (const Scope *outer = scope; outer; outer = outer->parent) {
    const auto found = outer->variables.find(name);
    if (found == outer->variables.end())
      continue;
    const Object &value = found->second.value;
    if (!value.is<Unavailable>())
      return emitter.simplify(value);
    // A built-in name stays in scope until a variable hides it, as in `sum = sum(x, over=d)`.
    if (builtin == builtinNames().end() ||
        value.as<Unavailable>().reason != Unavailable::Reason::Unset)
      failReading(name, value.as<Unavailable>());
  }
  if (builtin != builtinNames().end())
    return builtin->second;

  SmallVector<StringRef> known;
  for (const Scope *outer = scope; outer; outer = outer->parent)
    llvm::append_range(known, outer->variables.keys());
  llvm::append_range(known, builtinNames().keys());
  fail(fmt::format("unknown name '{}'", name), remedyForUnknown(name, known));
}

Object Interpreter::memberOf(Namespace module, StringRef name) {
  if (!module.scope && name == "language")
    return module;
  if (!module.scope && builtinNames().contains(name))
    return builtinNames().lookup(name);
  if (module.scope)
    if (const Object value = module.scope->variables.lookup(name).value; !value.is<Unavailable>())
      return value;
  const auto known = module.scope ? llvm::to_vector(module.scope->variables.keys())
                                  : llvm::to_vector(builtinNames().keys());
  fail(fmt::format("the module has no '{}'", name), remedyForUnknown(name, known));
}

} // namespace attile::frontend
