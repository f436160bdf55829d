#include "compiler/frontend/emit/Builtins.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/emit/Arithmetic.h"
#include "compiler/frontend/emit/Random.h"
#include "compiler/frontend/emit/Reductions.h"
#include "compiler/frontend/emit/Tensors.h"

#include <llvm/ADT/StringExtras.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::frontend {

Object makeConstexpr(Emitter &emitter, Heap &heap, const Object &object, StringRef what) {
  if (!object.is<const Tuple *>())
    return object.isNumeric() ? emitter.specialize(object, what) : object;
  std::vector<Object> items;
  for (const Object &item : itemsOf(object))
    items.push_back(makeConstexpr(emitter, heap, item, what));
  return heap.tuple(std::move(items));
}

static ElementType expectDtype(const Object &dtype) {
  if (!dtype.is<ElementType>())
    failKind("the type", "a dtype", dtype, "give one such as f32 or x.dtype");
  return dtype.as<ElementType>();
}

Object castTo(Emitter &emitter, const Object &number, const Object &dtype) {
  if (!number.isNumeric())
    failKind("the operand of .to", "a number or a tile", number);
  const Type element = toMlirType(expectDtype(dtype), emitter.builder().getContext());
  return emitter.simplify(emitter.toValue(number, element));
}

namespace {

using Call = const BuiltinCall &;

int64_t expectAxisSize(Emitter &emitter, const Object &object, StringRef what) {
  const auto size = emitter.specialize(expectInteger(emitter, object, what), what).as<int64_t>();
  if (size < 1 || size > kMaxAxisSize)
    fail(fmt::format("{} must be from 1 to {}, but is {}", what, kMaxAxisSize, size),
         "loop over tiles(n), which takes any length");
  return size;
}

Object arange(Call call) {
  tile::Builder &b = call.emitter.builder();
  const int64_t size = expectAxisSize(call.emitter, call[0], "the size of an arange");
  return b.positions(b.i64(0), call.emitter.newAxis(call.variable, size));
}

/// From `(n, None)` or `(lo, hi)`.
Iteration boundsOf(Call call, Iteration::Kind kind) {
  Iteration iteration{kind};
  iteration.upper = expectInteger(call.emitter, call[0], "a bound");
  if (!call[1].is<None>())
    iteration.lower =
        std::exchange(iteration.upper, expectInteger(call.emitter, call[1], "a bound"));
  return iteration;
}

Object tiles(Call call) {
  Iteration iteration = boundsOf(call, Iteration::Kind::Tiles);
  if (!call[2].is<None>())
    iteration.tileSize = expectAxisSize(call.emitter, call[2], "the size of a tile");
  return &call.heap.iterations.emplace_back(iteration);
}

Object range(Call call) {
  Iteration iteration = boundsOf(call, Iteration::Kind::Range);
  if (!call[2].is<None>())
    iteration.step = expectInteger(call.emitter, call[2], "a step");
  if (iteration.step == Object(int64_t{0}))
    fail("the step of a range is 0", "give a positive or a negative step");
  return &call.heap.iterations.emplace_back(iteration);
}

Object grid(Call call) {
  Iteration iteration{Iteration::Kind::Grid};
  for (const Object &item : call.arguments) {
    const auto *inner = item.as<const Iteration *>();
    if (inner ? inner->kind != Iteration::Kind::Tiles : !item.isNumeric())
      failKind("an item of a grid", "a size or tiles(...)", item);
    iteration.dimensions.push_back(
        inner ? *inner
              : Iteration{.kind = Iteration::Kind::Range,
                          .upper = expectInteger(call.emitter, item, "the size of a grid")});
  }
  call.heap.items += std::ssize(iteration.dimensions);
  return &call.heap.iterations.emplace_back(std::move(iteration));
}

Object filled(Call call, const Object &value, const Object &dtype) {
  const Value tensor = allocate(call.emitter, call[0], expectDtype(dtype));
  fill(call.emitter, tensor, value);
  return tensor;
}

Object markKernel(Call call) {
  if (!call[0].is<const Closure *>())
    failKind("a kernel", "a function", call[0], "write @kernel on the line before a def");
  Closure &closure = call.heap.closures.emplace_back(*call[0].as<const Closure *>());
  closure.isKernel = true;
  return &std::as_const(closure);
}

Object length(Call call) {
  if (!call[0].is<const Tuple *>())
    failKind("the argument of len", "a tuple", call[0], "read the sizes of a tensor from .shape");
  return std::ssize(itemsOf(call[0]));
}

/// The truth of the first argument.
Object truthOfNumber(Call call, StringRef function) {
  if (!call[0].isNumeric())
    failKind(fmt::format("the first argument of {}", function), "a number or a tile", call[0]);
  return truthOf(call.emitter, call[0]);
}

Object where(Call call) {
  return compute(call.emitter, Function::Select, {truthOfNumber(call, "where"), call[1], call[2]},
                 "where");
}

/// Unlike arithmetic, this keeps its operand's type, so that it never changes a result.
Object detach(Call call) {
  if (categoryOf(call[0], "the operand of detach") != Category::Float || call[0].isConstant())
    return call[0];
  return call.emitter.builder().map(Function::Detach, {call[0].as<Value>()});
}

Object clamp(Call call) {
  const Object raised = compute(call.emitter, Function::Max, {call[0], call[1]}, "clamp");
  return compute(call.emitter, Function::Min, {raised, call[2]}, "clamp");
}

class Table {
public:
  Table() {
    addConstants();
    addStructure();
    addElementwise();
    addReductions();
  }

