// The inputs of a call, made safe for trial runs.
#pragma once

#include "compiler/Specialization.h"
#include "runtime/call/Call.h"

namespace attile::runtime {

/// If the kernel may store to an argument, every tensor is replaced by a copy on the same device.
/// Copies keep their strides, their alignment and their overlaps, so they run the same program.
class Sandbox {
public:
  Sandbox(const Specialization &specialization, const Call &call, Stream stream);

  Inputs inputs() const { return {values}; }

private:
  /// Copies `extent`, and points `views`, which lie in it, at the copy.
  void relocate(Extent extent, llvm::ArrayRef<DLTensor *> views, Stream stream);

  std::vector<Input> values;
  std::vector<Tensor> copies;
};

} // namespace attile::runtime
