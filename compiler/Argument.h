// The arguments of one call, as the compiler and the runtime see them.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <variant>

namespace attile {

enum class ElementType : uint8_t { F32, F16, BF16, E4M3, E5M2, I64, I32, I8, U8, Bool };

constexpr int64_t bytesOf(ElementType type) {
  constexpr int64_t kBytes[] = {4, 2, 2, 1, 1, 8, 4, 1, 1, 1};
  return kBytes[static_cast<size_t>(type)];
}

struct TensorArgument {
  /// The address of element (0, 0, ...), on whichever device holds it.
  void *data = nullptr;
  ElementType type = ElementType::F32;
  /// Strides count elements.
  llvm::SmallVector<int64_t, 5> shape, strides;
};

/// `std::monostate` is `None`. A call has one argument for each parameter of the kernel, in order.
using Argument = std::variant<std::monostate, bool, int64_t, double, ElementType, TensorArgument>;

} // namespace attile
