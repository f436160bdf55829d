// Where device assertions report: words of host memory that the GPU writes and any later call reads
// without waiting. Unlike a trap, this leaves the context usable.
#pragma once

#include "runtime/gpu/Driver.h"

#include <atomic>
#include <mutex>
#include <vector>

namespace attile::runtime {

class FaultBoard {
public:
  explicit FaultBoard(const cuda::Driver &driver) : driver(driver) {}

  /// The word that reports these messages. It lives for good, since a CUDA graph may hold its
  /// address. The GPU's context must be current.
  uint32_t *wordFor(const std::vector<std::string> &messages);

  /// Throws the message of an assertion that has failed, once.
  void report() {
    for (size_t index = 0, count = used.load(std::memory_order_acquire); index < count; ++index)
      if (std::atomic_ref(words[index]).load(std::memory_order_relaxed) != 0)
        report(index);
  }

private:
  static constexpr size_t kCapacity = 1 << 14;

  void report(size_t index);

  const cuda::Driver &driver;
  std::mutex mutex;
  uint32_t *words = nullptr;
  std::atomic<size_t> used = 0;
  /// One list for each used word.
  std::vector<std::vector<std::string>> messageLists;
};

} // namespace attile::runtime
