// `Kernel::forward` and `Kernel::backward`, and `Kernel::describe`, which says how they fit.
#include "compiler/analysis/HostValues.h"
#include "runtime/Errors.h"
#include "runtime/api/KernelState.h"

namespace attile {

using namespace runtime;

Kernel Kernel::forward(std::span<const std::string> wanted) const {
  if (state->derivation.pass != Derivation::Pass::None)
    fail("{} is already a pass of a gradient, and Attile has no second derivatives", name());
  Derivation derivation = {.pass = Derivation::Pass::Forward};
  for (const std::string &parameter : wanted)
    if (std::ranges::find(parameters(), parameter, &ParameterInfo::name) == parameters().end())
      fail("{} has no parameter '{}'", name(), parameter);
  for (auto [position, parameter] : llvm::enumerate(state->parameters))
    if (llvm::is_contained(wanted, parameter.name))
      derivation.wanted.push_back(position);
  return Kernel(state->derive(std::move(derivation)));
}

Kernel Kernel::backward(size_t results, size_t saved) const {
  if (state->derivation.pass != Derivation::Pass::Forward)
    fail("{} is not a forward pass; get one from forward()", name());
  Derivation derivation = {Derivation::Pass::Backward, state->derivation.wanted};
  for (size_t index = 0; index < saved; ++index)
    derivation.added.push_back(fmt::format("saved{}", index));
  for (size_t index = 0; index < results; ++index)
    derivation.added.push_back(fmt::format("grad_result{}", index));
  return Kernel(state->derive(std::move(derivation)));
}

std::vector<OutputInfo> Kernel::describe(Inputs inputs) const {
  const std::vector<Argument> arguments = state->bind(inputs).arguments();
  const auto variant = state->variantFor(arguments, /*deterministic=*/false);
  const mlir::OperandRange results =
      variant->specialization->kernel().front().getTerminator()->getOperands();
  HostValues values(arguments);
  std::vector<OutputInfo> outputs;
  for (mlir::Value result : results) {
    const mlir::Type element = mlir::cast<tile::TensorType>(result.getType()).getElementType();
    OutputInfo output = {.type = toDataType(toElementType(element)),
                         .isSaved = outputs.size() + variant->specialization->savedResults() >=
                                    results.size()};
    if (const std::optional<int64_t> position = parameterOf(result))
      llvm::append_range(output.shape, std::get<TensorArgument>(arguments[*position]).shape);
    else
      for (mlir::Value size : result.getDefiningOp<tile::AllocOp>().getSizes())
        output.shape.push_back(std::max<int64_t>(std::get<int64_t>(*values.get(size)), 0));
    outputs.push_back(std::move(output));
  }
  return outputs;
}

} // namespace attile
