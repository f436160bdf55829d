// The names that are always in scope.
#pragma once

#include "compiler/frontend/emit/Emitter.h"

#include <functional>

namespace attile::frontend {

struct BuiltinCall {
  Emitter &emitter;
  Heap &heap;
  /// One for each parameter, or all that were given to a variadic function.
  llvm::ArrayRef<Object> arguments;
  /// The variable that the result is assigned to, if any.
  llvm::StringRef variable;

  const Object &operator[](size_t index) const { return arguments[index]; }
};

struct Builtin {
  llvm::StringRef name;
  /// Shown in messages, as in "tiles(lo, hi=None, *, size=None)".
  llvm::StringRef signature;
  std::vector<Parameter> parameters;
  std::vector<std::optional<Object>> defaults;
  /// It takes one or more positional arguments.
  bool isVariadic = false;
  std::function<Object(const BuiltinCall &)> call;
};

const llvm::MapVector<llvm::StringRef, Object> &builtinNames();

/// `constexpr(object)`: guards every run-time scalar in it. Messages call it `what`.
Object makeConstexpr(Emitter &emitter, Heap &heap, const Object &object, llvm::StringRef what);
/// `number.to(dtype)`.
Object castTo(Emitter &emitter, const Object &number, const Object &dtype);

} // namespace attile::frontend
