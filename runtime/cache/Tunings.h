// The schedules that tuning found best. They are on disk, and a process reads each once.
#pragma once

#include "compiler/schedule/Schedule.h"

namespace attile::runtime {

/// What a tuning holds for.
struct TuningKey {
  /// `Specialization::meaning()`.
  llvm::StringRef kernel;
  llvm::StringRef card;
  std::string shapeClass;
  llvm::StringRef overrides;

  /// Such as "NVIDIA H100 at 2 x 16 x i:4096 x j:4096".
  std::string describe() const;
};

std::optional<Schedule> findTuning(const TuningKey &key);

/// If this fails, the tuning still holds in this process.
llvm::Error rememberTuning(const TuningKey &key, llvm::StringRef kernelName, const Target &target,
                           const Schedule &schedule);

/// Drops those in memory.
void forgetTunings();

/// Changes whenever `findTuning` may give another answer, so that launch plans are made anew.
int64_t tuningEpoch();

} // namespace attile::runtime
