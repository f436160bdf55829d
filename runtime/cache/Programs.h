// Finds the program for a call: in memory, then on disk, then by compiling.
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

/// The program of the first of `schedules` that assembles cleanly or, if the first few all have a
/// setback, of the very first. It lives as long as the process, as does its code on any GPU: a CUDA
/// graph may run that at any time. Threads that want the same program wait for one compile.
const Program &findProgram(const ProgramRequest &request, llvm::ArrayRef<Schedule> schedules);

} // namespace attile::runtime
