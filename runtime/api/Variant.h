// A kernel's IR for one class of arguments and one set of guarded values, and the choice of its
// schedule for a call.
#pragma once

#include "compiler/schedule/RankSchedules.h"
#include "runtime/cache/BoundedCache.h"
#include "runtime/cache/Programs.h"
#include "runtime/cache/Tunings.h"

#include <attile/kernel.h>

namespace attile::runtime {

class Gpu;

/// What a call is compiled for.
struct Destination {
  /// An H100 that is not there, and so has no tunings.
  Destination() = default;
  explicit Destination(const Gpu &gpu);

  Target target;
  std::string card;
  bool assemble = true;
};

/// Threads may share it.
class Variant {
public:
  Variant(llvm::StringRef kernelName, std::string argumentClass,
          std::unique_ptr<Specialization> specialization);

  /// Throws for bad overrides, or if no schedule can fit.
  std::shared_ptr<const Candidates> candidates(const Target &target,
                                               llvm::StringRef overrides) const;

  struct Decision : Choice {
    /// `TuningKey::describe()`, if the schedule is a tuned one.
    std::string tunedFor;

    /// Throws the error of a program that cannot run.
    const Program &runnable() const;
  };
  /// The tuned schedule if there is one, and otherwise the model's best that compiles well.
  Decision decide(llvm::ArrayRef<Argument> arguments, const Destination &destination,
                  llvm::StringRef overrides, bool deterministic = false) const;

  CallEffects effects() const;

  /// These borrow from their arguments.
  ProgramRequest request(const Destination &destination) const;
  TuningKey tuningKey(llvm::ArrayRef<Argument> arguments, const Destination &destination,
                      llvm::StringRef overrides) const;

  const std::string argumentClass;
  const std::unique_ptr<const Specialization> specialization;

private:
  static constexpr size_t kMostLists = 16;

  const std::string kernelName, fingerprint, meaning;
  mutable BoundedCache<const Candidates> lists{kMostLists};
};

} // namespace attile::runtime
