#include "compiler/frontend/syntax/Parser.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>

using llvm::StringRef;

namespace attile::frontend {

using Kind = Expr::Kind;

/// 0 for a token that is no left-associative operator.
static int precedenceOf(StringRef symbol) {
  return llvm::StringSwitch<int>(symbol)
      .Case("|", 1)
      .Case("^", 2)
      .Case("&", 3)
      .Cases({"<<", ">>"}, 4)
      .Cases({"+", "-"}, 5)
      .Cases({"*", "/", "//", "%"}, 6)
      .Default(0);
}

Expr *Parser::add(Kind kind, Position position, StringRef text, std::vector<Expr *> operands) {
  Expr &expr = ast.expressions.emplace_back(Expr{kind, position, text, std::move(operands)});
  expr.containsCall = kind == Kind::Call || llvm::any_of(expr.operands, [](Expr *operand) {
                        return operand->containsCall;
                      });
  return &expr;
}

bool Parser::atExpression() const {
  using enum Token::Kind;
  return llvm::is_contained({Name, Number, String}, peek().kind) ||
         llvm::is_contained(
             {"(", "[", "+", "-", "~", "*", "not", "lambda", "None", "True", "False"}, peek().text);
}

Expr *Parser::parseList(Expr *(Parser::*parseItem)()) {
  std::vector<Expr *> items = {parseStarred(parseItem)};
  if (!at(",") && items[0]->kind != Kind::Starred)
    return items[0];
  while (accept(",") &&
         (atExpression() || at("...") || (at(":") && parseItem == &Parser::parseSlice)))
    items.push_back(parseStarred(parseItem));
  const Position position = items[0]->position;
  return add(Kind::Tuple, position, "", std::move(items));
}

Expr *Parser::parseStarred(Expr *(Parser::*parseItem)()) {
  const Position position = peek().position;
  return accept("*") ? add(Kind::Starred, position, "", {(this->*parseItem)()})
                     : (this->*parseItem)();
}

Expr *Parser::parseExpression() {
  const auto level = nest();
  if (at("lambda"))
    return parseLambda();
  Expr *value = parseLogical("or");
  if (at("for"))
    fail("comprehensions are not part of the language",
         "use a tile over an axis, or write the items out", {peek().position});
  if (!accept("if"))
    return value;
  Expr *condition = parseLogical("or");
  expect("else");
  return add(Kind::Conditional, value->position, "", {value, condition, parseExpression()});
}

Expr *Parser::parseLambda() {
  Expr *expr = add(Kind::Lambda, next().position);
  const llvm::SaveAndRestore inside(
      definition, &ast.definitions.emplace_back(Definition{"lambda", expr->position}));
  expr->lambda = definition;
  parseParameters(":");
  expect(":");
  const Expr *value = parseExpression();
  addStatement(definition->body, Stmt::Kind::Return, value->position).value = value;
  return expr;
}

Expr *Parser::parseLogical(StringRef word) {
  auto parseOperand = [&] { return word == "or" ? parseLogical("and") : parseNot(); };
  Expr *left = parseOperand();
  while (accept(word))
    left = add(Kind::Logical, left->position, word, {left, parseOperand()});
  return left;
}

Expr *Parser::parseNot() {
  const Position position = peek().position;
  if (accept("not")) {
    const auto level = nest();
    return add(Kind::Unary, position, "not", {parseNot()});
  }
  std::vector<Expr *> chain = {parseBinary(1)};
  for (StringRef symbol = acceptComparison(); !symbol.empty(); symbol = acceptComparison())
    chain.push_back(add(Kind::Link, position, symbol, {parseBinary(1)}));
  return chain.size() == 1 ? chain[0] : add(Kind::Comparison, position, "", std::move(chain));
}

StringRef Parser::acceptComparison() {
  if (accept("is"))
    return accept("not") ? "is not" : "is";
  if (accept("not")) {
    expect("in");
    return "not in";
  }
  return llvm::is_contained({"<", "<=", ">", ">=", "==", "!=", "in"}, peek().text) ? next().text
                                                                                   : "";
}

Expr *Parser::parseBinary(int precedence) {
  Expr *left = parseUnary();
  while (precedenceOf(peek().text) >= precedence) {
    const StringRef symbol = next().text;
    left = add(Kind::Binary, left->position, symbol, {left, parseBinary(precedenceOf(symbol) + 1)});
  }
  return left;
}

Expr *Parser::parseUnary() {
  if (at("+") || at("-") || at("~")) {
    const auto level = nest();
    const Token &sign = next();
    return add(Kind::Unary, sign.position, sign.text, {parseUnary()});
  }
  Expr *base = parsePostfix();
  if (!accept("**"))
    return base;
  const auto level = nest();
  return add(Kind::Binary, base->position, "**", {base, parseUnary()});
}

Expr *Parser::parsePostfix() {
  Expr *expr = parseAtom();
  while (true) {
    if (accept(".")) {
      expr = add(Kind::Attribute, expr->position, expectName(), {expr});
    } else if (accept("(")) {
      expr = parseCall(expr);
    } else if (accept("[")) {
      expr = add(Kind::Subscript, expr->position, "", {expr, parseList(&Parser::parseSlice)});
      expect("]");
    } else {
      return expr;
    }
  }
}

Expr *Parser::parseCall(Expr *callee) {
  std::vector<Expr *> operands = {callee};
  for (bool more = true; more && !at(")"); more = accept(",")) {
    const Position position = peek().position;
    if (peek().kind == Token::Kind::Name && at("=", 1)) {
      const StringRef name = next().text;
      next();
      operands.push_back(add(Kind::Keyword, position, name, {parseExpression()}));
    } else if (operands.back()->kind == Kind::Keyword) {
      fail("a positional argument follows a keyword argument", "move it forward, or name it",
           {position});
    } else {
      operands.push_back(parseStarred(&Parser::parseExpression));
    }
  }
  expect(")");
  return add(Kind::Call, callee->position, "", std::move(operands));
}

Expr *Parser::parseSlice() {
  const Position position = peek().position;
  auto parseBound = [&] {
    return atExpression() ? parseExpression() : add(Kind::Literal, position);
  };
  Expr *start = at(":") ? parseBound() : parseExpression();
  if (!accept(":"))
    return start;
  Expr *stop = parseBound();
  accept(":");
  return add(Kind::Slice, position, "", {start, stop, parseBound()});
}

Expr *Parser::parseAtom() {
  const Token &token = peek();
  if (accept(Token::Kind::Name))
    return add(Kind::Name, token.position, token.text);
  if (token.kind == Token::Kind::Number)
    return parseNumber();
  if (at("(") || at("["))
    return parseBrackets();

  Expr *expr = add(Kind::Literal, token.position);
  if (token.kind == Token::Kind::String) {
    std::string &text = expr->literal.emplace<std::string>();
    while (peek().kind == Token::Kind::String)
      text += decodeString(next());
  } else if (accept("True") || accept("False")) {
    expr->literal = token.text == "True";
  } else if (!accept("None")) {
    failExpecting("an expression");
  }
  return expr;
}

/// A list is read as a tuple.
Expr *Parser::parseBrackets() {
  const Token &opening = next();
  const StringRef closing = opening.text == "(" ? ")" : "]";
  std::vector<Expr *> items;
  bool isTuple = closing == "]" || at(closing);
  while (!at(closing)) {
    items.push_back(parseStarred(&Parser::parseExpression));
    if (!accept(","))
      break;
    isTuple = true;
  }
  expect(closing);
  if (isTuple || items[0]->kind == Kind::Starred)
    return add(Kind::Tuple, opening.position, "", std::move(items));
  return items[0];
}

Expr *Parser::parseNumber() {
  const Token &token = next();
  Expr *expr = add(Kind::Literal, token.position);
  std::string digits = token.text.lower();
  std::erase(digits, '_');
  const bool isDecimal = digits.size() < 2 || !StringRef("xob").contains(digits[1]);
  bool isValid = !token.text.contains("__") && !token.text.ends_with("_");
  if (isDecimal && StringRef(digits).find_first_of(".e") != StringRef::npos) {
    isValid &= llvm::to_float(digits, expr->literal.emplace<double>());
  } else {
    // A leading zero would read as octal here; Python allows it only in 0 itself.
    isValid &= !isDecimal || digits[0] != '0' || digits.find_first_not_of('0') == std::string::npos;
    uint64_t bits = 0;
    isValid &= llvm::to_integer(digits, bits);
    expr->literal = static_cast<int64_t>(bits);
  }
  if (!isValid)
    fail("this number is malformed, or does not fit 64 bits",
         "write an integer such as 255 or 0xff, or a float such as 1e30", {token.position});
  return expr;
}

} // namespace attile::frontend
