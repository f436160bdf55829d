// `attile tune`: searches schedules, and remembers the best.
#include "tools/attile/Call.h"
#include "tools/attile/Commands.h"
#include "tools/attile/Seconds.h"

#include <llvm/ADT/STLExtras.h>

namespace attile::cli {
namespace {

struct TuneFlags : CallFlags {
  double seconds = TuneOptions().seconds;
  bool all = false;
};

void printTrial(std::string_view label, const Trial &trial) {
  fmt::print("{:<7}{:>12}  {}\n", label,
             trial.error.empty() ? formatSeconds(trial.seconds) : "failed", trial.schedule);
  if (!trial.error.empty())
    fmt::print("{:21}{}\n", "", trial.error.substr(0, trial.error.find('\n')));
}

void tune(const TuneFlags &flags) {
  const Call call(flags, Call::Tensors::Filled);
  const TuneReport report =
      call.kernel().tune(call.inputs(), call.options(), {.seconds = flags.seconds});
  fmt::print("tried {} schedule{} of {}\n", report.trials.size(),
             report.trials.size() == 1 ? "" : "s", call.kernel().name());
  if (flags.all)
    for (const Trial &trial : report.trials)
      printTrial("", trial);
  printTrial("before", report.before);
  printTrial("best", report.best);
  if (!report.cacheProblem.empty())
    throw Error(fmt::format("cannot remember the best schedule ({}); set ATTILE_CACHE_DIR to a "
                            "writable directory, or pass it with --schedule",
                            report.cacheProblem));
  fmt::print("{:.3f}x as fast; remembered for {}\n", report.before.seconds / report.best.seconds,
             report.tunedFor);
}

} // namespace

void addTuneCommand(CLI::App &app) {
  auto flags = std::make_shared<TuneFlags>();
  CLI::App &command = *app.add_subcommand("tune", "Search schedules, and remember the best");
  flags->addForRunning(command);
  command.add_option("--seconds", flags->seconds, "The time budget")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 3600.0));
  command.add_flag("--all", flags->all, "Print every schedule that was tried");
  command.callback([flags] { tune(*flags); });
}

} // namespace attile::cli
