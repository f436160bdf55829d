#include "runtime/gpu/FaultBoard.h"

#include "runtime/Errors.h"

#include <llvm/ADT/STLExtras.h>

namespace attile::runtime {

uint32_t *FaultBoard::wordFor(const std::vector<std::string> &messages) {
  const std::scoped_lock lock(mutex);
  const size_t index = llvm::find(messageLists, messages) - messageLists.begin();
  if (index < messageLists.size())
    return words + index;
  if (index == kCapacity)
    fail("a process can run at most {} different kernels that assert on loaded values", kCapacity);
  // With unified addressing, the device uses the host's address.
  if (!words)
    driver.memHostAlloc(reinterpret_cast<void **>(&words), kCapacity * sizeof(*words),
                        cuda::kPortableAndMapped);
  words[index] = 0;
  messageLists.push_back(messages);
  used.store(messageLists.size(), std::memory_order_release);
  return words + index;
}

void FaultBoard::report(size_t index) {
  const std::scoped_lock lock(mutex);
  // Another thread may have reported it meanwhile.
  if (const uint32_t failed = std::atomic_ref(words[index]).exchange(0))
    raise(messageLists[index].at(failed - 1));
}

} // namespace attile::runtime
