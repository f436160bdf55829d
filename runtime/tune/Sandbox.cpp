#include "runtime/tune/Sandbox.h"

#include "compiler/analysis/Aliasing.h"

namespace attile::runtime {
namespace {

/// Every allocation is aligned to this.
constexpr uintptr_t kAlignment = 256;

bool storesToArguments(mlir::func::FuncOp kernel) {
  return llvm::any_of(kernel.getArguments(), [&](mlir::Value argument) {
    return mlir::isa<tile::TensorType>(argument.getType()) && mayWrite(kernel, argument);
  });
}

} // namespace

Sandbox::Sandbox(const Specialization &specialization, const Call &call, Stream stream) {
  for (size_t index = 0; index < call.size(); ++index)
    values.push_back(call[index]);
  if (!storesToArguments(specialization.kernel()))
    return;

  std::vector<DLTensor *> views;
  for (Input &value : values)
    if (auto *view = std::get_if<DLTensor>(&value); view && extentOf(*view).size() > 0)
      views.push_back(view);
  std::ranges::sort(views, {}, [](const DLTensor *view) { return extentOf(*view).begin; });
  for (llvm::ArrayRef<DLTensor *> rest = views; !rest.empty();) {
    Extent joined = extentOf(*rest.front());
    size_t count = 1;
    for (; count < rest.size() && extentOf(*rest[count]).begin < joined.end; ++count)
      joined.end = std::max(joined.end, extentOf(*rest[count]).end);
    relocate(joined, rest.take_front(count), stream);
    rest = rest.drop_front(count);
  }
}

void Sandbox::relocate(Extent extent, llvm::ArrayRef<DLTensor *> views, Stream stream) {
  const DLDevice device = views.front()->device;
  const DLDataType byte = toDataType(ElementType::U8);
  const auto padding = static_cast<int64_t>(reinterpret_cast<uintptr_t>(extent.begin) % kAlignment);
  const std::array size = {static_cast<int64_t>(extent.size())};
  DLTensor original = prototypeOf(byte, size, device);
  original.data = extent.begin;

  const Tensor padded = Tensor::empty(byte, std::array{padding + size[0]});
  gather(Tensor::copyOf(original, kCpu, stream).view(), addressOf(padded.view()) + padding);
  const Tensor &copy = copies.emplace_back(Tensor::copyOf(padded.view(), device, stream));
  for (DLTensor *view : views) {
    view->byte_offset = padding + (addressOf(*view) - extent.begin);
    view->data = copy.view().data;
  }
}

} // namespace attile::runtime
