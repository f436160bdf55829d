// Contiguous tensors on the host: describing, filling and printing them.
#pragma once

#include <attile/tensor.h>

#include <string>
#include <vector>

namespace attile::cli {

struct TensorType {
  DLDataType element;
  std::vector<int64_t> shape;

  static TensorType of(const DLTensor &view);
  /// Nothing if the strides would not fit in 64 bits.
  std::optional<int64_t> bytes() const;
  /// A contiguous view, which borrows `shape`.
  DLTensor view(const void *data, DLDevice device = kCpu) const;
  /// Such as "bf16[2,4096]".
  std::string str() const;
};

/// The elements of a contiguous view on the host.
std::string_view contentsOf(const DLTensor &view);

/// Standard normal values that depend on `seed` alone. Integers are rounded (unsigned ones lose
/// their sign), and booleans are true half of the time.
Tensor normalTensor(const TensorType &type, uint64_t seed);

/// The first few elements of a contiguous view on the host.
std::string preview(const DLTensor &view);

} // namespace attile::cli
