#include "runtime/cache/Programs.h"

#include "compiler/backend/Assembler.h"
#include "runtime/cache/BuildId.h"
#include "runtime/cache/DiskCache.h"

#include <llvm/ADT/StringMap.h>

#include <atomic>
#include <deque>
#include <mutex>

namespace attile::runtime {
namespace {

/// Each costs a run of the assembler.
constexpr int kMostSetbacks = 4;
/// The next schedule in a list is much like the last, and seldom saves more bytes than this.
constexpr int64_t kSpillsSavedByNext = 512;

struct Slot {
  std::mutex mutex;
  /// The last one counts. Any others are failures that a caller may still be reading.
  std::deque<Program> attempts;
  /// The assembler may have failed for a passing reason, such as a full disk.
  bool assemblerFailed = false, isStale = true;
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

Program loadOrCompile(const ProgramRequest &request, const Schedule &schedule, llvm::StringRef key,
                      bool &assemblerFailed) {
  assemblerFailed = false;
  const DiskCache disk(cacheDirectory());
  if (std::optional<Program> stored = disk.load(key))
    return std::move(*stored);

  Program program;
  llvm::Error error = request.specialization.compile(schedule, request.target, /*assemble=*/false)
                          .moveInto(program);
  if (!error && request.assemble) {
    error = assemble(program);
    assemblerFailed = static_cast<bool>(error);
  }
  if (error)
    program = {.arch = request.target.arch,
               .schedule = schedule.str(),
               .setback = llvm::toString(std::move(error))};
  // Setbacks and errors are stored too, so that the next process passes over them quickly.
  if (!assemblerFailed)
    if (llvm::Error unsaved = disk.store(key, request.kernelName, program))
      warnOnce(std::move(unsaved));
  return program;
}

void retryIfAssemblerFailed(const ProgramRequest &request, const Schedule &schedule) {
  Slot &slot = slotFor(keyOf(request, schedule));
  const std::scoped_lock lock(slot.mutex);
  slot.isStale = slot.assemblerFailed;
}

int64_t gridsOnTensorCores(const Schedule &schedule) {
  return llvm::count_if(schedule.grids, [](const GridSchedule &grid) { return grid.cores; });
}

int64_t spillsOf(const Program &program) {
  int64_t spilled = 0;
  for (const Resources &function : program.resources)
    spilled += function.spillStores;
  return spilled;
}

/// Orders programs that have setbacks. Serialised products cost more than any spills.
std::pair<bool, int64_t> severityOf(const Program &program) {
  return {llvm::StringRef(program.setback).contains("(C75"), spillsOf(program)};
}

} // namespace

const Program &programOf(const ProgramRequest &request, const Schedule &schedule) {
  const std::string key = keyOf(request, schedule);
  Slot &slot = slotFor(key);
  const std::scoped_lock lock(slot.mutex);
  if (slot.isStale)
    slot.attempts.push_back(loadOrCompile(request, schedule, key, slot.assemblerFailed));
  slot.isStale = false;
  return slot.attempts.back();
}

Choice choose(const ProgramRequest &request, llvm::ArrayRef<Schedule> schedules, bool trustFirst) {
  Choice choice;
  int setbacks = 0;
  for (auto [place, schedule] : llvm::enumerate(schedules)) {
    if (setbacks > 0) {
      // No setback costs as much as leaving the tensor cores.
      auto leavesCores = [&](size_t at) {
        return at == schedules.size() ||
               gridsOnTensorCores(schedules[at]) < gridsOnTensorCores(choice.schedule);
      };
      if (leavesCores(place))
        break;
      const bool isFarOff =
          spillsOf(*choice.program) > kSpillsSavedByNext * (kMostSetbacks - setbacks + 1);
      if (isFarOff ? !leavesCores(place + 1) : setbacks == kMostSetbacks)
        continue;
    }
    const Program &program = programOf(request, schedule);
    choice.passedOver.push_back(&program);
    const bool isGood =
        isRunnable(program) && (program.setback.empty() || (trustFirst && place == 0));
    if (isGood || setbacks == 0 ||
        (isRunnable(program) && severityOf(program) < severityOf(*choice.program))) {
      choice.schedule = schedule;
      choice.program = &program;
    }
    if (isGood)
      break;
    setbacks += isRunnable(program);
  }
  llvm::erase(choice.passedOver, choice.program);
  if (!isRunnable(*choice.program))
    for (const Schedule &schedule : schedules)
      retryIfAssemblerFailed(request, schedule);
  return choice;
}

} // namespace attile::runtime
