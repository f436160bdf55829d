#include "compiler/frontend/syntax/Parser.h"

#include <llvm/ADT/StringExtras.h>

using llvm::StringRef;

namespace attile::frontend {

static bool containsReturn(const Suite &suite) {
  return llvm::any_of(suite, [](const Stmt *statement) { return statement->containsReturn; });
}

static void noteVariables(const Expr &target, Expr &value) {
  if (target.kind == Expr::Kind::Name)
    value.variable = target.text;
  else if (target.kind == Expr::Kind::Tuple && value.kind == Expr::Kind::Tuple)
    for (auto [inner, item] : llvm::zip(target.operands, value.operands))
      noteVariables(*inner, *item);
}

void Parser::parseFile() {
  definition = &ast.definitions.emplace_back();
  while (peek().kind != Token::Kind::End)
    parseStatement(definition->body);
}

Stmt &Parser::addStatement(Suite &suite, Stmt::Kind kind, Position position) {
  Stmt &statement = ast.statements.emplace_back(Stmt{kind, position});
  suite.push_back(&statement);
  return statement;
}

Suite Parser::parseSuite() {
  const auto level = nest();
  expect(":");
  Suite suite;
  if (!accept(Token::Kind::Newline)) {
    parseSimpleStatements(suite);
    return suite;
  }
  if (!accept(Token::Kind::Indent))
    fail("expected an indented block", "indent the body, or write 'pass'", {peek().position});
  while (!accept(Token::Kind::Dedent))
    parseStatement(suite);
  return suite;
}

void Parser::parseStatement(Suite &suite) {
  if (at("if"))
    parseIf(suite);
  else if (at("for"))
    parseFor(suite);
  else if (at("def") || at("@"))
    parseFunction(suite);
  else
    parseSimpleStatements(suite);
}

void Parser::parseSimpleStatements(Suite &suite) {
  parseSimpleStatement(suite);
  while (accept(";") && peek().kind != Token::Kind::Newline)
    parseSimpleStatement(suite);
  if (!accept(Token::Kind::Newline))
    failExpecting("the end of the line");
}

void Parser::parseSimpleStatement(Suite &suite) {
  const Position position = peek().position;
  if (accept("pass") || accept("..."))
    return;
  if (accept("import"))
    return parseImport(suite);
  if (accept("from"))
    return parseFromImport(suite);
  if (accept("return")) {
    if (definition == &ast.root())
      fail("'return' is outside any function", "indent it into a 'def'", {position});
    Stmt &statement = addStatement(suite, Stmt::Kind::Return, position);
    statement.value = atExpression() ? parseList() : add(Expr::Kind::Literal, position);
    statement.containsReturn = true;
  } else if (accept("assert")) {
    Stmt &statement = addStatement(suite, Stmt::Kind::Assert, position);
    statement.value = parseExpression();
    if (accept(","))
      statement.message = parseExpression();
  } else {
    parseAssignment(suite);
  }
}

void Parser::parseAssignment(Suite &suite) {
  constexpr llvm::StringLiteral kUpdates[] = {
      "+=", "-=", "*=", "/=", "//=", "%=", "**=", "&=", "|=", "^=", "<<=", ">>="};
  if (!atExpression())
    failExpecting("a statement");
  const Position position = peek().position;
  Expr *value = parseList();
  if (value->kind == Expr::Kind::Name && accept(":")) {
    skipAnnotation();
    if (!at("="))
      return;
  }
  Stmt &statement = addStatement(suite, Stmt::Kind::Expression, position);
  if (llvm::is_contained(kUpdates, peek().text)) {
    if (value->kind == Expr::Kind::Tuple)
      fail("a tuple cannot be updated", "update each variable on a line of its own", {position});
    statement.kind = Stmt::Kind::Update;
    statement.symbol = next().text.drop_back();
    statement.targets.push_back(std::exchange(value, parseList()));
  } else {
    while (accept("=")) {
      statement.kind = Stmt::Kind::Assign;
      statement.targets.push_back(std::exchange(value, parseList()));
    }
  }
  for (const Expr *target : statement.targets) {
    declare(*target);
    noteVariables(*target, *value);
  }
  statement.value = value;
}

void Parser::declare(const Expr &target) {
  if (target.kind == Expr::Kind::Name) {
    definition->locals.insert(target.text);
  } else if (target.kind == Expr::Kind::Tuple) {
    bool starred = false;
    for (const Expr *item : target.operands) {
      const bool isFirstStar = item->kind == Expr::Kind::Starred && !std::exchange(starred, true);
      declare(isFirstStar ? *item->operands[0] : *item);
    }
  } else if (target.kind != Expr::Kind::Subscript) {
    fail("this cannot be assigned to",
         "assign to a name, a tuple of names or an element of a tensor", {target.position});
  }
}

void Parser::parseIf(Suite &suite) {
  const auto level = nest();
  Stmt &statement = addStatement(suite, Stmt::Kind::If, next().position);
  statement.value = parseExpression();
  statement.body = parseSuite();
  if (at("elif"))
    parseIf(statement.otherwise);
  else if (accept("else"))
    statement.otherwise = parseSuite();
  statement.containsReturn = containsReturn(statement.body) || containsReturn(statement.otherwise);
}

void Parser::parseFor(Suite &suite) {
  Stmt &statement = addStatement(suite, Stmt::Kind::For, next().position);
  statement.targets = {parseList(&Parser::parsePostfix)};
  declare(*statement.targets[0]);
  expect("in");
  statement.value = parseList();
  const size_t firstInside = ast.statements.size();
  statement.body = parseSuite();
  if (containsReturn(statement.body)) {
    const auto inside = llvm::drop_begin(ast.statements, firstInside);
    const auto last =
        llvm::find_if(llvm::reverse(inside), [](auto &s) { return s.kind == Stmt::Kind::Return; });
    fail("'return' is inside a loop", "return after the loop", {last->position});
  }
  if (at("else"))
    fail("a loop has no 'else'", "put these statements after the loop", {peek().position});
}

void Parser::parseFunction(Suite &suite) {
  std::vector<const Expr *> decorators;
  while (accept("@")) {
    decorators.push_back(parseExpression());
    if (!accept(Token::Kind::Newline))
      failExpecting("the end of the line");
  }
  Stmt &statement = addStatement(suite, Stmt::Kind::Define, peek().position);
  statement.decorators = std::move(decorators);
  expect("def");
  const StringRef name = expectName();
  definition->locals.insert(name);

  const llvm::SaveAndRestore inside(
      definition, &ast.definitions.emplace_back(Definition{name, statement.position}));
  statement.definition = definition;
  expect("(");
  parseParameters(")");
  expect(")");
  if (accept("->"))
    skipAnnotation();
  definition->body = parseSuite();
}

void Parser::parseParameters(StringRef end) {
  bool isKeywordOnly = false;
  std::vector<Parameter> &parameters = definition->parameters;
  for (bool more = true; more && !at(end); more = accept(",")) {
    const Position position = peek().position;
    if (at("**") || (at("*") && !at(",", 1)))
      fail("a function takes a fixed number of arguments", "name each parameter, or take a tuple",
           {position});
    isKeywordOnly |= at("*");
    if (accept("*") || accept("/"))
      continue;
    Parameter parameter{expectName(), position};
    if (!definition->locals.insert(parameter.name))
      fail(fmt::format("two parameters are named '{}'", parameter.name), "rename one", {position});
    parameter.isKeywordOnly = isKeywordOnly;
    parameter.isConstexpr = end != ":" && accept(":") && skipAnnotation();
    if (accept("="))
      parameter.defaultValue = parseExpression();
    else if (!isKeywordOnly && !parameters.empty() && parameters.back().defaultValue)
      fail(fmt::format("'{}' has no default, but follows a parameter that has one", parameter.name),
           "give it a default, or move it forward", {position});
    parameters.push_back(parameter);
  }
}

bool Parser::skipAnnotation() {
  const size_t start = cursor;
  for (int open = 0; peek().kind != Token::Kind::Newline; next()) {
    if (open == 0 && (at(",") || at("=") || at(")") || at(":") || at(";")))
      break;
    open += (at("(") || at("[") || at("{")) - (at(")") || at("]") || at("}"));
  }
  if (cursor == start)
    failExpecting("an annotation");
  const StringRef last = tokens[cursor - 1].text.trim("'\"");
  return last == "constexpr" || last.ends_with(".constexpr");
}

Import &Parser::parseModuleName(Suite &suite) {
  Import &import = ast.imports.emplace_back(Import{peek().position});
  addStatement(suite, Stmt::Kind::Import, import.position).import = &import;
  accept(".");
  import.alias = expectName();
  import.module = import.alias;
  while (accept("."))
    import.module += "." + expectName().str();
  return import;
}

void Parser::parseImport(Suite &suite) {
  for (bool more = true; more; more = accept(",")) {
    Import &import = parseModuleName(suite);
    if (accept("as"))
      import.alias = expectName();
    else if (import.module != import.alias && import.module != "attile.language")
      fail(fmt::format("'{}' needs a name here", import.module),
           fmt::format("write 'from {} import NAME', or add 'as NAME'", import.module),
           {import.position});
    definition->locals.insert(import.alias);
  }
}

void Parser::parseFromImport(Suite &suite) {
  Import &import = parseModuleName(suite);
  expect("import");
  if (at("*") && definition == &ast.root()) {
    import.names.push_back({"*", "*", next().position});
    return;
  }
  const bool bracketed = accept("(");
  for (bool more = true; more; more = accept(",") && !at(")")) {
    const Position position = peek().position;
    const StringRef name = expectName();
    import.names.push_back({name, accept("as") ? expectName() : name, position});
    definition->locals.insert(import.names.back().alias);
  }
  if (bracketed)
    expect(")");
}

} // namespace attile::frontend
