// `attile run`: calls a kernel once, and optionally checks and saves its results.
#include "tools/attile/Call.h"
#include "tools/attile/Commands.h"

#include <attile/system.h>
#include <fmt/format.h>

namespace attile::cli {
namespace {

struct RunFlags : CallFlags {
  bool check = false;
  std::string output;
};

void printComparison(const Comparison &comparison) {
  fmt::print("check {}: {}; relative error {:.2g} (limit {:.2g}), largest {:.2g}, over {} of {} "
             "elements",
             comparison.name, comparison.passed ? "ok" : "FAILED", comparison.relativeError,
             comparison.tolerance, comparison.maxError, comparison.compared, comparison.elements);
  fmt::print("{}\n", comparison.wrong ? fmt::format(", {} wrong", comparison.wrong) : "");
}

void run(const RunFlags &flags) {
  const Call call(flags, Call::Tensors::Filled);
  CheckReport report;
  if (flags.check)
    report = call.kernel().check(call.inputs(), call.options());
  else
    report.outputs = call.kernel()(call.inputs(), call.options());
  if (flags.check && flags.grad) {
    const CheckReport own =
        call.original().check(call.originalInputs(), {.device = call.options().device,
                                                      .deterministic = flags.deterministic});
    report.comparisons.insert(report.comparisons.begin(), own.comparisons.begin(),
                              own.comparisons.end());
    report.passed &= own.passed;
  }
  synchronize(call.device());

  fmt::print("ran {} on {}\n", call.original().name(), call.deviceName());
  std::vector<Tensor> copies;
  std::vector<std::pair<std::string, DLTensor>> results;
  auto show = [&](const std::string &name, const Output &output) {
    const DLTensor &view = copies.emplace_back(Tensor::copyOf(output.view)).view();
    fmt::print("{}: {} = {}\n", name, TensorType::of(view).str(), preview(view));
    results.emplace_back(name, view);
  };
  for (const Output &output : flags.grad ? call.forwardOutputs() : report.outputs)
    if (!output.isSaved)
      show(fmt::format("result{}", results.size()), output);
  for (size_t index = 0; index < call.wanted().size(); ++index)
    show("grad_" + call.wanted()[index], report.outputs[index]);

  std::ranges::for_each(report.comparisons, printComparison);
  if (!report.passed)
    throw Error("the check failed");
  if (flags.check)
    fmt::print("check passed\n");
  if (!flags.output.empty())
    writeSafetensors(flags.output, std::move(results));
}

} // namespace

void addRunCommand(CLI::App &app) {
  auto flags = std::make_shared<RunFlags>();
  CLI::App &command = *app.add_subcommand("run", "Run a kernel");
  flags->addForRunning(command);
  command.add_flag("--check", flags->check, "Compare the results with the reference");
  command.add_option("-o,--output", flags->output, "Write result0, result1, ... as safetensors")
      ->type_name("FILE");
  command.callback([flags] { run(*flags); });
}

} // namespace attile::cli
