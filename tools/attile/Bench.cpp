// `attile bench`: times a kernel.
#include "tools/attile/Call.h"
#include "tools/attile/Commands.h"
#include "tools/attile/Seconds.h"

#include <fmt/format.h>

namespace attile::cli {
namespace {

struct BenchFlags : CallFlags {
  double seconds = 0.5, flop = 0;
};

void bench(const BenchFlags &flags) {
  const Call call(flags, Call::Tensors::Filled);
  const Timing timing = call.kernel().time(call.inputs(), call.options(), flags.seconds);
  fmt::print("{} on {}: {} a call (median of {} calls; fastest {}, slowest {})\n",
             call.kernel().name(), call.deviceName(), formatSeconds(timing.median), timing.calls,
             formatSeconds(timing.fastest), formatSeconds(timing.slowest));
  if (flags.flop > 0)
    fmt::print("{:.4g} TFLOP/s\n", flags.flop / timing.median / 1e12);
}

} // namespace

void addBenchCommand(CLI::App &app) {
  auto flags = std::make_shared<BenchFlags>();
  CLI::App &command = *app.add_subcommand("bench", "Time a kernel");
  flags->addForRunning(command);
  command.add_option("--seconds", flags->seconds, "How long to keep calling it; default: 0.5")
      ->check(CLI::Range(0.0, 3600.0));
  command.add_option("--flop", flags->flop, "The work of one call, to print TFLOP/s")
      ->check(CLI::PositiveNumber);
  command.callback([flags] { bench(*flags); });
}

} // namespace attile::cli
