// The parser's view of tokens, and its messages for those that it did not expect.
#include "compiler/frontend/syntax/Parser.h"

#include "compiler/frontend/Limits.h"

using llvm::StringRef;

namespace attile::frontend {
namespace {

struct Refusal {
  StringRef token, remedy;
};

/// Python that Attile leaves out.
constexpr Refusal kRefusals[] = {
    {"while", "use 'for c in range(n)' with a bound on the number of steps"},
    {"break", "shorten the loop's range, or put the rest of its body under an 'if'"},
    {"continue", "put the rest of the loop's body under an 'if'"},
    {"class", "use functions and tuples"},
    {"try", "use 'assert' to refuse bad arguments"},
    {"raise", "use 'assert condition, \"message\"'"},
    {"with", "write the statements without it"},
    {"del", "remove it; values are freed when they are last used"},
    {"global", "return the new value instead"},
    {"nonlocal", "return the new value instead"},
    {"yield", "return a tuple instead"},
    {"async", "use a plain 'def' or 'for'"},
    {"await", "call the function directly"},
    {":=", "assign in a statement of its own"},
    {"@", "multiply matrices with mma(x, y, over=axis)"},
    {"@=", "multiply matrices with mma(x, y, over=axis)"},
    {"{", "use a tuple; there are no sets or dictionaries"},
    {"...", "write one subscript for each dimension"},
};

std::string describe(const Token &token) {
  switch (token.kind) {
  case Token::Kind::Newline: return "the end of the line";
  case Token::Kind::Indent: return "an indented line";
  case Token::Kind::Dedent: return "the end of the block";
  case Token::Kind::End: return "the end of the file";
  case Token::Kind::String: return "a string";
  default: return fmt::format("'{}'", token.text);
  }
}

} // namespace

const Token &Parser::peek(size_t ahead) const {
  return tokens[std::min(cursor + ahead, tokens.size() - 1)];
}

const Token &Parser::next() {
  const Token &token = peek();
  ++cursor;
  return token;
}

bool Parser::at(StringRef text, size_t ahead) const { return peek(ahead).text == text; }

bool Parser::accept(StringRef text) {
  const bool found = at(text);
  cursor += found;
  return found;
}

bool Parser::accept(Token::Kind kind) {
  const bool found = peek().kind == kind;
  cursor += found;
  return found;
}

void Parser::expect(StringRef text) {
  if (!accept(text))
    failExpecting(fmt::format("'{}'", text));
}

StringRef Parser::expectName() {
  if (peek().kind != Token::Kind::Name)
    failExpecting("a name");
  return next().text;
}

void Parser::failExpecting(StringRef expected) const {
  const Token &token = peek();
  for (const Refusal &refusal : kRefusals)
    if (token.text == refusal.token)
      fail(fmt::format("'{}' is not part of the language", token.text), refusal.remedy.str(),
           {token.position});
  fail(fmt::format("expected {}, but found {}", expected, describe(token)),
       token.kind == Token::Kind::Indent ? "indent this line like the one before it"
                                         : "write this as you would in Python",
       {token.position});
}

llvm::SaveAndRestore<int64_t> Parser::nest() {
  if (depth == kMaxSyntaxDepth)
    fail(fmt::format("the source nests more than {} levels deep", kMaxSyntaxDepth),
         "move inner parts into variables or functions", {peek().position});
  return {depth, depth + 1};
}

} // namespace attile::frontend
