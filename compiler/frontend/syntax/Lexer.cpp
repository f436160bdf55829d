#include "compiler/frontend/syntax/Lexer.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/Unicode.h>

using llvm::StringRef;

namespace attile::frontend {
namespace {

constexpr llvm::StringLiteral kKeywords[] = {
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};

/// Longest first.
constexpr llvm::StringLiteral kSymbols[] = {
    "**=", "//=", "<<=", ">>=", "...", "**", "//", "<<", ">>", "<=", ">=", "==",
    "!=",  "+=",  "-=",  "*=",  "/=",  "%=", "&=", "|=", "^=", "@=", "->", ":=",
    "+",   "-",   "*",   "/",   "%",   "&",  "|",  "^",  "~",  "@",  "<",  ">",
    "=",   "(",   ")",   "[",   "]",   "{",  "}",  ",",  ":",  ";",  "."};

constexpr llvm::StringLiteral kStringPrefixes[] = {"", "r", "u", "b", "f", "rb", "br", "rf", "fr"};
constexpr llvm::StringLiteral kOpening = "([{", kClosing = ")]}";

/// Admits every letter, and refuses the spaces, quotes and signs that come with pasted text.
bool isNameCharacter(llvm::UTF32 c) {
  if (c < 0x80)
    return llvm::isAlnum(static_cast<char>(c)) || c == '_';
  if (c < 0xC0)
    return c == U'ª' || c == U'µ' || c == U'·' || c == U'º';
  const bool isSign = c == U'×' || c == U'÷' || (c >= 0x2000 && c <= 0x203E) ||
                      (c >= 0x2190 && c <= 0x2BFF) || (c >= 0x3000 && c <= 0x3004) ||
                      (c >= 0xFF01 && c <= 0xFF0F) || (c >= 0x1F000 && c <= 0x1FBEF);
  return !isSign && llvm::sys::unicode::isPrintable(static_cast<int>(c));
}

class Lexer {
public:
  Lexer(const SourceFile &file, bool mayBeIndented)
      : rest(file.text), here{file.name, file.firstLine, 1} {
    if (!mayBeIndented)
      margins.emplace_back();
  }

  std::vector<Token> run() && {
    checkEncoding();
    while (!rest.empty())
      lexLine();
    const Position end = tokens.empty() ? here : tokens.back().position;
    for (; margins.size() > 1; margins.pop_back())
      tokens.push_back({Token::Kind::Dedent, "", end});
    tokens.push_back({Token::Kind::End, "", end});
    return std::move(tokens);
  }

private:
  /// As in Python, indentation must mean the same whether a tab is 8 columns or 1.
  struct Margin {
    size_t columns = 0, characters = 0;
  };

  void advance(size_t bytes) {
    for (const char c : rest.take_front(bytes)) {
      if (c == '\n')
        here = {here.file, here.line + 1, 1};
      else if ((c & 0xC0) != 0x80)
        ++here.column;
    }
    rest = rest.substr(bytes);
  }

  void take(Token::Kind kind, size_t bytes) {
    tokens.push_back({kind, rest.take_front(bytes), here});
    advance(bytes);
  }

  void checkEncoding() {
    const StringRef text = rest.split('\0').first;
    const llvm::UTF8 *valid = text.bytes_begin();
    if (llvm::isLegalUTF8String(&valid, text.bytes_end()) && text.size() == rest.size())
      return;
    advance(valid - text.bytes_begin());
    fail("the source is not UTF-8 text", "save the file as UTF-8", {here});
  }

  /// One logical line, which brackets and backslashes may spread over several.
  void lexLine() {
    const StringRef indentation = rest.take_front(rest.find_first_not_of(" \t\f"));
    advance(indentation.size());
    if (rest.front() == '#' || rest.front() == '\n')
      return advance(rest.find('\n') + 1);
    indent(indentation);
    while (!rest.empty() && (rest.front() != '\n' || !brackets.empty()))
      lexToken();
    if (!brackets.empty())
      fail(fmt::format("'{}' is never closed", brackets.back().text), "add the closing bracket",
           {brackets.back().position});
    take(Token::Kind::Newline, 1);
  }

  void indent(StringRef indentation) {
    Margin margin;
    for (const char c : indentation)
      margin = c == '\f' ? Margin()
                         : Margin{c == '\t' ? (margin.columns | 7) + 1 : margin.columns + 1,
                                  margin.characters + 1};
    if (margins.empty()) {
      margins.push_back(margin);
    } else if (margin.columns > margins.back().columns &&
               margin.characters > margins.back().characters) {
      margins.push_back(margin);
      take(Token::Kind::Indent, 0);
    }
    for (; margins.size() > 1 && margin.columns < margins.back().columns; margins.pop_back())
      take(Token::Kind::Dedent, 0);
    if (margin.columns != margins.back().columns || margin.characters != margins.back().characters)
      fail("this indentation matches no enclosing block",
           "indent the lines of a block alike, without mixing tabs and spaces", {here});
  }

  void lexToken() {
    if (StringRef(" \t\f\n").contains(rest.front()))
      return advance(1);
    if (rest.front() == '#')
      return advance(rest.find('\n'));
    if (rest.starts_with("\\\n"))
      return advance(2);
    if (llvm::isDigit(rest[rest.front() == '.' ? 1 : 0]))
      return lexNumber();

    const StringRef name = peekName();
    if (StringRef("'\"").contains(rest[name.size()]) &&
        llvm::is_contained(kStringPrefixes, name.lower()))
      return lexString(name.size());
    if (!name.empty())
      return take(llvm::is_contained(kKeywords, name) ? Token::Kind::Keyword : Token::Kind::Name,
                  name.size());
    lexSymbol();
  }

