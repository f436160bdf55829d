// Which values of a kernel are known before anything is launched, and what they are for one call.
#pragma once

#include "compiler/Argument.h"
#include "dialects/tile/Scalar.h"

namespace attile {

/// On each argument of a kernel's function: which of the call's arguments it is. Parameters that
/// are fixed at compile time have no function argument.
constexpr llvm::StringLiteral kParameterAttr = "tile.parameter";

/// The position in the call of a kernel's argument; empty for any other value.
std::optional<int64_t> parameterOf(mlir::Value value);

mlir::Type toMlirType(ElementType type, mlir::MLIRContext *context);
ElementType toElementType(mlir::Type type);

/// Whether `value` is a scalar computed from sizes, constants and scalar arguments alone, wherever
/// its op stands.
bool isHostValue(mlir::Value value);

/// Evaluates host values on the arguments of one call.
class HostValues {
public:
  explicit HostValues(llvm::ArrayRef<Argument> arguments) : arguments(arguments) {}

  /// Empty unless `value` is a host value.
  std::optional<tile::Scalar> get(mlir::Value value);

  /// Whether every `tile.guard` of `kernel` holds.
  bool meetGuards(mlir::func::FuncOp kernel);

private:
  std::optional<tile::Scalar> compute(mlir::Value value);

  llvm::ArrayRef<Argument> arguments;
  llvm::DenseMap<mlir::Value, std::optional<tile::Scalar>> known;
};

} // namespace attile
