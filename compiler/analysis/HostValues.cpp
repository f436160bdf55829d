#include "compiler/analysis/HostValues.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

Type toMlirType(ElementType type, MLIRContext *context) {
  mlir::Builder b(context);
  const Type types[] = {b.getF32Type(),
                        b.getF16Type(),
                        b.getBF16Type(),
                        Float8E4M3FNType::get(context),
                        Float8E5M2Type::get(context),
                        b.getI64Type(),
                        b.getI32Type(),
                        b.getI8Type(),
                        b.getIntegerType(8, /*isSigned=*/false),
                        b.getI1Type()};
  return types[static_cast<size_t>(type)];
}

ElementType toElementType(Type type) {
  for (ElementType element : llvm::enum_seq_inclusive(ElementType::F32, ElementType::Bool,
                                                      llvm::force_iteration_on_noniterable_enum))
    if (toMlirType(element, type.getContext()) == type)
      return element;
  llvm_unreachable("not the type of an element");
}

std::optional<int64_t> parameterOf(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto kernel = argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  if (!kernel)
    return std::nullopt;
  auto position = kernel.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), kParameterAttr);
  return position ? position.getInt() : argument.getArgNumber();
}

bool isHostValue(Value value) {
  llvm::SetVector<Value> needed;
  needed.insert(value);
  for (size_t next = 0; next < needed.size(); ++next) {
    Value input = needed[next];
    Operation *op = input.getDefiningOp();
    if (!input.getType().isIntOrFloat())
      return false;
    if (isa_and_present<MapOp, CastOp>(op))
      needed.insert_range(op->getOperands());
    else if (op ? !isa<arith::ConstantOp, DimOp>(op) : !parameterOf(input))
      return false;
  }
  return true;
}

std::optional<Scalar> HostValues::get(Value value) {
  // Operands first, so that `compute` never recurses down a long chain.
  SmallVector<Value> pending = {value};
  while (!pending.empty()) {
    const Value next = pending.back();
    const size_t before = pending.size();
    const bool isScalar = next.getType().isIntOrFloat();
    if (!known.contains(next) && isScalar && isa_and_present<MapOp, CastOp>(next.getDefiningOp()))
      llvm::copy_if(next.getDefiningOp()->getOperands(), std::back_inserter(pending),
                    [&](Value operand) { return !known.contains(operand); });
    if (pending.size() > before)
      continue;
    if (!known.contains(next))
      known.insert({next, isScalar ? compute(next) : std::nullopt});
    pending.pop_back();
  }
  return known.at(value);
}

std::optional<Scalar> HostValues::compute(Value value) {
  if (std::optional<int64_t> position = parameterOf(value)) {
    const Argument &argument = arguments[*position];
    if (const auto *number = std::get_if<double>(&argument))
      return static_cast<float>(*number);
    if (const auto *truth = std::get_if<bool>(&argument))
      return int64_t{*truth};
    return std::get<int64_t>(argument);
  }
  if (auto dim = value.getDefiningOp<DimOp>()) {
    if (auto alloc = dim.getTensor().getDefiningOp<AllocOp>())
      return get(alloc.getSizes()[dim.getDim()]);
    if (std::optional<int64_t> position = parameterOf(dim.getTensor()))
      return std::get<TensorArgument>(arguments[*position]).shape[dim.getDim()];
    return std::nullopt;
  }
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<MapOp, CastOp>(op))
    return constantOf(value);
  SmallVector<Scalar, 3> operands;
  for (Value operand : op->getOperands()) {
    std::optional<Scalar> scalar = get(operand);
    if (!scalar)
      return std::nullopt;
    operands.push_back(*scalar);
  }
  if (auto map = dyn_cast<MapOp>(op))
    return apply(map.getFunction(), operands, value.getType().getIntOrFloatBitWidth());
  return convert(operands[0], value.getType());
}

bool HostValues::meetGuards(func::FuncOp kernel) {
  return llvm::all_of(kernel.getOps<GuardOp>(), [&](GuardOp guard) {
    // Attributes compare by bits, so that NaN meets NaN and 0.0 does not meet -0.0.
    std::optional<Scalar> actual = get(guard.getValue());
    return actual && toAttribute(*actual, guard.getValue().getType()) == guard.getExpected();
  });
}

} // namespace attile
