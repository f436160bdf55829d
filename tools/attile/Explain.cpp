// `attile explain`: prints what the compiler chose for a call, and what it declined.
#include "tools/attile/Call.h"
#include "tools/attile/Commands.h"

#include <fmt/format.h>

namespace attile::cli {
namespace {

void explain(const CallFlags &flags) {
  const Call call(flags, Call::Tensors::Described);
  const CompileReport report = call.kernel().explain(call.inputs(), flags.inspectOptions());
  fmt::print("{} for {}\nschedule: {}\n", call.kernel().name(), report.arch, report.schedule);
  fmt::print("{}\n", report.resources.empty() ? "registers and spills are unknown without ptxas"
                                              : llvm::StringRef(report.resources).rtrim().str());
  for (const std::string &remark : report.remarks)
    fmt::print("{}\n", remark);
}

} // namespace

void addExplainCommand(CLI::App &app) {
  auto flags = std::make_shared<CallFlags>();
  CLI::App &command = *app.add_subcommand("explain", "Print a kernel's schedule and resources");
  flags->addForInspecting(command);
  command.callback([flags] { explain(*flags); });
}

} // namespace attile::cli
