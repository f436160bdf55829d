#include "runtime/cache/Tunings.h"

#include "runtime/cache/BuildId.h"
#include "runtime/cache/DiskCache.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

#include <atomic>
#include <mutex>

namespace attile::runtime {
namespace {

struct Memory {
  std::mutex mutex;
  /// Holds misses too.
  llvm::StringMap<std::optional<Schedule>> known;
  std::atomic<int64_t> epoch = 0;
};

Memory &memory() {
  static auto &instance = *new Memory;
  return instance;
}

std::string digestOf(const TuningKey &key) {
  return DiskCache::keyOf({key.kernel, key.card, key.shapeClass, key.overrides, buildId()});
}

/// An entry is a program with no code.
std::optional<Schedule> load(llvm::StringRef digest) {
  const std::optional<Program> entry = DiskCache(cacheDirectory()).load(digest);
  if (!entry)
    return std::nullopt;
  Schedule schedule;
  for (const llvm::StringRef text : llvm::split(entry->schedule, ';'))
    if (llvm::errorToBool(schedule.grids.emplace_back().set(text)))
      return std::nullopt;
  return schedule;
}

} // namespace

std::string TuningKey::describe() const {
  return (card + " at " + shapeClass + (overrides.empty() ? "" : " with ") + overrides).str();
}

std::optional<Schedule> findTuning(const TuningKey &key) {
  const std::string digest = digestOf(key);
  const std::scoped_lock lock(memory().mutex);
  const auto [entry, isNew] = memory().known.try_emplace(digest);
  if (isNew)
    entry->second = load(digest);
  return entry->second;
}

llvm::Error rememberTuning(const TuningKey &key, llvm::StringRef kernelName, const Target &target,
                           const Schedule &schedule) {
  const std::string digest = digestOf(key);
  const std::scoped_lock lock(memory().mutex);
  memory().known[digest] = schedule;
  ++memory().epoch;
  return DiskCache(cacheDirectory())
      .store(digest, kernelName, {.arch = target.arch, .schedule = schedule.str()}, key.describe());
}

void forgetTunings() {
  const std::scoped_lock lock(memory().mutex);
  memory().known.clear();
  ++memory().epoch;
}

int64_t tuningEpoch() { return memory().epoch; }

} // namespace attile::runtime