  /// The code point at `cursor`, which moves past it.
  llvm::UTF32 decode(const llvm::UTF8 *&cursor) const {
    llvm::UTF32 c = 0;
    llvm::convertUTF8Sequence(&cursor, rest.bytes_end(), &c, llvm::strictConversion);
    return c;
  }

  StringRef peekName() const {
    size_t size = 0;
    for (const llvm::UTF8 *cursor = rest.bytes_begin(); isNameCharacter(decode(cursor));)
      size = cursor - rest.bytes_begin();
    return rest.take_front(size);
  }

  /// Takes anything shaped like a number; the parser says whether it is one.
  void lexNumber() {
    const bool isHex = rest.starts_with_insensitive("0x");
    auto continues = [&](size_t at) {
      if (rest[at] == '+' || rest[at] == '-')
        return !isHex && llvm::toLower(rest[at - 1]) == 'e';
      if (rest[at] == '.')
        return !rest.take_front(at).contains('.');
      // Python accepts `1if c else 2` and `1or x`.
      if (!isHex && llvm::is_contained({"if", "in", "is", "or", "an", "el"}, rest.substr(at, 2)))
        return false;
      return llvm::isAlnum(rest[at]) || rest[at] == '_';
    };
    size_t size = 1;
    while (continues(size))
      ++size;
    take(Token::Kind::Number, size);
  }

  void lexString(size_t prefix) {
    const std::string triple(3, rest[prefix]);
    const StringRef quote = rest.substr(prefix, rest.substr(prefix).starts_with(triple) ? 3 : 1);
    for (size_t at = prefix + quote.size(); at < rest.size(); at += rest[at] == '\\' ? 2 : 1) {
      if (rest.substr(at).starts_with(quote))
        return take(Token::Kind::String, at + quote.size());
      if (rest[at] == '\n' && quote.size() == 1)
        break;
    }
    fail("this string is never closed", fmt::format("end it with {}", quote), {here});
  }

  void lexSymbol() {
    const auto *symbol = llvm::find_if(kSymbols, [&](StringRef s) { return rest.starts_with(s); });
    if (symbol == std::end(kSymbols)) {
      const llvm::UTF8 *cursor = rest.bytes_begin();
      fail(fmt::format("unexpected character U+{:04X}", decode(cursor)),
           "remove it; operators and quotes are Python's, in ASCII", {here});
    }
    take(Token::Kind::Symbol, symbol->size());
    if (kOpening.contains(symbol->front()))
      brackets.push_back(tokens.back());
    const size_t pair = kClosing.find(symbol->front());
    if (pair != StringRef::npos &&
        (brackets.empty() || brackets.pop_back_val().text[0] != kOpening[pair]))
      fail(fmt::format("'{}' closes no '{}'", StringRef(*symbol), kOpening[pair]),
           "check the brackets before it", {tokens.back().position});
  }

  /// Ends with a newline unless it is empty, so looking ahead within a line is safe.
  StringRef rest;
  Position here;
  std::vector<Token> tokens;
  llvm::SmallVector<Margin> margins;
  llvm::SmallVector<Token> brackets;
};

/// Appends the meaning of the escape at the front of `text`, whose backslash is already gone.
void decodeEscape(StringRef &text, std::string &decoded, Position position) {
  constexpr llvm::StringLiteral kLetters = "abfnrtv\\'\"", kMeanings = "\a\b\f\n\r\t\v\\'\"";
  if (text.consume_front("\n"))
    return;
  if (const size_t letter = kLetters.find(text.front()); letter != StringRef::npos) {
    decoded += kMeanings[letter];
    text = text.drop_front();
    return;
  }
  const size_t hexDigits = text.consume_front("x")   ? 2
                           : text.consume_front("u") ? 4
                           : text.consume_front("U") ? 8
                                                     : 0;
  const StringRef digits =
      hexDigits ? text.take_front(hexDigits)
                : text.take_front(3).take_while([](char c) { return c >= '0' && c < '8'; });
  if (!hexDigits && digits.empty()) {
    decoded += '\\';
    return;
  }
  unsigned code = 0;
  std::array<char, UNI_MAX_UTF8_BYTES_PER_CODE_POINT> bytes{};
  char *end = bytes.data();
  if (digits.size() < hexDigits || digits.getAsInteger(hexDigits ? 16 : 8, code) ||
      !llvm::ConvertCodePointToUTF8(code, end))
    fail("this string has a malformed escape", "write a plain backslash as \\\\", {position});
  decoded.append(bytes.data(), end);
  text = text.drop_front(digits.size());
}

} // namespace

std::vector<Token> tokenize(const SourceFile &file, bool mayBeIndented) {
  return Lexer(file, mayBeIndented).run();
}

std::string decodeString(const Token &token) {
  const StringRef prefix = token.text.take_while(llvm::isAlpha);
  if (prefix.contains_insensitive('f') || prefix.contains_insensitive('b'))
    fail("f-strings and bytes are not part of the language", "use a plain string",
         {token.position});
  StringRef text = token.text.drop_front(prefix.size());
  const size_t quotes = text.starts_with(std::string(3, text.front())) ? 3 : 1;
  text = text.drop_front(quotes).drop_back(quotes);
  if (prefix.contains_insensitive('r'))
    return text.str();

  std::string decoded;
  while (!text.empty()) {
    const char c = text.front();
    text = text.drop_front();
    if (c == '\\')
      decodeEscape(text, decoded, token.position);
    else
      decoded += c;
  }
  return decoded;
}

} // namespace attile::frontend
