// `Kernel::tune`.
#include "runtime/Errors.h"
#include "runtime/api/KernelState.h"
#include "runtime/api/Time.h"
#include "runtime/tune/ProgressBar.h"
#include "runtime/tune/Sandbox.h"
#include "runtime/tune/Search.h"

namespace attile {

using namespace runtime;

namespace {

/// For how long a trial repeats its call: a part of the budget, up to a limit.
constexpr double kTrialShare = 1.0 / 200, kMostTrialSeconds = 0.05;

class DeviceBench : public Bench {
public:
  DeviceBench(Gpu &gpu, const ProgramRequest &request, const Call &call,
              const CallOptions &callOptions, const TuneOptions &options)
      : gpu(gpu), request(request), call(call), callOptions(callOptions), options(options),
        bar(options.showProgress) {
    bar.show(0, "");
  }

  void prepare(const Schedule &schedule) override { programOf(request, schedule); }

  double spent() const override {
    return options.seconds > 0 ? secondsSince(start) / options.seconds : 1;
  }

  Trial measure(const Schedule &schedule) override {
    const Trial trial = run(programOf(request, schedule));
    const auto earlier = std::ranges::find(trials, trial.schedule, &Trial::schedule);
    if (earlier == trials.end())
      trials.push_back(trial);
    fastest = std::min(fastest, trial.seconds);
    bar.show(spent(), fmt::format("{} tried, best {:.3f}x", trials.size(),
                                  trials.front().seconds / fastest));
    if (options.afterTrial)
      options.afterTrial(trial);
    return trial;
  }

  std::vector<Trial> trials;

private:
  Trial run(const Program &program) const {
    if (!isRunnable(program))
      return {.schedule = program.schedule, .error = program.setback};
    llvm::Expected<Plan> plan =
        program.manifest.plan(call.arguments(), request.target.multiprocessors);
    if (!plan)
      return {.schedule = program.schedule, .error = llvm::toString(plan.takeError())};
    Launcher launcher(gpu, program, std::move(*plan), call.size());
    const Timing timing =
        timeCalls(&gpu, callOptions, std::min(options.seconds * kTrialShare, kMostTrialSeconds),
                  [&](const CallOptions &own) { runOnGpu(launcher, call, own); });
    return {.schedule = program.schedule, .seconds = timing.median};
  }

  Gpu &gpu;
  const ProgramRequest &request;
  const Call &call;
  const CallOptions &callOptions;
  const TuneOptions &options;
  const ProgressBar bar;
  const Clock::time_point start = Clock::now();
  double fastest = INFINITY;
};

} // namespace

TuneReport Kernel::tune(Inputs inputs, const CallOptions &callOptions,
                        const TuneOptions &options) const {
  if (!std::isfinite(options.seconds) || options.seconds < 0)
    fail("cannot tune for {} seconds; give a finite time of 0 or more", options.seconds);
  const Call original = state->bind(inputs);
  const std::vector<Argument> arguments = original.arguments();
  Gpu *gpu = original.place(callOptions.device);
  if (!gpu)
    fail("tuning needs a GPU, and this call runs on the CPU evaluator, which has no schedules");

  const auto variant = state->variantFor(arguments, callOptions.deterministic);
  const Destination destination(*gpu);
  const Target &target = destination.target;
  const Variant::Decision start = variant->decide(arguments, destination, callOptions.schedule);
  // Arguments that a call would refuse are refused here in the same words.
  valueOrThrow(start.runnable().manifest.plan(arguments, target.multiprocessors));

  const Sandbox sandbox(*variant->specialization, original, callOptions.stream);
  const Call call = state->bind(sandbox.inputs());
  const ProgramRequest request = variant->request(destination);
  DeviceBench bench(*gpu, request, call, callOptions, options);
  const Finding found =
      search(*variant->candidates(target, callOptions.schedule), arguments, start.schedule, bench);

  const TuningKey key = variant->tuningKey(arguments, destination, callOptions.schedule);
  std::ranges::stable_sort(bench.trials, {}, &Trial::seconds);
  return {.best = {found.best.str(), found.bestSeconds},
          .before = {start.schedule.str(), found.startSeconds},
          .trials = std::move(bench.trials),
          .tunedFor = key.describe(),
          .cacheProblem = llvm::toString(rememberTuning(key, name(), target, found.best))};
}

} // namespace attile
