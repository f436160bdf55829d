// Runs source at compile time. What is known then is computed and functions are inlined; whatever
// depends on a run-time value becomes IR.
#pragma once

#include "compiler/frontend/emit/Builtins.h"

#include <llvm/Support/SaveAndRestore.h>

namespace attile::frontend {

/// What each import statement refers to.
using Imports = llvm::DenseMap<const Import *, Namespace>;

class Interpreter {
public:
  Interpreter(Emitter &emitter, Heap &heap, const Imports &imports)
      : emitter(emitter), heap(heap), imports(imports) {}

  /// Runs the statements of a file, and returns its variables.
  const Scope &runFile(const Definition &file);
  /// Emits the body of a kernel, and ends the emitter's function.
  void runKernel(const Closure &kernel, llvm::ArrayRef<Object> arguments);

private:
  /// Statements still to run, the next one last.
  using Agenda = std::vector<const Stmt *>;

  struct Frame {
    const Closure *callee;
    const Expr *call;
    /// Of the call, inside those of its callers. Null outside a kernel.
    mlir::LocationAttr location;
  };

  struct Arguments {
    std::vector<Object> positional;
    std::vector<std::pair<llvm::StringRef, Object>> keywords;
  };

  /// A new grid or loop, in whose body the builder stands.
  struct OpenLoop {
    mlir::Operation *op = nullptr;
    Object index;
    mlir::ValueRange carried;
  };

  static constexpr const char *kNeedsGrid = "move it inside a grid, such as 'for _ in grid(1)'";

  // Interpreter.cpp: places, limits and names.
  /// Runs `action`, and gives the current place to an error that has none.
  void locatingErrors(llvm::function_ref<void()> action);
  void moveTo(Position position);
  void spend(int64_t work);
  /// Counts one level of nesting for as long as the result lives.
  llvm::SaveAndRestore<int64_t> nest();
  Scope &newScope(const Definition &definition, const Scope *parent);
  Object lookup(llvm::StringRef name);
  Object memberOf(Namespace module, llvm::StringRef name);

  // Expressions.cpp
  Object evaluate(const Expr &expr);
  Object evaluateHere(const Expr &expr);
  std::vector<Object> evaluateItems(llvm::ArrayRef<Expr *> items);
  Object binary(llvm::StringRef symbol, const Object &a, const Object &b);
  Object attribute(const Object &object, llvm::StringRef name);
  Object subscript(const Object &object, const Expr &index);
  Object slice(const Tuple &tuple, const Expr &bounds);
  int64_t constantInteger(const Expr &expr, llvm::StringRef what);
  Object compare(const Object &left, llvm::ArrayRef<Expr *> links);
  /// `left and right()` or `left or right()`.
  Object logical(bool isAnd, const Object &left, bool rightCalls,
                 llvm::function_ref<Object()> right);
  Object conditional(const Expr &expr);
  /// The truth of a condition whose operands may call functions, as a constant where it must be.
  Object decide(const Object &condition, bool operandsCall);
  Object evaluateIf(const Object &truth, llvm::function_ref<Object()> operand);
  Object select(const Object &truth, const Object &ifTrue, const Object &ifFalse);

  // Calls.cpp
  const Closure *makeClosure(const Definition &definition);
  Object evaluateCall(const Expr &call);
  Arguments evaluateArguments(const Expr &call);
  Object call(const Object &callee, const Arguments &arguments, const Expr &site);
  Object inlineCall(const Closure &callee, llvm::ArrayRef<Object> arguments, const Expr &site);
  Object runBody(const Closure &callee, llvm::ArrayRef<Object> arguments);

  // Statements.cpp
  /// What the statements returned, if they did.
  std::optional<Object> execute(Agenda agenda);
  static Agenda agendaOf(const Suite &suite, Agenda rest = {});
  void executeSimple(const Stmt &statement);
  /// `source` is the expression that gave `value`, if there is one.
  void assign(const Expr &target, const Object &value, const Expr *source = nullptr);
  void bind(llvm::StringRef name, const Object &value, const Expr *source);
  void unpack(const Expr &targets, const Object &value, const Expr *source);
  mlir::Value expectStorable(const Expr &target);
  void update(const Stmt &statement);
  void check(const Stmt &statement);
  void define(const Stmt &statement);
  void bindImport(const Import &import);

  // Branches.cpp
  /// The truth of the condition of an `if`: a constant, or a scalar inside a grid.
  Object conditionOf(const Stmt &statement);
  /// Emits an `scf.if`. If the statement can return, each side also runs `rest`.
  std::optional<Object> branch(const Stmt &statement, mlir::Value condition, const Agenda &rest);

  // Loops.cpp
  void loop(const Stmt &statement);
  void unroll(const Stmt &statement, llvm::ArrayRef<Object> items);
  std::vector<Object> stepsOnHost(const Iteration &range);
  Object tripCount(const Iteration &range);
  void runIteration(const Stmt &statement, const Object &index);
  OpenLoop openGrid(const Expr &target, const Iteration &grid);
  OpenLoop openTiles(const Expr &target, const Iteration &tiles, mlir::ValueRange inits);
  OpenLoop openRange(const Iteration &range, mlir::ValueRange inits);
  void emitLoop(const Stmt &statement, const Iteration &iteration);

  Emitter &emitter;
  Heap &heap;
  const Imports &imports;

  Scope *scope = nullptr;
  Position here;
  /// The last `return` that ran.
  Position lastReturn;
  std::vector<Frame> frames;
  int64_t depth = 0, steps = 0;
};

} // namespace attile::frontend
