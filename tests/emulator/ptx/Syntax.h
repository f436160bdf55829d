// PTX text as a tree. Names are not yet resolved, and every string points into the text.
#pragma once

#include "ptx/Type.h"

#include <array>
#include <map>
#include <vector>

namespace attile::emulator::syntax {

struct Operand {
  enum Kind : uint8_t {
    Name,    ///< name, !name or name+value
    Integer, ///< value
    Single,  ///< The bits of an f32 in value
    Double,  ///< The bits of an f64 in value
    List,    ///< {a, b} or a|b
    Address, ///< [a] or [a, {b, c}]
  };
  Kind kind = Name;
  bool negated = false;
  std::string_view name;
  uint64_t value = 0;
  std::vector<Operand> items;
};

struct Statement {
  std::string_view opcode; ///< With its modifiers.
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  unsigned scope = 0;
  unsigned line = 0;
  unsigned sourceLine = 0; ///< From the last .loc, or 0.
};

enum class Space : uint8_t { Generic, Global, Shared, Local, Param };

struct Variable {
  std::string_view name;
  Space space = Space::Global;
  bool external = false;
  uint64_t bytes = 0, alignment = 1;
  std::vector<uint8_t> initial;
};

/// One pair of braces. Scope 0 is the kernel's body.
struct Scope {
  unsigned parent = 0;
  std::map<std::string_view, Type> registers;
  std::map<std::string_view, std::pair<Type, uint64_t>> registerRanges; ///< %r<8>, by prefix.
  std::map<std::string_view, std::vector<Operand>> jumpTables;          ///< From .branchtargets.
  std::map<std::string_view, unsigned> labels;                          ///< To statement numbers.
};

struct Entry {
  std::string_view name;
  std::vector<Variable> variables; ///< The parameters first, in order.
  std::vector<Scope> scopes;
  std::vector<Statement> statements;
  std::map<std::string_view, std::array<unsigned, 3>> directives; ///< Such as .maxntid.
};

struct Module {
  std::vector<Variable> variables;
  std::vector<Entry> entries;
};

Module parse(std::string_view ptx);

} // namespace attile::emulator::syntax
