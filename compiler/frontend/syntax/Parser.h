// A recursive-descent parser for the part of Python that Attile uses. It refuses the rest by name.
#pragma once

#include "compiler/frontend/syntax/Ast.h"
#include "compiler/frontend/syntax/Lexer.h"

#include <llvm/Support/SaveAndRestore.h>

namespace attile::frontend {

class Parser {
public:
  Parser(std::vector<Token> tokens, Ast &ast) : tokens(std::move(tokens)), ast(ast) {}

  void parseFile();

private:
  // Parser.cpp: tokens.
  const Token &peek(size_t ahead = 0) const;
  const Token &next();
  bool at(llvm::StringRef text, size_t ahead = 0) const;
  bool accept(llvm::StringRef text);
  bool accept(Token::Kind kind);
  void expect(llvm::StringRef text);
  llvm::StringRef expectName();
  [[noreturn]] void failExpecting(llvm::StringRef expected) const;
  /// Counts one level of nesting for as long as the result lives.
  llvm::SaveAndRestore<int64_t> nest();

  // ParseStatements.cpp
  Stmt &addStatement(Suite &suite, Stmt::Kind kind, Position position);
  Suite parseSuite();
  void parseStatement(Suite &suite);
  void parseSimpleStatements(Suite &suite);
  void parseSimpleStatement(Suite &suite);
  void parseAssignment(Suite &suite);
  void parseIf(Suite &suite);
  void parseFor(Suite &suite);
  void parseFunction(Suite &suite);
  void parseParameters(llvm::StringRef end);
  /// Says whether the annotation was `constexpr`.
  bool skipAnnotation();
  void parseImport(Suite &suite);
  void parseFromImport(Suite &suite);
  Import &parseModuleName(Suite &suite);
  void declare(const Expr &target);

  // ParseExpressions.cpp
  Expr *add(Expr::Kind kind, Position position, llvm::StringRef text = "",
            std::vector<Expr *> operands = {});
  bool atExpression() const;
  /// Items between commas: a tuple, unless there is one item and no comma.
  Expr *parseList(Expr *(Parser::*parseItem)() = &Parser::parseExpression);
  Expr *parseStarred(Expr *(Parser::*parseItem)());
  Expr *parseExpression();
  Expr *parseLambda();
  Expr *parseLogical(llvm::StringRef word);
  Expr *parseNot();
  llvm::StringRef acceptComparison();
  Expr *parseBinary(int precedence);
  Expr *parseUnary();
  Expr *parsePostfix();
  Expr *parseCall(Expr *callee);
  Expr *parseSlice();
  Expr *parseAtom();
  Expr *parseBrackets();
  Expr *parseNumber();

  std::vector<Token> tokens;
  size_t cursor = 0;
  int64_t depth = 0;
  Ast &ast;
  /// The innermost function, or the file.
  Definition *definition = nullptr;
};

} // namespace attile::frontend
