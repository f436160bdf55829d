// The `attile` command: its subcommands and its exit statuses.
#include "tools/attile/Commands.h"

#include <attile/system.h>
#include <fmt/format.h>

namespace {

constexpr int kFailed = 1, kBadCommandLine = 2;

constexpr const char *kFooter = R"(Example:
  attile run attention:causal q=bf16[1,512,4,64] k=bf16[1,512,2,64] v=bf16[1,512,2,64] --check

Exit status: 0 fine, 1 a bad kernel or input or a failed check, 2 a bad command line.)";

void printError(std::string_view message) {
  // An error in a kernel starts with its own place.
  const bool hasPlace = message.substr(0, message.find('\n')).find(": error: ") != message.npos;
  std::fflush(stdout);
  fmt::print(stderr, "{}{}\n", hasPlace ? "" : "attile: error: ", message);
}

} // namespace

int main(int argc, char **argv) {
  using namespace attile::cli;
  CLI::App app("Compiles and runs Attile kernels.", "attile");
  app.set_version_flag("--version", "attile " ATTILE_VERSION);
  app.require_subcommand(0, 1);
  addRunCommand(app);
  addIrCommand(app);
  addExplainCommand(app);
  addBenchCommand(app);
  addTuneCommand(app);
  addCacheCommand(app);
  addDoctorCommand(app);
  app.footer(kFooter);

  try {
    if (const char *packages = std::getenv("ATTILE_PYTHON_PACKAGES"))
      attile::searchForTools(packages);
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) {
      fmt::print(stderr, "{}", app.help());
      return kBadCommandLine;
    }
  } catch (const CLI::Success &request) {
    return app.exit(request);
  } catch (const CLI::ParseError &error) {
    printError(fmt::format("{}\nRun with --help for the usage.", error.what()));
    return kBadCommandLine;
  } catch (const std::exception &error) {
    printError(error.what());
    return kFailed;
  }
  if (std::fflush(stdout) != 0) {
    printError(fmt::format("cannot write the output: {}", std::strerror(errno)));
    return kFailed;
  }
  return 0;
}
