// Tensors and their memory. A view is a `DLTensor`; a `Tensor` owns one.
#pragma once

#include <attile/error.h>
#include <dlpack/dlpack.h>

#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace attile {

/// A `cudaStream_t` or `CUstream`. Null is the default stream.
using Stream = void *;

constexpr DLDevice kCpu = {kDLCPU, 0};

/// The type that the language calls `name`: f32 f16 bf16 e4m3 e5m2 i64 i32 i8 u8 bool.
ATTILE_API std::optional<DLDataType> typeNamed(std::string_view name);
/// The language's name for `type`; empty if it has none.
ATTILE_API std::string_view nameOf(DLDataType type);

/// Owns a DLPack tensor, and runs its deleter.
class Tensor {
public:
  Tensor() = default;
  explicit Tensor(DLManagedTensorVersioned *managed) : managed(managed) {}

  /// A contiguous tensor with unspecified elements. On a GPU it is allocated and freed in the order
  /// of `stream`, which must outlive it.
  ATTILE_API static Tensor empty(DLDataType type, std::span<const int64_t> shape,
                                 DLDevice device = kCpu, Stream stream = nullptr);
  /// A contiguous copy of any view, on `device`. Waits for `stream`.
  ATTILE_API static Tensor copyOf(const DLTensor &source, DLDevice device = kCpu,
                                  Stream stream = nullptr);

  explicit operator bool() const { return managed != nullptr; }
  const DLTensor &view() const { return managed->dl_tensor; }
  /// Hands over the duty to run the deleter.
  DLManagedTensorVersioned *release() { return managed.release(); }

private:
  struct Deleter {
    void operator()(DLManagedTensorVersioned *tensor) const {
      if (tensor->deleter)
        tensor->deleter(tensor);
    }
  };
  std::unique_ptr<DLManagedTensorVersioned, Deleter> managed;
};

/// Where a call gets its results and its scratch. Scratch is dropped as soon as the call's launches
/// are queued, so GPU memory must be reused only in the order of the stream, as PyTorch's is.
class TensorAllocator {
public:
  virtual ~TensorAllocator() = default;
  /// A contiguous tensor, aligned to 16 bytes or more, with the `device`, `dtype`, `ndim` and
  /// `shape` of `prototype`. An exception thrown here passes through the call.
  virtual Tensor allocate(const DLTensor &prototype, Stream stream) = 0;
};

} // namespace attile
