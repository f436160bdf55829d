// One call's inputs, bound to a kernel's parameters.
#pragma once

#include "runtime/Views.h"

#include <attile/kernel.h>

namespace attile::runtime {

class Gpu;

Input toInput(const Argument &argument);

/// Borrows everything that it is given, and allocates nothing for a kernel of ordinary size.
class Call {
public:
  /// Binds as Python does. Throws for a missing, unknown or repeated argument.
  Call(std::string_view kernel, std::span<const ParameterInfo> parameters, Inputs inputs);

  size_t size() const { return values.size(); }
  const Input &operator[](size_t parameter) const { return *values[parameter]; }
  /// Null unless that argument is a tensor.
  const DLTensor *tensor(size_t parameter) const {
    return std::get_if<DLTensor>(values[parameter]);
  }

  /// Two calls with equal signatures differ only in the addresses of their tensors, and not in how
  /// those are aligned. So the checks below pass for both or for neither.
  void appendSignature(llvm::SmallVectorImpl<int64_t> &words) const;

  /// Throws for a type that the language lacks, or a negative size.
  std::vector<Argument> arguments() const;

  /// The device that holds all the tensors, if there are any. Throws if they are on several.
  std::optional<DLDevice> device() const;

  /// The GPU that runs the call, or null for the evaluator. Throws unless that can reach every
  /// tensor's data.
  Gpu *place(Device wanted) const;

private:
  void checkData(bool needsAlignment) const;

  std::string_view kernel;
  std::span<const ParameterInfo> parameters;
  llvm::SmallVector<const Input *, 32> values;
};

} // namespace attile::runtime
