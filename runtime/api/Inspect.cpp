// `Kernel::ir` and `Kernel::explain`: compiling for arguments without running.
#include "runtime/Errors.h"
#include "runtime/api/KernelState.h"

#include <fmt/ranges.h>

namespace attile {

using namespace runtime;

namespace {

Stage stageNamed(std::string_view name) {
  // In the order of `Stage`.
  constexpr std::string_view kNames[] = {"tile", "fused", "warp", "llvm", "ptx", "sass"};
  const auto *found = llvm::find(kNames, name);
  if (found == std::end(kNames))
    fail("there is no stage '{}'; the stages are {}", name, fmt::join(kNames, ", "));
  return static_cast<Stage>(found - kNames);
}

Target targetFor(const Call &call, std::string_view arch) {
  if (arch.empty())
    if (const std::optional<DLDevice> device = call.device(); device && !isOnCpu(*device))
      return Gpu::withOrdinal(device->device_id).target();
  Target target;
  if (!arch.empty() && arch != target.arch)
    fail("Attile does not compile for '{}'; the only architecture is {}", arch, target.arch);
  return target;
}

std::string describeResources(const Program &program, const Plan &plan) {
  std::string text;
  for (const Resources &used : program.resources) {
    text += fmt::format("{}: {} registers, {} bytes of spill stores, {} of spill loads",
                        used.function, used.registers, used.spillStores, used.spillLoads);
    const auto launch = std::ranges::find(plan.launches, used.function, &Plan::Launch::function);
    if (launch != plan.launches.end())
      text += fmt::format("; {} blocks of {} threads, {} bytes of shared memory", launch->blocks,
                          launch->threads, launch->sharedBytes);
    text += '\n';
  }
  return program.setback.empty() ? text : text + program.setback + '\n';
}

} // namespace

std::string Kernel::ir(Inputs inputs, std::string_view stageName,
                       const InspectOptions &options) const {
  const Stage stage = stageNamed(stageName);
  const Call call = state->bind(inputs);
  const std::vector<Argument> arguments = call.arguments();
  const Target target = targetFor(call, options.arch);
  const auto variant = state->variantFor(arguments);
  const Specialization &specialization = *variant->specialization;
  // The first stage exists even for a kernel that no schedule fits.
  const Schedule schedule =
      stage == Stage::Tile
          ? Schedule()
          : valueOrThrow(specialization.schedules(arguments, target, options.schedule)).front();
  return valueOrThrow(specialization.print(stage, schedule, target, options.places));
}

CompileReport Kernel::explain(Inputs inputs, const InspectOptions &options) const {
  const Call call = state->bind(inputs);
  const std::vector<Argument> arguments = call.arguments();
  const Target target = targetFor(call, options.arch);
  const Program &program = state->programFor(*state->variantFor(arguments), arguments, target,
                                             options.schedule, /*assemble=*/true);
  const Plan plan = valueOrThrow(program.manifest.plan(arguments, target.multiprocessors));
  return {program.arch, program.schedule, describeResources(program, plan), program.remarks};
}

} // namespace attile
