// The two ways to carry out a call: on the evaluator, and on a GPU.
#pragma once

#include "compiler/Specialization.h"
#include "runtime/call/Call.h"
#include "runtime/evaluator/Evaluator.h"
#include "runtime/gpu/Launcher.h"

namespace attile::runtime {

struct CpuRun {
  std::vector<Output> outputs;
  Evaluation evaluation;
};

CpuRun runOnCpu(const Specialization &specialization, const Call &call, const CallOptions &options,
                const EvaluatorOptions &evaluatorOptions = {});

/// `launcher` was planned for a call with the same signature. First throws if an assertion of an
/// earlier launch on its GPU has failed.
std::vector<Output> runOnGpu(Launcher &launcher, const Call &call, const CallOptions &options);

} // namespace attile::runtime
