// What one call of a program does, with every size worked out. A plan holds no address, so it
// serves every call with the same scalars, shapes and strides.
#pragma once

#include "compiler/Argument.h"

#include <string>
#include <vector>

namespace attile {

struct Plan {
  /// A tensor of the call: one of its arguments, or one of `allocations`.
  struct Tensor {
    enum class Source : uint8_t { Argument, Allocation };
    Source source = Source::Argument;
    size_t index = 0;

    bool operator==(const Tensor &) const = default;
  };

  /// A contiguous tensor, aligned to at least 16 bytes. It is scratch unless it is a result.
  struct Allocation {
    ElementType type = ElementType::F32;
    llvm::SmallVector<int64_t, 5> shape, strides;
    /// May be 0.
    int64_t bytes = 0;
  };

  /// The arguments of `cuTensorMapEncodeTiled`, innermost dimension first.
  struct TensorMap {
    Tensor tensor;
    ElementType type = ElementType::F32;
    llvm::SmallVector<uint64_t, 5> extents;
    /// Of every dimension but the first.
    llvm::SmallVector<uint64_t, 5> byteStrides;
    llvm::SmallVector<uint32_t, 5> box;
    /// 32, 64 or 128; 0 for none.
    int64_t swizzleBytes = 0;
  };

  /// A 32-bit word that starts at 0. The device writes `n + 1` to fail with `messages[n]`.
  struct FaultWord {
    std::vector<std::string> messages;
  };

  /// A scalar parameter, in the low bytes of `bits`.
  struct Bits {
    uint64_t bits = 0;
  };
  struct TensorMapIndex {
    size_t index = 0;
  };
  struct FaultWordIndex {
    size_t index = 0;
  };
  /// One parameter of a device function. A tensor or a fault word is passed as its address.
  using Parameter = std::variant<Bits, Tensor, TensorMapIndex, FaultWordIndex>;

  struct Launch {
    std::string function;
    /// At least 1: a plan leaves out empty launches, and the tensor maps that only they use.
    uint32_t blocks = 0;
    uint32_t threads = 0;
    uint32_t sharedBytes = 0;
    /// It may start before the stream's previous launch ends (programmatic dependent launch).
    bool overlap = false;
    std::vector<Parameter> parameters;
  };

  using Result = std::variant<Tensor, bool, int64_t, double>;

  std::vector<Allocation> allocations;
  std::vector<TensorMap> tensorMaps;
  std::vector<FaultWord> faultWords;
  /// In stream order.
  std::vector<Launch> launches;
  std::vector<Result> results;
};

} // namespace attile
