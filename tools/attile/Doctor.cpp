// `attile doctor`: reports the driver, the GPUs, the assembler and the cache.
#include "tools/attile/Commands.h"

#include <attile/attile.h>
#include <fmt/format.h>

namespace attile::cli {
namespace {

void row(std::string_view label, std::string_view text) { fmt::print("{:<11}{}\n", label, text); }

void doctor() {
  const SystemInfo system = describeSystem();
  row("attile",
      fmt::format("{} (build {}, LLVM {})", system.version, system.buildId, system.llvmVersion));
  row("driver", system.driverVersion.empty() ? "none: " + system.driverProblem
                                             : "CUDA " + system.driverVersion);
  for (const GpuInfo &gpu : system.gpus)
    row("gpu", fmt::format("{}, compute capability {}.{}, {} multiprocessors, {} GiB{}", gpu.name,
                           gpu.major, gpu.minor, gpu.multiprocessors, gpu.memoryBytes >> 30,
                           gpu.supported ? "" : " (not supported)"));
  if (system.gpus.empty())
    row("gpu", "none; kernels run on the CPU evaluator");
  row("assembler", system.assemblerPath.empty()
                       ? "the driver's own: " + system.assemblerProblem
                       : fmt::format("{} ({})", system.assemblerPath, system.assemblerVersion));
  row("cache", system.cacheProblem.empty() ? system.cacheDirectory
                                           : "in memory only: " + system.cacheProblem);
  row("library", fmt::to_string(fmt::join(Module::libraryNames(), " ")));
  if (system.hasEmulator)
    row("emulator", "available, as --device emulator");
}

} // namespace

void addDoctorCommand(CLI::App &app) {
  app.add_subcommand("doctor", "Report the driver, GPUs, assembler and cache")->callback(doctor);
}

} // namespace attile::cli
