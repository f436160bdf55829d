// `Kernel::forward` and `Kernel::backward`.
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

} // namespace attile
