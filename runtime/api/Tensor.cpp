// Tensors that own their memory, on the CPU or a GPU, and copies between them.
#include "runtime/Errors.h"
#include "runtime/Views.h"
#include "runtime/gpu/Gpu.h"

#include <fmt/ranges.h>
#include <llvm/ADT/STLExtras.h>

namespace attile {

using namespace runtime;

namespace {

/// DLPack asks for this.
constexpr std::align_val_t kHostAlignment{256};

/// Null for the CPU.
Gpu *gpuOf(DLDevice device) {
  if (isOnCpu(device))
    return nullptr;
  if (device.device_type != kDLCUDA)
    fail("a tensor must be on the CPU or on an NVIDIA GPU, not on {}", describe(device));
  return &Gpu::withOrdinal(device.device_id);
}

struct Storage {
  ~Storage() {
    void *data = managed.dl_tensor.data;
    if (!gpu)
      operator delete(data, kHostAlignment);
    else if (data)
      gpu->release(data, stream);
  }

  Dimensions shape, strides;
  Gpu *gpu = nullptr;
  Stream stream = nullptr;
  DLManagedTensorVersioned managed = {.dl_tensor = {.device = kCpu}};
};

void copyBytes(Gpu &gpu, const auto &copy, void *target, const void *source, size_t bytes,
               Stream stream) {
  if (bytes == 0)
    return;
  const Gpu::Scope scope(gpu);
  copy(target, source, bytes, stream);
  gpu.synchronize(stream);
}

Tensor copyToCpu(const DLTensor &source, Stream stream) {
  Tensor copy = Tensor::empty(source.dtype, shapeOf(source));
  char *target = addressOf(copy.view());
  Gpu *gpu = gpuOf(source.device);
  const Extent extent = extentOf(source);
  if (!gpu || extent.size() == 0) {
    gather(source, target);
  } else if (stridesOf(source) == stridesOf(copy.view())) {
    copyBytes(*gpu, gpu->driver.copyToHost, target, extent.begin, extent.size(), stream);
  } else {
    const std::array shape = {static_cast<int64_t>(extent.size())};
    const Tensor staging = Tensor::empty(toDataType(ElementType::U8), shape);
    DLTensor staged = source;
    staged.data = staging.view().data;
    staged.byte_offset = addressOf(source) - extent.begin;
    copyBytes(*gpu, gpu->driver.copyToHost, staged.data, extent.begin, extent.size(), stream);
    gather(staged, target);
  }
  return copy;
}

} // namespace

Tensor Tensor::empty(DLDataType type, std::span<const int64_t> shape, DLDevice device,
                     Stream stream) {
  const llvm::ArrayRef<int64_t> sizes(shape.data(), shape.size());
  const int64_t bytes = contiguousBytes(type, sizes);
  std::unique_ptr<Storage> storage(
      new Storage{Dimensions(sizes), contiguousStrides(sizes), gpuOf(device), stream});
  DLManagedTensorVersioned &managed = storage->managed;
  managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed.deleter = [](DLManagedTensorVersioned *self) {
    delete static_cast<Storage *>(self->manager_ctx);
  };
  managed.dl_tensor = prototypeOf(type, storage->shape, device);
  managed.dl_tensor.strides = storage->strides.data();
  if (bytes > 0) {
    managed.dl_tensor.data = storage->gpu ? storage->gpu->allocate(bytes, stream)
                                          : operator new(bytes, kHostAlignment, std::nothrow);
    if (!managed.dl_tensor.data)
      fail("cannot allocate {}[{}]: {} has no room for {} bytes", describe(type),
           fmt::join(shape, ","), describe(device), bytes);
  }
  managed.manager_ctx = storage.release();
  return Tensor(&managed);
}

Tensor Tensor::copyOf(const DLTensor &source, DLDevice device, Stream stream) {
  Tensor onCpu = copyToCpu(source, stream);
  Gpu *gpu = gpuOf(device);
  if (!gpu)
    return onCpu;
  Tensor copy = empty(source.dtype, shapeOf(source), device, stream);
  copyBytes(*gpu, gpu->driver.copyToDevice, copy.view().data, onCpu.view().data,
            extentOf(onCpu.view()).size(), stream);
  return copy;
}

} // namespace attile
