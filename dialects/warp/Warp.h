// The warp dialect: how a thread block computes a grid. WarpOps.td is its specification.
#pragma once

#include "dialects/tile/Tile.h"

#include <mlir/Dialect/UB/IR/UBOps.h>

namespace attile::warp {

constexpr int64_t kWarpThreads = 32, kWarpgroupThreads = 128, kWarpgroupWarps = 4;
/// The shape of one tensor-core instruction: 64 rows, up to 256 columns by 8s, and a depth of 16.
constexpr int64_t kMmaRows = 64, kMmaMaxColumns = 256, kMmaColumnStep = 8, kMmaDepth = 16;

/// Each slot of a ring has two barriers of 8 bytes.
constexpr int64_t kSlotBarrierBytes = 16;

/// The nested module that holds a program's device functions, beside the host function.
constexpr llvm::StringLiteral kDeviceModule = "device";
/// On a device function: the threads of a block, and how many of them hold tiles.
constexpr llvm::StringLiteral kThreadsAttr = "warp.threads", kWorkersAttr = "warp.workers";
/// On a load or a store: the name of the axis along which its elements are neighbours in memory.
constexpr llvm::StringLiteral kContiguousAttr = "warp.contiguous";
/// On such an access: its first position along that axis is aligned to 16 bytes.
constexpr llvm::StringLiteral kAlignedAttr = "warp.aligned";
/// On a load: nothing writes its tensor during the launch.
constexpr llvm::StringLiteral kReadOnlyAttr = "warp.read_only";

/// One digit of a position; see `LayoutAttr`.
struct Digit {
  int64_t size = 1;
  /// 0 if the digit counts registers.
  int64_t threadStride = 0;

  bool isRegister() const { return threadStride == 0; }
  bool operator==(const Digit &) const = default;
};

// NOLINTNEXTLINE(readability-identifier-naming): LLVM looks this name up.
inline llvm::hash_code hash_value(Digit digit) {
  return llvm::hash_combine(digit.size, digit.threadStride);
}

using tile::parseAxisName;
using tile::printAxisName;

} // namespace attile::warp

#include "dialects/warp/dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/warp/attrdef.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/warp/typedef.h.inc"
#define GET_OP_CLASSES
#include "dialects/warp/op.h.inc"
