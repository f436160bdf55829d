// Finds the program for a call: in memory, then on disk, then by compiling. A program lives as long
// as the process, as does its code on any GPU: a CUDA graph may run that at any time.
#pragma once

#include "compiler/Specialization.h"

namespace attile::runtime {

struct ProgramRequest {
  const Specialization &specialization;
  /// Its `fingerprint()`, which is worth keeping between requests.
  llvm::StringRef fingerprint;
  /// Only labels the entry on disk.
  llvm::StringRef kernelName;
  const Target &target;
  bool assemble = true;
};

/// A schedule that does not compile gives a program with no code, whose `setback` is the error.
inline bool isRunnable(const Program &program) { return !program.ptx.empty(); }

/// Threads that want the same program wait for one compile.
const Program &programOf(const ProgramRequest &request, const Schedule &schedule);

struct Choice {
  Schedule schedule;
  const Program *program = nullptr;
  /// The others that were compiled, each with a setback.
  std::vector<const Program *> passedOver;
};

/// The first of `schedules` that assembles cleanly or, if the first few have a setback, the one
/// with the mildest. If those spill far too much, the last on the tensor cores is tried as well. If
/// none compiles, the last. With `trustFirst`, any setback of the first is accepted.
Choice choose(const ProgramRequest &request, llvm::ArrayRef<Schedule> schedules,
              bool trustFirst = false);

} // namespace attile::runtime
