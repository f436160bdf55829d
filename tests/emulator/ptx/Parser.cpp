#include "Fault.h"
#include "ptx/Syntax.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace attile::emulator::syntax {
namespace {

/// Splits PTX into words (names, numbers, opcodes with their modifiers), strings and punctuation.
class Lexer {
public:
  explicit Lexer(std::string_view ptx) : rest(ptx) { next(); }

  std::string_view peek() const { return token; }
  unsigned line() const { return tokenLine; }

  std::string_view next() {
    skipBlanks();
    tokenLine = restLine;
    const std::string_view previous = token;
    token = consume(tokenLength());
    return previous;
  }

private:
  std::string_view consume(size_t length) {
    const std::string_view taken = rest.substr(0, length);
    restLine += std::ranges::count(taken, '\n');
    rest.remove_prefix(taken.size());
    return taken;
  }

  void skipBlanks() {
    for (;;) {
      consume(rest.find_first_not_of(" \t\r\n"));
      if (rest.starts_with("//"))
        consume(rest.find('\n'));
      else if (rest.starts_with("/*"))
        consume(std::min(rest.find("*/"), rest.size()) + 2);
      else
        return;
    }
  }

  size_t tokenLength() const {
    size_t length = 0;
    if (rest.starts_with('"')) {
      for (length = 1; length < rest.size() && rest[length] != '"';)
        length += rest[length] == '\\' ? 2 : 1;
      return length + 1;
    }
    while (length < rest.size()) {
      const unsigned char c = rest[length];
      if (std::isalnum(c) || c == '_' || c == '.' || c == '$' || c == '%')
        ++length;
      else if (rest.substr(length, 2) == "::")
        length += 2;
      else
        break;
    }
    return std::max<size_t>(length, 1);
  }

  std::string_view rest, token;
  unsigned restLine = 1, tokenLine = 1;
};

class Parser : Lexer {
public:
  using Lexer::Lexer;

  Module parseModule() {
    Module module;
    if (peek() != ".version")
      expected("PTX text, starting with .version");
    while (!peek().empty()) {
      if (at({".version", ".target", ".address_size", ".file"}))
        skipLine();
      else if (accept(".section"))
        skipPast("}");
      else if (accept(".pragma"))
        skipPast(";");
      else if (at({".visible", ".weak"}))
        next();
      else if (accept(".entry"))
        module.entries.push_back(parseEntry());
      else
        module.variables.push_back(parseVariable()), expect(";");
    }
    return module;
  }

private:
  [[noreturn]] void expected(std::string_view what) const {
    fail(Status::InvalidPtx, "PTX line {}: expected {}, found '{}'", line(), what, peek());
  }
  bool at(std::initializer_list<std::string_view> words) const {
    return std::ranges::find(words, peek()) != words.end();
  }
  bool atNumber() const { return !peek().empty() && std::isdigit(static_cast<uint8_t>(peek()[0])); }
  bool accept(std::string_view word) { return peek() == word && (next(), true); }
  void expect(std::string_view word) {
    if (!accept(word))
      expected(text("'{}'", word));
  }
  void skipLine() {
    for (const unsigned start = line(); line() == start && !peek().empty();)
      next();
  }
  void skipPast(std::string_view word) {
    while (!peek().empty() && peek() != word)
      next();
    expect(word);
  }

  std::string_view parseName() {
    if (peek().empty() ||
        !(std::isalpha(static_cast<uint8_t>(peek()[0])) || peek().find_first_of("_$%") == 0))
      expected("a name");
    return next();
  }

  std::optional<Type> acceptType() {
    const std::optional<Type> type =
        peek().starts_with('.') ? parseType(peek().substr(1)) : std::nullopt;
    if (type)
      next();
    return type;
  }

  Operand parseNumber() {
    const bool minus = accept("-");
    if (!atNumber())
      expected("a number");
    std::string_view digits = peek();
    if (digits.ends_with('U'))
      digits.remove_suffix(1);
    const char prefix =
        digits.size() > 2 && digits[0] == '0' ? static_cast<char>(std::tolower(digits[1])) : '0';
    Operand number{.kind = prefix == 'f'   ? Operand::Single
                           : prefix == 'd' ? Operand::Double
                                           : Operand::Integer};
    std::from_chars_result result;
    if (digits.find('.') != std::string_view::npos) {
      double real = 0;
      result = std::from_chars(digits.begin(), digits.end(), real);
      number = {.kind = Operand::Double, .value = std::bit_cast<uint64_t>(real)};
    } else if (std::isalpha(prefix)) {
      result =
          std::from_chars(digits.begin() + 2, digits.end(), number.value, prefix == 'b' ? 2 : 16);
    } else {
      result =
          std::from_chars(digits.begin(), digits.end(), number.value, digits[0] == '0' ? 8 : 10);
    }
    if (result.ec != std::errc() || result.ptr != digits.end())
      expected("a number");
    if (minus && number.kind == Operand::Integer)
      number.value = -number.value;
    else if (minus)
      number.value ^= uint64_t{1} << (number.kind == Operand::Single ? 31 : 63);
    next();
    return number;
  }

