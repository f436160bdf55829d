#include "compiler/frontend/emit/Emitter.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/emit/TopLevel.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::frontend {

Scalar toScalar(const Object &constant) {
  if (constant.is<double>())
    return static_cast<float>(constant.as<double>());
  return constant.is<bool>() ? int64_t{constant.as<bool>()} : constant.as<int64_t>();
}

Object fromScalar(Scalar scalar, bool isBoolean) {
  if (const float *number = std::get_if<float>(&scalar))
    return double{*number};
  return isBoolean ? Object(std::get<int64_t>(scalar) != 0) : Object(std::get<int64_t>(scalar));
}

Emitter::Emitter(func::FuncOp kernel, ArrayRef<Argument> arguments)
    : kernel(kernel), opBuilder(std::in_place, kernel.getLoc(), kernel.getContext(), this),
      hostValues(arguments) {
  builder().setInsertionPointToEnd(&kernel.front());
  for (Value argument : kernel.getArguments())
    if (std::optional<Scalar> scalar = hostValues.get(argument))
      host[argument] = *scalar;
}

tile::Builder &Emitter::builder() {
  if (!opBuilder)
    fail("only constants and functions can be computed outside a kernel",
         "move this into a function");
  return *opBuilder;
}

bool Emitter::inGrid() { return hasKernel() && builder().getInsertionBlock() != &kernel.front(); }

void Emitter::enter(Block *body) {
  int64_t depth = 0;
  for (Operation *op = body->getParentOp(); op != kernel; op = op->getParentOp())
    ++depth;
  if (depth > kMaxRegionDepth)
    fail(fmt::format("grids, loops and branches nest more than {} deep", kMaxRegionDepth),
         "merge some of them, or use where(condition, a, b)");
  builder().setInsertionPointToStart(body);
}

void Emitter::enterGridOfOne() {
  tile::Builder &b = builder();
  const Value zero = b.i64(0), one = b.i64(1);
  enter(GridOp::create(b, zero, one).getBody());
}

void Emitter::finish(ValueRange results) {
  tile::Builder &b = builder();
  func::ReturnOp::create(b, results);
  kernel.setType(b.getFunctionType(kernel.getArgumentTypes(), results.getTypes()));
  b.setListener(nullptr);
  b.setInsertionPointToStart(&kernel.front());
  for (auto [value, guard] : guards)
    value.replaceAllUsesExcept(b.constant(host[value], value.getType()), guard);
  sinkTopLevelLoads(kernel);
}

void Emitter::notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) {
  ++operations;
  if (!isa<arith::ConstantOp, DimOp, MapOp, CastOp>(op) ||
      !(isa<DimOp>(op) ||
        llvm::all_of(op->getOperands(), [&](Value input) { return host.contains(input); })))
    return;
  if (std::optional<Scalar> scalar = hostValues.get(op->getResult(0))) {
    host[op->getResult(0)] = *scalar;
    moveToTopLevel(op);
  }
}

void Emitter::moveToTopLevel(Operation *op) {
  if (Operation *top = kernel.front().findAncestorOpInBlock(*op); top != op)
    op->moveBefore(top);
}

Value Emitter::toValue(const Object &number) {
  if (!number.isNumeric())
    failKind("this value", "a number or a tile", number);
  if (number.is<Value>())
    return number.as<Value>();
  tile::Builder &b = builder();
  return toValue(number, number.is<double>() ? Type(b.getF32Type())
                                             : b.getIntegerType(number.is<bool>() ? 1 : 64));
}

Value Emitter::toValue(const Object &number, Type element) {
  return number.isConstant() ? builder().constant(toScalar(number), element)
                             : builder().cast(toValue(number), element);
}

Value Emitter::dim(Value tensor, int64_t index) {
  Value &size = dims[{tensor, index}];
  if (!size)
    size = builder().createOrFold<DimOp>(builder().getI64Type(), tensor, index);
  return size;
}

bool Emitter::isHost(const Object &object) const {
  return object.isConstant() || (object.is<Value>() && host.contains(object.as<Value>()));
}

Object Emitter::peek(const Object &object) {
  const auto value = object.as<Value>();
  return value ? fromScalar(host.at(value), value.getType().isInteger(1)) : object;
}

Object Emitter::specialize(const Object &object, StringRef what) {
  if (const Object simple = simplify(object); simple.isConstant())
    return simple;
  if (!object.isScalar())
    failKind(what, "a scalar", object);
  if (!isHost(object))
    fail(fmt::format("{} must be known at compile time", what),
         "compute it from sizes and scalar arguments, without loads or loop variables");
  // Guards hold constants, which exist only in these types.
  const Object constant = peek(object);
  const Value value = toValue(object, toValue(constant).getType());
  if (!guards.contains(value)) {
    guards[value] = GuardOp::create(builder(), value, toAttribute(host[value], value.getType()));
    moveToTopLevel(guards[value]);
  }
  return constant;
}

