#include "compiler/frontend/emit/Arithmetic.h"

#include <llvm/ADT/StringSwitch.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::frontend {

Category categoryOf(Type element) {
  if (isa<FloatType>(element))
    return Category::Float;
  return element.isInteger(1) ? Category::Boolean : Category::Integer;
}

Category categoryOf(const Object &number, StringRef what) {
  if (!number.isNumeric())
    failKind(what, "a number or a tile", number);
  if (number.is<Value>())
    return categoryOf(elementOf(number.as<Value>()));
  if (number.is<double>())
    return Category::Float;
  return number.is<bool>() ? Category::Boolean : Category::Integer;
}

Type typeOf(Category category, MLIRContext *context) {
  if (category == Category::Float)
    return Float32Type::get(context);
  return IntegerType::get(context, category == Category::Boolean ? 1 : 64);
}

/// The category in which `f` is computed on operands whose highest is `highest`.
static Category promote(Function f, Category highest, ArrayRef<Object> operands) {
  using enum Function;
  if (isFloatOnly(f) || (f == Pow && operands[1].as<int64_t>() < 0))
    return Category::Float;
  const bool keepsBooleans = llvm::is_contained({And, Or, Xor, Not, Eq, Ne, Select, Min, Max}, f);
  return keepsBooleans ? highest : std::max(highest, Category::Integer);
}

static Object fold(Function f, ArrayRef<Object> operands, Category category) {
  SmallVector<Scalar, 3> scalars =
      llvm::map_to_vector<3>(operands, [](const Object &o) { return toScalar(o); });
  if (category == Category::Float)
    for (Scalar &scalar : llvm::drop_begin(scalars, f == Function::Select ? 1 : 0))
      scalar = std::visit([](auto x) { return static_cast<float>(x); }, scalar);
  const bool isBoolean = isComparison(f) || category == Category::Boolean;
  return fromScalar(apply(f, scalars, isBoolean ? 1 : 64), isBoolean);
}

Object compute(Emitter &emitter, Function f, ArrayRef<Object> operands, StringRef name) {
  const size_t first = f == Function::Select ? 1 : 0;
  Category category = Category::Boolean;
  for (const Object &operand : operands.drop_front(first))
    category = std::max(category, categoryOf(operand, fmt::format("an operand of {}", name)));
  category = promote(f, category, operands);
  if (category == Category::Float && isBitwise(f))
    fail(fmt::format("{} is not defined on floats", name),
         "put comparisons in brackets, as in (a < b) & (c < d), or cast with .to(i64)");
  if (category == Category::Boolean && (f == Function::Min || f == Function::Max))
    f = f == Function::Min ? Function::And : Function::Or;
  if (llvm::all_of(operands, [](const Object &operand) { return operand.isConstant(); }))
    return fold(f, operands, category);

  tile::Builder &b = emitter.builder();
  SmallVector<tile::Builder::Operand, 3> inputs;
  for (const Object &operand : operands)
    inputs.emplace_back(emitter.toValue(
        operand, typeOf(inputs.size() < first ? Category::Boolean : category, b.getContext())));
  if (f == Function::Pow && (operands[1].as<int64_t>() == 2 || operands[1].as<double>() == 2))
    return emitter.simplify(b.mul(inputs[0], inputs[0]));
  return emitter.simplify(b.map(f, inputs));
}

Object truthOf(Emitter &emitter, const Object &object) {
  if (object.is<const Tuple *>())
    return !object.as<const Tuple *>()->items.empty();
  if (object.is<StringRef>())
    return !object.as<StringRef>().empty();
  if (object.isTensor())
    failKind("a condition", "a number or a tile", object,
             "write 't is not None', or load an element");
  if (!object.isNumeric() && !object.is<PendingLse>())
    return !object.is<None>();
  if (categoryOf(object, "a condition") == Category::Boolean)
    return emitter.simplify(object);
  return compute(emitter, Function::Ne, {object, int64_t{0}});
}

Object negate(Emitter &emitter, const Object &object) {
  return compute(emitter, Function::Not, truthOf(emitter, object));
}

