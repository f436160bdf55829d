// Cuts source text into Python's tokens, with indentation made explicit.
#pragma once

#include "compiler/frontend/Source.h"

namespace attile::frontend {

struct Token {
  enum class Kind : uint8_t { Name, Keyword, Symbol, Number, String, Newline, Indent, Dedent, End };

  Kind kind;
  /// As written; a string keeps its prefix and quotes.
  llvm::StringRef text;
  Position position;
};

/// The last token is `End`. With `mayBeIndented`, the first line of code sets the left margin.
std::vector<Token> tokenize(const SourceFile &file, bool mayBeIndented);

/// The text that a string token stands for.
std::string decodeString(const Token &token);

} // namespace attile::frontend
