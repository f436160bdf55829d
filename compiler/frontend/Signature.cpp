#include "compiler/frontend/Signature.h"

#include "compiler/analysis/HostValues.h"
#include "compiler/frontend/Limits.h"

#include <bit>

using namespace mlir;

namespace attile {
namespace {

bool isNarrow(int64_t number) {
  return number > -tile::kNarrowLimit && number < tile::kNarrowLimit;
}
bool isFraction(double number) { return tile::isFraction(static_cast<float>(number)); }

/// What the type of a tensor states about its layout; TileTypes.td defines each fact.
struct Layout {
  explicit Layout(const TensorArgument &tensor) : narrow(llvm::all_of(tensor.shape, isNarrow)) {
    for (auto [dim, stride] : llvm::enumerate(tensor.strides))
      if (stride == 1)
        unitDim = static_cast<int64_t>(dim);
    const int64_t bytes = bytesOf(tensor.type);
    aligned =
        unitDim != tile::TensorType::kNoUnitDim && std::bit_cast<uintptr_t>(tensor.data) % 16 == 0;
    for (auto [dim, size, stride] : llvm::enumerate(tensor.shape, tensor.strides))
      aligned &= size == 1 || (size > 0 && (std::cmp_equal(dim, unitDim) ||
                                            (stride >= 0 && stride < (int64_t{1} << 40) / bytes &&
                                             stride * bytes % 16 == 0)));
  }

  int64_t unitDim = tile::TensorType::kNoUnitDim;
  bool aligned, narrow;
};

} // namespace

std::string KernelSignature::classOf(ArrayRef<Argument> arguments) const {
  std::string key;
  auto append = [&](auto... bytes) { ((key += static_cast<char>(bytes)), ...); };
  for (auto [parameter, argument] : llvm::zip(parameters, arguments)) {
    auto appendNumber = [&, isConstexpr = parameter.isConstexpr](auto number, bool fact) {
      if (isConstexpr)
        llvm::append_range(key, std::bit_cast<std::array<char, sizeof(number)>>(number));
      else
        append(fact);
    };
    append(argument.index());
    std::visit(
        llvm::makeVisitor([](std::monostate) {}, [&](bool truth) { append(truth); },
                          [&](ElementType type) { append(type); },
                          [&](int64_t number) { appendNumber(number, isNarrow(number)); },
                          [&](double number) { appendNumber(number, isFraction(number)); },
                          [&](const TensorArgument &tensor) {
                            const Layout layout(tensor);
                            append(tensor.type,
                                   std::min<size_t>(tensor.shape.size(), frontend::kMaxRank + 1),
                                   layout.unitDim, layout.aligned + 2 * layout.narrow);
                          }),
        argument);
  }
  return key;
}

Type typeOfArgument(const TensorArgument &tensor, MLIRContext *context) {
  const Layout layout(tensor);
  return tile::TensorType::get(context, std::ssize(tensor.shape), toMlirType(tensor.type, context),
                               layout.unitDim, layout.aligned, layout.narrow);
}

namespace frontend {

static Type tensorTypeOf(MLIRContext *context, const Parameter &parameter,
                         const TensorArgument &tensor) {
  if (parameter.isConstexpr)
    fail(fmt::format("'{}' is constexpr, but gets a tensor", parameter.name),
         "pass a number, a boolean, a dtype or None", {parameter.position});
  if (std::ssize(tensor.shape) > kMaxRank)
    fail(fmt::format("'{}' has {} dimensions, and a tensor has at most {}", parameter.name,
                     tensor.shape.size(), kMaxRank),
         "merge some dimensions", {parameter.position});
  return typeOfArgument(tensor, context);
}

std::vector<Object> declareParameters(func::FuncOp function, const Definition &kernel,
                                      ArrayRef<Argument> arguments) {
  if (arguments.size() != kernel.parameters.size())
    fail(fmt::format("{} takes {}, but gets {}", function.getName(),
                     counted(kernel.parameters.size(), "argument"), arguments.size()),
         "pass one for each parameter", {kernel.position});
  mlir::Builder b(function.getContext());
  Block &body = function.getBody().emplaceBlock();
  SmallVector<DictionaryAttr> attributes;
  std::vector<Object> objects;
  for (const size_t index : llvm::seq(arguments.size())) {
    const Parameter &parameter = kernel.parameters[index];
    auto declare = [&](Type type, StringRef fact = "") -> Object {
      NamedAttrList list;
      list.set(tile::kNameAttr, b.getStringAttr(parameter.name));
      list.set(kParameterAttr, b.getI64IntegerAttr(static_cast<int64_t>(index)));
      if (!fact.empty())
        list.set(fact, b.getUnitAttr());
      attributes.push_back(list.getDictionary(b.getContext()));
      return Value(body.addArgument(type, toLocation(b.getContext(), parameter.position)));
    };
    objects.push_back(std::visit(
        llvm::makeVisitor(
            [&](const TensorArgument &tensor) {
              return declare(tensorTypeOf(b.getContext(), parameter, tensor));
            },
            [&](int64_t number) {
              return parameter.isConstexpr
                         ? number
                         : declare(b.getI64Type(), isNarrow(number) ? tile::kNarrowAttr : "");
            },
            [&](double number) {
              return parameter.isConstexpr
                         ? number
                         : declare(b.getF32Type(), isFraction(number) ? tile::kFractionAttr : "");
            },
            [](auto constant) -> Object { return constant; }),
        arguments[index]));
  }
  function.setType(b.getFunctionType(body.getArgumentTypes(), {}));
  function.setAllArgAttrs(attributes);
  return objects;
}

} // namespace frontend
} // namespace attile
