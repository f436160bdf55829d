// A map from bytes to shared values that keeps only the recently used ones. Threads may share it.
#pragma once

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringMap.h>

#include <memory>
#include <mutex>

namespace attile::runtime {

template <typename Value>
class BoundedCache {
public:
  explicit BoundedCache(size_t capacity) : capacity(capacity) {}

  /// Null if there is none. Allocates nothing.
  std::shared_ptr<Value> find(llvm::StringRef key) {
    const std::scoped_lock lock(mutex);
    const auto found = entries.find(key);
    if (found == entries.end())
      return nullptr;
    found->second.lastUse = ++clock;
    return found->second.value;
  }

  void insert(llvm::StringRef key, std::shared_ptr<Value> value) {
    const std::scoped_lock lock(mutex);
    if (entries.size() >= capacity)
      dropOlderHalf();
    entries[key] = {std::move(value), ++clock};
  }

private:
  struct Entry {
    std::shared_ptr<Value> value;
    uint64_t lastUse = 0;
  };

  /// Dropping many at a time spares `find` the upkeep of a list.
  void dropOlderHalf() {
    std::vector<typename llvm::StringMap<Entry>::iterator> order;
    for (auto entry = entries.begin(); entry != entries.end(); ++entry)
      order.push_back(entry);
    llvm::sort(order, [](auto a, auto b) { return a->second.lastUse > b->second.lastUse; });
    for (auto entry : llvm::drop_begin(order, order.size() / 2))
      entries.erase(entry);
  }

  const size_t capacity;
  std::mutex mutex;
  uint64_t clock = 0;
  llvm::StringMap<Entry> entries;
};

} // namespace attile::runtime
