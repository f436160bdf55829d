// DLPack views: their layout, and how they translate to the compiler's arguments.
#pragma once

#include "compiler/Argument.h"

#include <attile/tensor.h>
#include <llvm/ADT/ArrayRef.h>

#include <string>

namespace attile::runtime {

using Dimensions = llvm::SmallVector<int64_t, 5>;

DLDataType toDataType(ElementType type);
/// Empty if the language has no such type.
std::optional<ElementType> fromDataType(DLDataType type);
/// The language's name for `type` or, if it has none, a name such as "f64".
std::string describe(DLDataType type);
/// "the CPU" or "GPU 1".
std::string describe(DLDevice device);

inline bool isOnCpu(DLDevice device) {
  return device.device_type == kDLCPU || device.device_type == kDLCUDAHost;
}

inline char *addressOf(const DLTensor &view) {
  return static_cast<char *>(view.data) + view.byte_offset;
}

inline llvm::ArrayRef<int64_t> shapeOf(const DLTensor &view) {
  return {view.shape, static_cast<size_t>(view.ndim)};
}

inline int64_t elementBytes(DLDataType type) { return (type.bits * type.lanes + 7) / 8; }

/// A view with no data, as allocators take it. It borrows `shape`.
DLTensor prototypeOf(DLDataType type, llvm::ArrayRef<int64_t> shape, DLDevice device);

Dimensions contiguousStrides(llvm::ArrayRef<int64_t> shape);
Dimensions stridesOf(const DLTensor &view);

/// Throws if a size is negative or the total overflows.
int64_t contiguousBytes(DLDataType type, llvm::ArrayRef<int64_t> shape);

/// The addresses from a view's lowest byte to past its highest; empty if it has no elements.
struct Extent {
  char *begin = nullptr, *end = nullptr;

  size_t size() const { return end - begin; }
};
Extent extentOf(const DLTensor &view);

/// Writes the elements of a view of host memory to `target`, in row-major order.
void gather(const DLTensor &source, char *target);

} // namespace attile::runtime