  std::vector<Operand> parseOperands(std::string_view close) {
    std::vector<Operand> operands;
    if (accept(close))
      return operands;
    do
      operands.push_back(parseOperand());
    while (accept(","));
    expect(close);
    return operands;
  }

  Operand parseOperand() {
    if (accept("{"))
      return {.kind = Operand::List, .items = parseOperands("}")};
    if (accept("["))
      return {.kind = Operand::Address, .items = parseOperands("]")};
    if (atNumber() || peek() == "-")
      return parseNumber();
    Operand operand{.negated = accept("!"), .name = parseName()};
    if (accept("+") || peek() == "-")
      operand.value = parseNumber().value;
    if (accept("|"))
      return {.kind = Operand::List, .items = {operand, parseOperand()}};
    return operand;
  }

  Variable parseVariable() {
    static const std::map<std::string_view, Space> spaces = {{".global", Space::Global},
                                                             {".const", Space::Global},
                                                             {".shared", Space::Shared},
                                                             {".local", Space::Local},
                                                             {".param", Space::Param}};
    Variable variable{.external = accept(".extern")};
    if (!spaces.contains(peek()))
      expected("a kernel or a variable (functions must be inlined)");
    variable.space = spaces.at(next());
    if (accept(".align"))
      variable.alignment = parseNumber().value;
    const std::optional<Type> type = acceptType();
    if (!type)
      expected("a type");
    while (peek().starts_with('.') || atNumber()) // .ptr .global .align 16 describe the pointee.
      next();
    variable.name = parseName();
    variable.bytes = type->bytes();
    variable.alignment = std::max(variable.alignment, variable.bytes);
    while (accept("["))
      variable.bytes *= peek() == "]" ? 0 : parseNumber().value, expect("]");
    if (accept("=")) {
      const bool braced = accept("{");
      do {
        const uint64_t value = parseNumber().value;
        for (unsigned i = 0; i < type->bytes(); ++i)
          variable.initial.push_back(value >> 8 * i);
      } while (accept(","));
      if (braced)
        expect("}");
      variable.bytes = std::max<uint64_t>(variable.bytes, variable.initial.size());
    }
    return variable;
  }

  void parseRegisters(Scope &scope) {
    const std::optional<Type> type = acceptType();
    if (!type)
      expected("a register type of up to 64 bits");
    do {
      const std::string_view name = parseName();
      if (accept("<"))
        scope.registerRanges[name] = {*type, parseNumber().value}, expect(">");
      else
        scope.registers[name] = *type;
    } while (accept(","));
    expect(";");
  }

  void parseStatementOrLabel(Entry &entry, unsigned scope) {
    Statement statement{.scope = scope, .line = line(), .sourceLine = sourceLine};
    if (accept("@"))
      statement.guard = Operand{.negated = accept("!"), .name = parseName()};
    statement.opcode = parseName();
    if (accept(":")) {
      if (accept(".branchtargets"))
        entry.scopes[scope].jumpTables[statement.opcode] = parseOperands(";");
      else if (!entry.scopes[scope]
                    .labels.emplace(statement.opcode, entry.statements.size())
                    .second)
        fail(Status::InvalidPtx, "PTX line {}: label '{}' is defined twice", statement.line,
             statement.opcode);
      return;
    }
    statement.operands = parseOperands(";");
    entry.statements.push_back(std::move(statement));
  }

  void parseScope(Entry &entry, unsigned parent) {
    const unsigned scope = entry.scopes.size();
    entry.scopes.push_back({.parent = parent});
    while (!accept("}")) {
      if (accept("{"))
        parseScope(entry, scope);
      else if (accept(".reg"))
        parseRegisters(entry.scopes[scope]);
      else if (accept(".pragma"))
        skipPast(";");
      else if (accept(".loc"))
        next(), sourceLine = parseNumber().value, skipLine();
      else if (at({".shared", ".local"}))
        entry.variables.push_back(parseVariable()), expect(";");
      else if (!accept(";"))
        parseStatementOrLabel(entry, scope);
    }
  }

  Entry parseEntry() {
    Entry entry{.name = parseName()};
    if (accept("("))
      while (!accept(")"))
        entry.variables.push_back(parseVariable()), accept(",");
    while (peek().starts_with('.')) {
      std::array<unsigned, 3> &values = entry.directives[next()] = {1, 1, 1};
      for (unsigned i = 0; i < 3 && atNumber(); ++i)
        values[i] = parseNumber().value, accept(",");
    }
    expect("{");
    sourceLine = 0;
    parseScope(entry, 0);
    return entry;
  }

  unsigned sourceLine = 0;
};

} // namespace

Module parse(std::string_view ptx) { return Parser(ptx).parseModule(); }

} // namespace attile::emulator::syntax