Object Emitter::simplify(const Object &object) const {
  const auto value = object.as<Value>();
  if (!value ||
      !(value.getType().isF32() || value.getType().isInteger(64) || value.getType().isInteger(1)))
    return object;
  if (!guards.contains(value) && !value.getDefiningOp<arith::ConstantOp>())
    return object;
  return fromScalar(host.at(value), value.getType().isInteger(1));
}

void Emitter::require(Value condition, StringRef message, StringRef remedy, ValueRange details) {
  tile::Builder &b = builder();
  const bool onHost = isHost(condition) && llvm::all_of(conditions, [&](Condition outer) {
                        return isHost(outer.holds);
                      });
  for (const Condition outer : conditions)
    if (onHost || !outer.isBranch)
      condition = b.either(b.invert(outer.holds), condition);
  if (integerOf(condition) == 1)
    return;

  const OpBuilder::InsertionGuard guard(b);
  if (!onHost) {
    if (!inGrid())
      enterGridOfOne();
    AssertOp::create(b, condition, message, ValueRange());
    return;
  }
  if (!peek(condition).as<bool>()) {
    const auto numbers =
        llvm::map_to_vector(details, [&](Value detail) { return peek(detail).as<int64_t>(); });
    failUnlessRetried(numbers.empty()
                          ? message.str()
                          : fmt::format("{} ({})", message, fmt::join(numbers, " and ")),
                      remedy.str());
  }
  moveToTopLevel(hostAsserts.emplace_back(AssertOp::create(b, condition, message, details)));
}

bool Emitter::isSpeculating() const {
  return !llvm::all_of(conditions, [](Condition outer) { return outer.isBranch; });
}

void Emitter::withEffects(llvm::function_ref<void()> emit) {
  const OpBuilder::InsertionGuard guard(builder());
  if (!inGrid())
    enterGridOfOne();
  for (const Condition outer : conditions) {
    if (outer.isBranch)
      continue;
    if (!axesOf(outer.holds).empty())
      fail("this store is under a condition that is a tile",
           "store through where(condition, subscript, -1), since -1 stores nothing");
    enter(scf::IfOp::create(builder(), outer.holds, /*withElseRegion=*/false).thenBlock());
  }
  emit();
}

AxisAttr Emitter::newAxis(StringRef variable, int64_t size) {
  std::string stem;
  llvm::copy_if(variable, std::back_inserter(stem),
                [](char c) { return llvm::isAlnum(c) || c == '_'; });
  if (stem.empty() || !llvm::isAlpha(stem.front()))
    stem = "axis";
  StringAttr name = builder().getStringAttr(stem);
  // Long strides find a free number quickly, however many axes share the stem.
  for (size_t number = 2; axes.contains(name); number += number < 10 ? 1 : axes.size())
    name = builder().getStringAttr(stem + std::to_string(number));
  axes.insert({name, axes.size()});
  return AxisAttr::get(name, size);
}

Emitter::Checkpoint Emitter::checkpoint() const {
  return {axes.size(), hostAsserts.size(), pendingError.has_value()};
}

bool Emitter::isNewSince(const Checkpoint &checkpoint, AxisAttr axis) const {
  return axes.lookup(axis.getName()) >= checkpoint.axes;
}

Emitter::Checkpoint Emitter::beginAttempt() {
  ++openAttempts;
  return checkpoint();
}

// Guards stay, because what the attempt taught about types may depend on them.
void Emitter::discardAttempt(const Checkpoint &checkpoint) {
  --openAttempts;
  while (axes.size() > checkpoint.axes)
    axes.pop_back();
  for (; hostAsserts.size() > checkpoint.asserts; hostAsserts.pop_back())
    hostAsserts.back().erase();
  if (!checkpoint.hadError)
    pendingError.reset();
}

void Emitter::keepAttempt() {
  if (--openAttempts == 0 && pendingError)
    fail(pendingError->message, pendingError->remedy, pendingError->trace);
}

void Emitter::failUnlessRetried(std::string message, std::string remedy) {
  if (openAttempts == 0)
    fail(std::move(message), std::move(remedy));
  if (!pendingError)
    pendingError = {std::move(message), std::move(remedy), traceOf(builder().getLoc())};
}

} // namespace attile::frontend
