// `Kernel::describe`: what a call would do, in terms that hold for other sizes too.
#include "compiler/analysis/Guards.h"
#include "compiler/analysis/HostValues.h"
#include "runtime/Errors.h"
#include "runtime/api/KernelState.h"

#include <llvm/ADT/SetVector.h>

#include <set>

using namespace mlir;
using namespace attile::runtime;
using namespace attile::tile;

namespace attile {
namespace {

/// How Python writes a function of integers or booleans. Empty if it has no short form.
std::string_view patternOf(Function function, bool onBooleans) {
  using enum Function;
  switch (function) {
  case Add: return "({} + {})";
  case Sub: return "({} - {})";
  case Mul: return "({} * {})";
  case FloorDiv: return "({} // {})";
  case Mod: return "({} % {})";
  case Neg: return "(-{})";
  case Min: return "({0} if {0} <= {1} else {1})";
  case Max: return "({0} if {0} >= {1} else {1})";
  case Eq: return "({} == {})";
  case Ne: return "({} != {})";
  case Lt: return "({} < {})";
  case Le: return "({} <= {})";
  case Gt: return "({} > {})";
  case Ge: return "({} >= {})";
  case Select: return "({1} if {0} else {2})";
  case And: return onBooleans ? "({} and {})" : "";
  case Or: return onBooleans ? "({} or {})" : "";
  case Not: return onBooleans ? "(not {})" : "";
  default: return "";
  }
}

/// Writes host values as expressions. One that has none is written as its value in this call, on
/// the condition that the integers behind it stay as they are.
class Formulas {
public:
  Formulas(const Call &call, std::span<const ParameterInfo> parameters,
           ArrayRef<Argument> arguments)
      : call(call), parameters(parameters), values(arguments) {}

  int64_t valueOf(Value value) { return std::get<int64_t>(*values.get(value)); }

  std::string of(Value value, int depth = 0) {
    if (auto dim = value.getDefiningOp<DimOp>()) {
      if (auto allocation = dim.getTensor().getDefiningOp<AllocOp>())
        return of(allocation.getSizes()[dim.getDim()], depth);
      return fmt::format("{}.shape[{}]", parameters[*parameterOf(dim.getTensor())].name,
                         dim.getDim());
    }
    if (const std::optional<int64_t> position = parameterOf(value))
      return isGiven(*position) ? parameters[*position].name : std::to_string(valueOf(value));

    const std::string_view pattern = depth < kDeepest ? patternFor(value) : "";
    if (pattern.empty()) {
      holdInputsOf(value);
      return std::to_string(valueOf(value));
    }
    std::array<std::string, 3> operands;
    for (auto [operand, text] : llvm::zip(value.getDefiningOp()->getOperands(), operands))
      text = of(operand, depth + 1);
    return fmt::format(fmt::runtime(pattern), operands[0], operands[1], operands[2]);
  }

  /// Adds the condition that `value` is what it is in this call.
  void hold(Value value) {
    if (isa<FloatType>(value.getType()))
      holdInputsOf(value);
    else if (value.getType().isInteger(1))
      conditions.insert((valueOf(value) ? "" : "not ") + of(value));
    else
      conditions.insert(fmt::format("{} == {}", of(value), valueOf(value)));
  }

  void holdParameter(size_t position) {
    if (const auto *integer = std::get_if<int64_t>(&call[position]); integer && isGiven(position))
      conditions.insert(fmt::format("{} == {}", parameters[position].name, *integer));
  }

  std::set<std::string> conditions;

private:
  /// An expression repeats what its operands share, so its length is exponential in its depth.
  static constexpr int kDeepest = 6;

  bool isGiven(size_t position) const {
    const std::optional<Input> &fallback = parameters[position].defaultValue;
    return !fallback || &call[position] != &*fallback;
  }

  std::string_view patternFor(Value value) {
    auto map = value.getDefiningOp<MapOp>();
    if (!map || llvm::any_of(map->getOperandTypes(), llvm::IsaPred<FloatType>))
      return "";
    // Python has no division by zero.
    if (llvm::is_contained({Function::FloorDiv, Function::Mod}, map.getFunction()) &&
        valueOf(map->getOperand(1)) == 0)
      return "";
    return patternOf(map.getFunction(), value.getType().isInteger(1));
  }

  void holdInputsOf(Value value) {
    llvm::SetVector<Value> inputs;
    inputs.insert(value);
    for (size_t next = 0; next < inputs.size(); ++next) {
      Operation *op = inputs[next].getDefiningOp();
      if (!op)
        holdParameter(*parameterOf(inputs[next]));
      else if (isa<DimOp>(op))
        hold(inputs[next]);
      else
        inputs.insert_range(op->getOperands());
    }
  }

  const Call &call;
  std::span<const ParameterInfo> parameters;
  HostValues values;
};

} // namespace

CallInfo Kernel::describe(Inputs inputs) const {
  const Call call = state->bind(inputs);
  const std::vector<Argument> arguments = call.arguments();
  const auto variant = state->variantFor(arguments, /*deterministic=*/false);
  func::FuncOp kernel = variant->specialization->kernel();
  Formulas formulas(call, parameters(), arguments);
  CallInfo info = {variant->effects()};

  const OperandRange results = kernel.front().getTerminator()->getOperands();
  for (auto [index, result] : llvm::enumerate(results)) {
    OutputInfo &output = info.outputs.emplace_back();
    output.type =
        toDataType(toElementType(cast<tile::TensorType>(result.getType()).getElementType()));
    output.isSaved = index + variant->specialization->savedResults() >= results.size();
    if (const std::optional<int64_t> position = parameterOf(result)) {
      output.parameter = static_cast<int>(*position);
      llvm::append_range(output.shape, std::get<TensorArgument>(arguments[*position]).shape);
      continue;
    }
    if (const size_t first = llvm::find(results, result) - results.begin(); first < index)
      output.earlier = static_cast<int>(first);
    for (Value size : result.getDefiningOp<AllocOp>().getSizes()) {
      if (formulas.valueOf(size) < 0)
        fail("{} would make a tensor with the negative size {}", name(), formulas.valueOf(size));
      output.shape.push_back(formulas.valueOf(size));
      output.formulas.push_back(formulas.of(size));
    }
  }

  for (GuardOp guard : kernel.getOps<GuardOp>())
    if (!isLayoutGuard(guard))
      formulas.hold(guard.getValue());
  for (auto [position, parameter] : llvm::enumerate(state->signature.parameters))
    if (parameter.isConstexpr)
      formulas.holdParameter(position);
  info.conditions.assign(formulas.conditions.begin(), formulas.conditions.end());
  return info;
}

} // namespace attile