  llvm::MapVector<StringRef, Object> names;

private:
  /// `signature` is written as in Python, and every default is None.
  void add(StringRef signature, std::function<Object(Call)> call) {
    auto [name, list] = signature.drop_back().split('(');
    Builtin &builtin = builtins.emplace_back(
        Builtin{.name = name, .signature = signature, .call = std::move(call)});
    builtin.isVariadic = list.ends_with("...");
    bool isKeywordOnly = false;
    for (StringRef item : llvm::split(list, ", ")) {
      isKeywordOnly |= item == "*";
      if (item == "*" || builtin.isVariadic)
        continue;
      builtin.defaults.push_back(item.consume_back("=None") ? std::optional<Object>(None())
                                                            : std::nullopt);
      builtin.parameters.push_back({.name = item, .isKeywordOnly = isKeywordOnly});
    }
    names[name] = &std::as_const(builtin);
  }

  void addConstants() {
    for (const ElementType type : llvm::enum_seq_inclusive(
             ElementType::F32, ElementType::Bool, llvm::force_iteration_on_noniterable_enum))
      names[nameOf(type)] = type;
    names["inf"] = double{INFINITY};
    // The source of a Python function arrives without the imports of its file.
    names["attile"] = names["al"] = Namespace();
  }

  void addStructure() {
    add("kernel(function)", markKernel);
    add("constexpr(x)",
        [](Call c) { return makeConstexpr(c.emitter, c.heap, c[0], "the argument of constexpr"); });
    add("len(items)", length);
    add("arange(n)", arange);
    add("grid(size, ...)", grid);
    add("tiles(lo, hi=None, *, size=None)", tiles);
    add("range(lo, hi=None, step=None)", range);
    add("empty(shape, dtype)", [](Call c) { return allocate(c.emitter, c[0], expectDtype(c[1])); });
    add("zeros(shape, dtype)", [](Call c) { return filled(c, int64_t{0}, c[1]); });
    add("full(shape, value, dtype)", [](Call c) { return filled(c, c[1], c[2]); });
  }

  void addElementwise() {
    using enum Function;
    constexpr std::pair<StringRef, Function> kFunctions[] = {{"minimum(x, y)", Min},
                                                             {"maximum(x, y)", Max},
                                                             {"logaddexp(x, y)", LogAddExp},
                                                             {"abs(x)", Abs},
                                                             {"floor(x)", Floor},
                                                             {"ceil(x)", Ceil},
                                                             {"exp(x)", Exp},
                                                             {"exp2(x)", Exp2},
                                                             {"expm1(x)", Expm1},
                                                             {"log(x)", Log},
                                                             {"log2(x)", Log2},
                                                             {"log1p(x)", Log1p},
                                                             {"sqrt(x)", Sqrt},
                                                             {"rsqrt(x)", Rsqrt},
                                                             {"tanh(x)", Tanh},
                                                             {"sigmoid(x)", Sigmoid},
                                                             {"softplus(x)", Softplus},
                                                             {"erf(x)", Erf},
                                                             {"sin(x)", Sin},
                                                             {"cos(x)", Cos}};
    for (const auto &[signature, f] : kFunctions)
      add(signature, [f, name = signature.split('(').first](Call c) {
        return compute(c.emitter, f, c.arguments, name);
      });
    add("where(condition, x, y)", where);
    add("clamp(x, lo, hi)", clamp);
    add("cdiv(x, y)", [](Call c) { return ceilDivide(c.emitter, c[0], c[1]); });
    add("detach(x)", detach);
    add("uniform(seed, ...)", [](Call c) { return uniform(c.emitter, c.arguments); });
  }

  void addReductions() {
    using enum Function;
    constexpr std::pair<StringRef, Function> kReductions[] = {{"sum(x, over)", Add},
                                                              {"max(x, *, over)", Max},
                                                              {"min(x, *, over)", Min},
                                                              {"any(x, over)", Or},
                                                              {"all(x, over)", And}};
    for (const auto &[signature, f] : kReductions)
      add(signature, [f, name = signature.split('(').first](Call c) {
        return reduce(c.emitter, f, isBitwise(f) ? truthOfNumber(c, name) : c[0], c[1], name);
      });
    add("cumsum(x, over)", [](Call c) { return cumulativeSum(c.emitter, c[0], c[1]); });
    add("mma(x, y, over)", [](Call c) { return multiplyMatrices(c.emitter, c[0], c[1], c[2]); });
    add("online_softmax(s, over)",
        [](Call c) { return c.heap.tuple(onlineSoftmax(c.emitter, c[0], c[1])); });
  }

  std::deque<Builtin> builtins;
};

} // namespace

const llvm::MapVector<StringRef, Object> &builtinNames() {
  static const Table table;
  return table.names;
}

} // namespace attile::frontend