Object equal(Emitter &emitter, const Object &a, const Object &b) {
  const auto *left = a.as<const Tuple *>(), *right = b.as<const Tuple *>();
  if (left && right && left->items.size() == right->items.size()) {
    Object all = true;
    for (auto [x, y] : llvm::zip(left->items, right->items))
      all = compute(emitter, Function::And, {all, equal(emitter, x, y)});
    return all;
  }
  auto isData = [](const Object &o) {
    return o.isConstant() || o.is<Value>() || o.is<PendingLse>();
  };
  if (isData(a) && isData(b))
    return compute(emitter, Function::Eq, {a, b}, "'=='");
  return identical(a, b);
}

Object ceilDivide(Emitter &emitter, const Object &a, const Object &b) {
  const Object negative = compute(emitter, Function::Neg, a, "cdiv");
  return compute(emitter, Function::Neg,
                 compute(emitter, Function::FloorDiv, {negative, b}, "cdiv"));
}

static Object contains(Emitter &emitter, const Object &tuple, const Object &item) {
  if (!tuple.is<const Tuple *>())
    failKind("the right side of 'in'", "a tuple", tuple);
  Object any = false;
  for (const Object &candidate : tuple.as<const Tuple *>()->items)
    any = compute(emitter, Function::Or, {any, equal(emitter, item, candidate)});
  return any;
}

static bool isSame(const Object &a, const Object &b) {
  if (a.isNumeric() && b.isNumeric() && !a.is<bool>() && !b.is<bool>())
    fail("'is' does not compare numbers", "use '=='");
  return identical(a, b);
}

Object applyBinary(Emitter &emitter, StringRef symbol, const Object &a, const Object &b) {
  using enum Function;
  if (symbol == "is" || symbol == "is not")
    return isSame(a, b) == (symbol == "is");
  if (symbol == "in")
    return contains(emitter, b, a);
  if (symbol == "not in")
    return negate(emitter, contains(emitter, b, a));
  if (symbol == "==")
    return equal(emitter, a, b);
  if (symbol == "!=" && !(a.isNumeric() && b.isNumeric()))
    return negate(emitter, equal(emitter, a, b));
  const Function f = llvm::StringSwitch<Function>(symbol)
                         .Case("+", Add)
                         .Case("-", Sub)
                         .Case("*", Mul)
                         .Case("/", Div)
                         .Case("//", FloorDiv)
                         .Case("%", Mod)
                         .Case("**", Pow)
                         .Case("&", And)
                         .Case("|", Or)
                         .Case("^", Xor)
                         .Case("<<", Shl)
                         .Case(">>", Shr)
                         .Case("!=", Ne)
                         .Case("<", Lt)
                         .Case("<=", Le)
                         .Case(">", Gt)
                         .Case(">=", Ge);
  return compute(emitter, f, {a, b}, fmt::format("'{}'", symbol));
}

Object applyUnary(Emitter &emitter, StringRef symbol, const Object &operand) {
  if (symbol == "not")
    return negate(emitter, operand);
  if (symbol == "~")
    return compute(emitter, Function::Not, operand, "'~'");
  if (symbol == "+")
    return compute(emitter, Function::Mul, {operand, int64_t{1}}, "'+'");
  // Unrounded, so that a default of -0.1 is shown as it was written.
  if (operand.is<double>())
    return -operand.as<double>();
  return compute(emitter, Function::Neg, operand, "'-'");
}

Object expectInteger(Emitter &emitter, const Object &object, StringRef what) {
  if (!object.isScalar())
    failKind(what, "a scalar integer", object,
             object.isNumeric() ? "reduce it first, as in max(n, over=i)" : "");
  if (categoryOf(object, what) != Category::Integer)
    failKind(what, "an integer", object, "divide with '//', or cast with .to(i64)");
  return object.isConstant()
             ? object
             : emitter.simplify(emitter.toValue(object, emitter.builder().getI64Type()));
}

} // namespace attile::frontend
