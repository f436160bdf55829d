// `Kernel::ir`, `Kernel::html` and `Kernel::explain`: compiling for arguments without running.
#include "runtime/Errors.h"
#include "runtime/api/KernelState.h"
#include "runtime/inspect/Page.h"
#include "runtime/inspect/TileMaps.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringSet.h>

namespace attile {

using namespace runtime;

namespace {

Stage stageNamed(std::string_view name) {
  const auto *found = llvm::find(kStageNames, name);
  if (found == std::end(kStageNames))
    fail("there is no stage '{}'; the stages are {}", name, fmt::join(kStageNames, ", "));
  return static_cast<Stage>(found - kStageNames);
}

Destination destinationOf(const Call &call, const InspectOptions &options) {
  if (!options.arch.empty()) {
    if (options.arch != Target().arch)
      fail("Attile does not compile for '{}'; the only architecture is {}", options.arch,
           Target().arch);
    return {};
  }
  if (options.device == Device::Emulator)
    return Destination(Gpu::emulator());
  const std::optional<DLDevice> device = call.device();
  return device && !isOnCpu(*device) ? Destination(Gpu::withOrdinal(device->device_id))
                                     : Destination();
}

/// A call that will not be made.
struct Inspection {
  Inspection(Kernel::State &kernel, Inputs inputs, const InspectOptions &options)
      : call(kernel.bind(inputs)), arguments(call.arguments()),
        destination(destinationOf(call, options)),
        variant(kernel.variantFor(arguments, options.deterministic)),
        specialization(*variant->specialization), overrides(options.schedule),
        deterministic(options.deterministic) {}

  Variant::Decision decide() const {
    return variant->decide(arguments, destination, overrides, deterministic);
  }

  const Call call;
  const std::vector<Argument> arguments;
  const Destination destination;
  const std::shared_ptr<const Variant> variant;
  const Specialization &specialization;
  const std::string_view overrides;
  const bool deterministic;
};

std::vector<Setting> describeSettings(const GridSchedule &schedule) {
  std::vector<Setting> settings;
  settings.reserve(schedule.sizes.size() + GridSchedule::settings().size());
  for (const auto &[axis, size] : schedule.sizes)
    settings.push_back(
        {GridSchedule::keyOf(axis), size, fmt::format("positions of '{}' in a tile", axis)});
  for (const GridSchedule::Setting &setting : GridSchedule::settings())
    settings.push_back({setting.name.str(), schedule.*setting.field, setting.meaning.str()});
  return settings;
}

std::string describeResources(const Program &program, const Plan &plan) {
  std::string text;
  llvm::StringSet<> described;
  for (const Plan::Launch &launch : plan.launches) {
    if (!described.insert(launch.function).second)
      continue;
    text += fmt::format("{}: {} block{} of {} threads, {} bytes of shared memory\n",
                        launch.function, launch.blocks, launch.blocks == 1 ? "" : "s",
                        launch.threads, launch.sharedBytes);
    const auto used = std::ranges::find(program.resources, launch.function, &Resources::function);
    text += used == program.resources.end()
                ? "  registers and spills are unknown, because ptxas did not run\n"
                : fmt::format("  {} registers a thread at launch, {} bytes of spill stores, {} of "
                              "spill loads\n",
                              used->registers, used->spillStores, used->spillLoads);
  }
  return program.setback.empty() ? text : text + "setback: " + program.setback + '\n';
}

} // namespace

std::string Kernel::ir(Inputs inputs, std::string_view stageName,
                       const InspectOptions &options) const {
  const Stage stage = stageNamed(stageName);
  const Inspection inspection(*state, inputs, options);
  // The first stage exists even for a kernel that no schedule fits.
  const Schedule schedule = stage == Stage::Tile ? Schedule() : inspection.decide().schedule;
  return valueOrThrow(inspection.specialization.print(
      stage, schedule, inspection.destination.target, options.places));
}

std::string Kernel::html(Inputs inputs, const InspectOptions &options) const {
  const Inspection inspection(*state, inputs, options);
  const Target &target = inspection.destination.target;
  const Schedule schedule = inspection.decide().schedule;
  return renderPage(listStages(inspection.specialization, schedule, target),
                    name() + " for " + target.arch, schedule.str());
}

CompileReport Kernel::explain(Inputs inputs, const InspectOptions &options) const {
  const Inspection inspection(*state, inputs, options);
  const Target &target = inspection.destination.target;
  const Variant::Decision decision = inspection.decide();
  const Program &program = decision.runnable();
  const Plan plan =
      valueOrThrow(program.manifest.plan(inspection.arguments, target.multiprocessors));
  // The parts of a split loop together visit the tiles of the whole one.
  Schedule whole = decision.schedule;
  for (GridSchedule &grid : whole.grids)
    grid.split = 0;
  const OwnedModule fused =
      valueOrThrow(inspection.specialization.lower(Stage::Fused, whole, target));

  CompileReport report = {.kernel = name(),
                          .arch = program.arch,
                          .schedule = program.schedule,
                          .tunedFor = decision.tunedFor,
                          .resources = describeResources(program, plan),
                          .remarks = program.remarks,
                          .tileMaps =
                              mapTiles(fused.kernel(), inspection.call, parameters(), options)};
  llvm::transform(decision.schedule.grids, std::back_inserter(report.settings), describeSettings);
  for (const Program *other : decision.passedOver)
    report.passedOver.push_back(other->schedule + "\n" + other->setback);
  return report;
}

} // namespace attile
