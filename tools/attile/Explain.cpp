// `attile explain`: prints what the compiler chose for a call, and what it declined.
#include "tools/attile/Call.h"
#include "tools/attile/Commands.h"

#include <fmt/format.h>

namespace attile::cli {
namespace {

void explain(const CallFlags &flags) {
  const Call call(flags, Call::Tensors::Given);
  fmt::print("{}", call.kernel().explain(call.inputs(), call.inspectOptions()).str());
}

} // namespace

void addExplainCommand(CLI::App &app) {
  auto flags = std::make_shared<CallFlags>();
  CLI::App &command =
      *app.add_subcommand("explain", "Print a kernel's schedule, resources and skipped tiles");
  flags->addForInspecting(command);
  command.callback([flags] { explain(*flags); });
}

} // namespace attile::cli
