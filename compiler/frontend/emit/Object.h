// What a name or an expression stands for while a kernel is being compiled.
#pragma once

#include "compiler/Argument.h"
#include "compiler/frontend/syntax/Ast.h"
#include "dialects/tile/Tile.h"

#include <llvm/ADT/MapVector.h>

namespace attile::frontend {

struct Builtin;
struct Closure;
struct Iteration;
struct Scope;
struct Tuple;

using None = std::monostate;

/// An imported file, or with a null scope the built-in names.
struct Namespace {
  const Scope *scope = nullptr;
  bool operator==(const Namespace &) const = default;
};

/// The `lse` of a softmax whose loop is still open. It may be passed around, but not used.
struct PendingLse {
  mlir::Value value;
  bool operator==(const PendingLse &) const = default;
};

/// Stands in a variable that may not be read, and says why.
struct Unavailable {
  enum class Reason : uint8_t {
    Unset,
    SetInLoop,
    SetInBranch,
    ChangedInGrid,
    Varies,
    HasInnerAxis
  };

  Reason reason = Reason::Unset;
  /// The axis, for `HasInnerAxis`.
  llvm::StringRef axis;
  bool operator==(const Unavailable &) const = default;
};

/// Numbers known at compile time are held directly. An `mlir::Value` is a tensor, a tile or a
/// run-time scalar; an axis is the result of a `tile.positions`. Copies are cheap.
struct Object : std::variant<None, bool, int64_t, double, ElementType, llvm::StringRef, mlir::Value,
                             const Tuple *, const Closure *, const Builtin *, const Iteration *,
                             Namespace, PendingLse, Unavailable> {
  using variant::variant;

  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(*this);
  }
  /// The `T` that this holds, or else a null one.
  template <typename T>
  T as() const {
    return is<T>() ? std::get<T>(*this) : T();
  }

  bool isConstant() const { return is<bool>() || is<int64_t>() || is<double>(); }
  bool isTensor() const;
  /// A constant, a scalar or a tile.
  bool isNumeric() const { return isConstant() || (is<mlir::Value>() && !isTensor()); }
  bool isScalar() const { return isNumeric() && axes().empty(); }
  llvm::ArrayRef<tile::AxisAttr> axes() const;
};

struct Tuple {
  std::vector<Object> items;
  /// Counts the items of inner tuples too, so it bounds any walk over this one.
  int64_t weight;
};

struct Binding {
  Object value = Unavailable();
  /// It came from `.shape`, so the next size bound to this name must agree with it.
  bool isSize = false;
};

using Variables = llvm::MapVector<llvm::StringRef, Binding>;

/// The variables of a file, or of one call.
struct Scope {
  const Scope *parent = nullptr;
  Variables variables;
};

struct Closure {
  const Definition *definition;
  const Scope *scope;
  /// One for each parameter.
  std::vector<std::optional<Object>> defaults;
  bool isKernel = false;
};

/// What `grid`, `tiles` and `range` give to a `for`.
struct Iteration {
  enum class Kind : uint8_t { Grid, Tiles, Range };

  Kind kind;
  Object lower = int64_t{0}, upper, step = int64_t{1};
  int64_t tileSize = tile::AxisAttr::kUnsized;
  /// Of a grid: each is a range or tiles.
  std::vector<Iteration> dimensions;
};

/// Owns what objects point to, until the load or the emission that made them is dropped.
struct Heap {
  const Tuple *tuple(std::vector<Object> items);

  std::deque<Tuple> tuples;
  std::deque<Scope> scopes;
  std::deque<Closure> closures;
  std::deque<Iteration> iterations;
  /// Items of all tuples, which count as work.
  int64_t items = 0;
};

/// The items of a tuple; any other object is its own only item.
llvm::ArrayRef<Object> itemsOf(const Object &object);

/// The same constant, bit for bit, or the very same value.
bool identical(const Object &a, const Object &b);

llvm::StringRef nameOf(ElementType type);
/// For messages: "a tensor", "a tile of f32 over i, j".
std::string describe(const Object &object);
/// Fails with "`what` must be `expected`, but is ...".
[[noreturn]] void failKind(llvm::StringRef what, llvm::StringRef expected, const Object &actual,
                           llvm::StringRef remedy = "");

} // namespace attile::frontend
