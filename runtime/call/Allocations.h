// The tensors that one call allocates. Those that it returns move out; the rest were scratch.
#pragma once

#include "compiler/backend/Plan.h"
#include "runtime/call/Call.h"

namespace attile::runtime {

class Allocations {
public:
  Allocations(const CallOptions &options, DLDevice device) : options(options), device(device) {}

  /// Throws unless the allocator gives what it was asked for.
  const DLTensor &add(ElementType type, llvm::ArrayRef<int64_t> shape);
  llvm::ArrayRef<Tensor> tensors() const { return allocated; }

  /// Appends the output for one of the call's arguments or allocations.
  void moveOut(Plan::Tensor result, const Call &call, std::vector<Output> &outputs);

private:
  const CallOptions &options;
  DLDevice device;
  llvm::SmallVector<Tensor, 16> allocated;
  /// For each of `allocated`: the output that owns it now, or -1.
  llvm::SmallVector<int, 16> owners;
};

} // namespace attile::runtime
