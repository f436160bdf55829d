#include "compiler/frontend/emit/Arithmetic.h"
#include "compiler/frontend/emit/Tensors.h"
#include "compiler/frontend/interpreter/Interpreter.h"

using namespace mlir;

namespace attile::frontend {

using Kind = Expr::Kind;

Object Interpreter::evaluate(const Expr &expr) {
  const Position outer = here;
  moveTo(expr.position);
  const auto level = nest();
  const Object result = evaluateHere(expr);
  moveTo(outer);
  return result;
}

Object Interpreter::evaluateHere(const Expr &expr) {
  auto operand = [&](size_t index) { return evaluate(*expr.operands[index]); };
  switch (expr.kind) {
  case Kind::Literal:
    return std::visit(
        llvm::makeVisitor([](const std::string &text) -> Object { return StringRef(text); },
                          [](const auto &constant) -> Object { return constant; }),
        expr.literal);
  case Kind::Name: return lookup(expr.text);
  case Kind::Tuple: return heap.tuple(evaluateItems(expr.operands));
  case Kind::Attribute: return attribute(operand(0), expr.text);
  case Kind::Subscript: return subscript(operand(0), *expr.operands[1]);
  case Kind::Call: return evaluateCall(expr);
  case Kind::Unary: return applyUnary(emitter, expr.text, operand(0));
  case Kind::Binary: {
    const Object left = operand(0);
    return binary(expr.text, left, operand(1));
  }
  case Kind::Logical:
    return logical(expr.text == "and", operand(0), expr.operands[1]->containsCall,
                   [&] { return operand(1); });
  case Kind::Comparison: return compare(operand(0), ArrayRef(expr.operands).drop_front());
  case Kind::Conditional: return conditional(expr);
  case Kind::Lambda: return makeClosure(*expr.lambda);
  case Kind::Slice:
    fail("a tensor has no slices", "subscript with an axis, as in t[i, lo + arange(n)]");
  case Kind::Starred:
  case Kind::Keyword:
  case Kind::Link: llvm_unreachable("evaluated as part of its parent");
  }
  llvm_unreachable("every kind is handled");
}

std::vector<Object> Interpreter::evaluateItems(ArrayRef<Expr *> items) {
  std::vector<Object> values;
  for (const Expr *item : items) {
    if (item->kind != Kind::Starred) {
      values.push_back(evaluate(*item));
      continue;
    }
    const Object tuple = evaluate(*item->operands[0]);
    if (!tuple.is<const Tuple *>())
      failKind("the operand of '*'", "a tuple", tuple);
    spend(std::ssize(itemsOf(tuple)));
    for (const Object &inner : itemsOf(tuple))
      values.push_back(emitter.simplify(inner));
  }
  return values;
}

Object Interpreter::binary(StringRef symbol, const Object &a, const Object &b) {
  for (const Object &operand : {a, b})
    if (operand.is<const Tuple *>())
      spend(operand.as<const Tuple *>()->weight);
  if (symbol == "+" && a.is<const Tuple *>() && b.is<const Tuple *>()) {
    std::vector<Object> items = itemsOf(a);
    llvm::append_range(items, itemsOf(b));
    return heap.tuple(std::move(items));
  }
  return applyBinary(emitter, symbol, a, b);
}

Object Interpreter::attribute(const Object &object, StringRef name) {
  if (object.is<Namespace>())
    return memberOf(object.as<Namespace>(), name);
  if (object.isTensor()) {
    const auto type = cast<tile::TensorType>(object.as<Value>().getType());
    if (name == "dtype")
      return toElementType(type.getElementType());
    if (name == "ndim")
      return type.getRank();
    if (name == "shape") {
      std::vector<Object> sizes;
      for (const int64_t dim : llvm::seq(type.getRank()))
        sizes.push_back(emitter.simplify(emitter.dim(object.as<Value>(), dim)));
      return heap.tuple(std::move(sizes));
    }
  } else if (object.isNumeric() && name == "dtype") {
    return toElementType(tile::elementOf(emitter.toValue(object)));
  }
  fail(fmt::format("{} has no attribute '{}'", describe(object), name),
       "a tensor has .shape, .ndim and .dtype; a tile has .dtype and .to(dtype)");
}

int64_t Interpreter::constantInteger(const Expr &expr, StringRef what) {
  return emitter.specialize(expectInteger(emitter, evaluate(expr), what), what).as<int64_t>();
}

Object Interpreter::subscript(const Object &object, const Expr &index) {
  if (object.isTensor())
    return load(emitter, object.as<Value>(), evaluate(index));
  if (!object.is<const Tuple *>())
    failKind(
        "a subscripted value", "a tensor or a tuple", object,
        object.isNumeric()
            ? "tiles broadcast by the names of their axes; to pick positions, subscript the tensor"
            : "");
  const Tuple &tuple = *object.as<const Tuple *>();
  if (index.kind == Kind::Slice)
    return slice(tuple, index);
  const int64_t position = constantInteger(index, "the index of a tuple"),
                size = std::ssize(tuple.items);
  if (position < -size || position >= size)
    fail(fmt::format("index {} is outside {}", position, describe(object)),
         "count from 0; if this is a shape, check the tensor's number of dimensions");
  return emitter.simplify(tuple.items[position < 0 ? position + size : position]);
}

Object Interpreter::slice(const Tuple &tuple, const Expr &bounds) {
  auto isAbsent = [](const Expr *bound) {
    return bound->kind == Kind::Literal && std::holds_alternative<None>(bound->literal);
  };
  if (!isAbsent(bounds.operands[2]))
    fail("a slice has no step", "write the items out");
  const int64_t size = std::ssize(tuple.items);
  auto boundOr = [&](const Expr *bound, int64_t absent) {
    const int64_t position =
        isAbsent(bound) ? absent : constantInteger(*bound, "the bound of a slice");
    return std::clamp<int64_t>(position < 0 ? position + size : position, 0, size);
  };
  const int64_t start = boundOr(bounds.operands[0], 0),
                stop = std::max(start, boundOr(bounds.operands[1], size));
  return heap.tuple(ArrayRef(tuple.items).slice(start, stop - start));
}

Object Interpreter::compare(const Object &left, ArrayRef<Expr *> links) {
  const auto level = nest();
  const Object right = evaluate(*links[0]->operands[0]);
  const Object holds = binary(links[0]->text, left, right);
  if (links.size() == 1)
    return holds;
  return logical(true, holds, links[1]->containsCall,
                 [&] { return compare(right, links.drop_front()); });
}

// Outside a grid, a call may launch grids, which cannot be done first and discarded later.
Object Interpreter::decide(const Object &condition, bool operandsCall) {
  const Object truth = truthOf(emitter, condition);
  return operandsCall && !emitter.inGrid() && emitter.isHost(truth)
             ? emitter.specialize(truth, "a condition")
             : truth;
}

Object Interpreter::evaluateIf(const Object &truth, llvm::function_ref<Object()> operand) {
  emitter.conditions.push_back({truth.as<Value>(), /*isBranch=*/false});
  const Object result = operand();
  emitter.conditions.pop_back();
  return result;
}

Object Interpreter::logical(bool isAnd, const Object &left, bool rightCalls,
                            llvm::function_ref<Object()> right) {
  const Object truth = decide(left, rightCalls);
  if (truth.is<bool>())
    return truth.as<bool>() == isAnd ? right() : left;
  const Object other = evaluateIf(isAnd ? truth : negate(emitter, truth), right);
  if (other.isNumeric() &&
      std::max(categoryOf(left, ""), categoryOf(other, "")) == Category::Boolean)
    return compute(emitter, isAnd ? tile::Function::And : tile::Function::Or, {left, other});
  return isAnd ? select(truth, other, left) : select(truth, left, other);
}

Object Interpreter::conditional(const Expr &expr) {
  const Expr &ifTrue = *expr.operands[0], &ifFalse = *expr.operands[2];
  const Object truth =
      decide(evaluate(*expr.operands[1]), ifTrue.containsCall || ifFalse.containsCall);
  if (truth.is<bool>())
    return evaluate(truth.as<bool>() ? ifTrue : ifFalse);
  const Object first = evaluateIf(truth, [&] { return evaluate(ifTrue); });
  return select(truth, first,
                evaluateIf(negate(emitter, truth), [&] { return evaluate(ifFalse); }));
}

Object Interpreter::select(const Object &truth, const Object &ifTrue, const Object &ifFalse) {
  if (ifTrue.isNumeric() && ifFalse.isNumeric())
    return compute(emitter, tile::Function::Select, {truth, ifTrue, ifFalse});
  if (identical(ifTrue, ifFalse))
    return ifTrue;
  if (ifTrue.is<const Tuple *>() && ifFalse.is<const Tuple *>() &&
      itemsOf(ifTrue).size() == itemsOf(ifFalse).size()) {
    std::vector<Object> items;
    for (auto [a, b] : llvm::zip(itemsOf(ifTrue), itemsOf(ifFalse)))
      items.push_back(select(truth, a, b));
    return heap.tuple(std::move(items));
  }
  if (!emitter.isHost(truth))
    fail(fmt::format("cannot choose between {} and {} at run time", describe(ifTrue),
                     describe(ifFalse)),
         "choose between numbers or tiles, such as two loaded values");
  return emitter.specialize(truth, "a condition").as<bool>() ? ifTrue : ifFalse;
}

} // namespace attile::frontend
