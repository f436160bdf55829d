#include "runtime/cache/Programs.h"

#include "compiler/backend/Assembler.h"
#include "runtime/Errors.h"
#include "runtime/cache/BuildId.h"
#include "runtime/cache/DiskCache.h"

#include <llvm/ADT/StringMap.h>

#include <atomic>
#include <mutex>

namespace attile::runtime {
namespace {

/// Each attempt costs a compile.
constexpr size_t kMostAttempts = 4;

struct Slot {
  std::mutex mutex;
  std::optional<Program> program;
};

Slot &slotFor(llvm::StringRef key) {
  static std::mutex mutex;
  static auto &slots = *new llvm::StringMap<Slot>;
  const std::scoped_lock lock(mutex);
  return slots[key];
}

void warnOnce(llvm::Error error) {
  static std::atomic_flag warned;
  const std::string reason = llvm::toString(std::move(error));
  if (!warned.test_and_set())
    llvm::errs() << "attile: warning: compiled kernels cannot be saved (" << reason
                 << "); set ATTILE_CACHE_DIR to a writable directory\n";
}

std::string keyOf(const ProgramRequest &request, const Schedule &schedule) {
  const Target &target = request.target;
  const std::optional<Assembler> assembler = request.assemble ? findAssembler() : std::nullopt;
  return DiskCache::keyOf(
      {request.fingerprint, schedule.str(), target.arch, std::to_string(target.multiprocessors),
       std::to_string(target.sharedBytes), assembler ? assembler->version : "", buildId()});
}

const Program &programOf(const ProgramRequest &request, const Schedule &schedule) {
  const std::string key = keyOf(request, schedule);
  Slot &slot = slotFor(key);
  const std::scoped_lock lock(slot.mutex);
  if (slot.program)
    return *slot.program;

  const DiskCache disk(cacheDirectory());
  slot.program = disk.load(key);
  if (slot.program)
    return *slot.program;

  slot.program =
      valueOrThrow(request.specialization.compile(schedule, request.target, request.assemble));
  // Programs with a setback are stored too, so that the next process passes over them quickly.
  if (llvm::Error error = disk.store(key, request.kernelName, *slot.program))
    warnOnce(std::move(error));
  return *slot.program;
}

} // namespace

const Program &findProgram(const ProgramRequest &request, llvm::ArrayRef<Schedule> schedules) {
  for (const Schedule &schedule : schedules.take_front(kMostAttempts))
    if (const Program &program = programOf(request, schedule); program.setback.empty())
      return program;
  return programOf(request, schedules.front());
}

} // namespace attile::runtime
