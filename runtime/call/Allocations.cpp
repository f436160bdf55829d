#include "runtime/call/Allocations.h"

#include "runtime/Errors.h"

#include <fmt/ranges.h>

namespace attile::runtime {

const DLTensor &Allocations::add(ElementType type, llvm::ArrayRef<int64_t> shape) {
  const DLDataType dataType = toDataType(type);
  Tensor tensor =
      options.allocator
          ? options.allocator->allocate(prototypeOf(dataType, shape, device), options.stream)
          : Tensor::empty(dataType, shape, device, options.stream);
  if (!tensor || shapeOf(tensor.view()) != shape ||
      isOnCpu(tensor.view().device) != isOnCpu(device) ||
      (!tensor.view().data && !llvm::is_contained(shape, 0)) ||
      reinterpret_cast<uintptr_t>(addressOf(tensor.view())) % 16 != 0)
    fail("the allocator did not return {}[{}] on {}, aligned to 16 bytes", describe(dataType),
         fmt::join(shape, ","), describe(device));
  owners.push_back(-1);
  return allocated.emplace_back(std::move(tensor)).view();
}

void Allocations::moveOut(Plan::Tensor result, const Call &call, std::vector<Output> &outputs) {
  const size_t index = result.index;
  if (result.source == Plan::Tensor::Source::Argument) {
    outputs.push_back({.view = *call.tensor(index), .parameter = static_cast<int>(index)});
  } else if (const int owner = owners[index]; owner >= 0) {
    outputs.push_back({.view = outputs[owner].view, .earlier = owner});
  } else {
    owners[index] = static_cast<int>(outputs.size());
    outputs.push_back({.view = allocated[index].view(), .tensor = std::move(allocated[index])});
  }
}

} // namespace attile::runtime
