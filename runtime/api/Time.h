// Times any way of making a call.
#pragma once

#include "runtime/gpu/Gpu.h"

#include <attile/kernel.h>
#include <llvm/ADT/STLFunctionalExtras.h>

#include <chrono>

namespace attile::runtime {

using Clock = std::chrono::steady_clock;

inline double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// See `Kernel::time`. `gpu` is null for the evaluator. `call` gets `options`, perhaps with another
/// stream and allocator.
Timing timeCalls(Gpu *gpu, const CallOptions &options, double seconds,
                 llvm::function_ref<void(const CallOptions &)> call);

} // namespace attile::runtime
