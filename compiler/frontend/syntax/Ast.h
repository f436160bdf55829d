// The syntax tree of one file.
#pragma once

#include "compiler/frontend/Source.h"

#include <llvm/ADT/SetVector.h>

#include <variant>

namespace attile::frontend {

struct Definition;

struct Expr {
  enum class Kind : uint8_t {
    Literal,
    Name,        // text
    Tuple,       // operands...
    Starred,     // *operand
    Keyword,     // text=operand, in a call
    Attribute,   // operand.text
    Subscript,   // operand[operand]
    Slice,       // operand:operand:operand, with None for what is left out
    Call,        // operand(operands...)
    Unary,       // text operand
    Binary,      // operand text operand
    Logical,     // the same, for `and` and `or`
    Comparison,  // operand links...
    Link,        // text operand, in a comparison
    Conditional, // operand if operand else operand
    Lambda,
  };

  Kind kind;
  /// Where the expression starts.
  Position position;
  llvm::StringRef text;
  std::vector<Expr *> operands;
  std::variant<std::monostate, bool, int64_t, double, std::string> literal;
  const Definition *lambda = nullptr;
  /// The variable that this expression is assigned to, after which a new axis is named.
  llvm::StringRef variable;
  bool containsCall = false;
};

struct Import {
  struct Name {
    llvm::StringRef name, alias;
    Position position;
  };

  Position position;
  std::string module;
  /// `from module import names`, where a name may be "*"; or else `import module as alias`.
  std::vector<Name> names;
  llvm::StringRef alias;
};

struct Stmt;
using Suite = std::vector<const Stmt *>;

struct Stmt {
  enum class Kind : uint8_t {
    Expression, // value
    Assign,     // targets... = value
    Update,     // target symbol= value
    Assert,     // assert value, message
    Return,     // return value
    If,         // if value: body, else: otherwise
    For,        // for target in value: body
    Define,     // @decorators... def definition
    Import,
  };

  Kind kind;
  Position position;
  const Expr *value = nullptr, *message = nullptr;
  std::vector<const Expr *> targets, decorators;
  llvm::StringRef symbol;
  Suite body, otherwise;
  const Definition *definition = nullptr;
  const Import *import = nullptr;
  bool containsReturn = false;
};

struct Parameter {
  llvm::StringRef name;
  Position position;
  const Expr *defaultValue = nullptr;
  bool isConstexpr = false, isKeywordOnly = false;
};

/// A function, a lambda or a whole file.
struct Definition {
  llvm::StringRef name;
  Position position;
  std::vector<Parameter> parameters;
  Suite body;
  /// The parameters, then every other name that the body binds.
  llvm::SetVector<llvm::StringRef> locals;
};

/// Owns every node in flat lists, so that freeing a deep tree does not recurse.
struct Ast {
  const Definition &root() const { return definitions.front(); }

  std::deque<Expr> expressions;
  std::deque<Stmt> statements;
  std::deque<Definition> definitions;
  /// Those inside functions too.
  std::deque<Import> imports;
};

} // namespace attile::frontend
