#include "runtime/call/Allocations.h"
#include "runtime/call/Routes.h"
#include "runtime/gpu/HostMapping.h"

namespace attile::runtime {
namespace {

std::vector<Extent> extentsOf(const Call &call, const Allocations &allocations) {
  std::vector<Extent> extents;
  for (size_t index = 0; index < call.size(); ++index)
    if (const DLTensor *view = call.tensor(index))
      extents.push_back(extentOf(*view));
  for (const Tensor &tensor : allocations.tensors())
    extents.push_back(extentOf(tensor.view()));
  return extents;
}

} // namespace

std::vector<Output> runOnGpu(Launcher &launcher, const Call &call, const CallOptions &options) {
  Gpu &gpu = launcher.gpu;
  gpu.faults.report();

  llvm::SmallVector<void *, 32> arguments(call.size()), allocated;
  for (size_t index = 0; index < call.size(); ++index)
    if (const DLTensor *view = call.tensor(index))
      arguments[index] = addressOf(*view);
  Allocations allocations(options, gpu.device());
  for (const Plan::Allocation &allocation : launcher.plan.allocations)
    allocated.push_back(addressOf(allocations.add(allocation.type, allocation.shape)));

  // After the allocator has run, since that may change the thread's context.
  const Gpu::Scope scope(gpu);
  if (gpu.isEmulated()) {
    // The caller will read its CPU tensors at once, with nothing to wait on.
    const HostMapping mapping(gpu.driver, extentsOf(call, allocations));
    launcher.launch(arguments, allocated, options.stream);
    gpu.synchronize(options.stream);
  } else {
    launcher.launch(arguments, allocated, options.stream);
  }

  std::vector<Output> outputs;
  outputs.reserve(launcher.plan.results.size());
  for (const Plan::Result &result : launcher.plan.results)
    allocations.moveOut(std::get<Plan::Tensor>(result), call, outputs);
  return outputs;
}

} // namespace attile::runtime
