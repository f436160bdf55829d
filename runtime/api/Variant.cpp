#include "runtime/api/Variant.h"

#include "compiler/analysis/HostValues.h"
#include "runtime/Errors.h"
#include "runtime/gpu/Gpu.h"

namespace attile::runtime {

Destination::Destination(const Gpu &gpu)
    : target(gpu.target()), card(gpu.name()), assemble(!gpu.isEmulated()) {}

Variant::Variant(llvm::StringRef kernelName, std::string argumentClass,
                 std::unique_ptr<Specialization> specialization)
    : argumentClass(std::move(argumentClass)), specialization(std::move(specialization)),
      kernelName(kernelName), fingerprint(this->specialization->fingerprint()),
      meaning(this->specialization->meaning()) {}

std::shared_ptr<const Candidates> Variant::candidates(const Target &target,
                                                      llvm::StringRef overrides) const {
  const std::string key = fmt::format("{} {} {} {}", target.arch, target.multiprocessors,
                                      target.sharedBytes, std::string_view(overrides));
  std::shared_ptr<const Candidates> list = lists.find(key);
  if (!list) {
    // Empty overrides may be a null pointer, which splits into no parts instead of one.
    list = valueOrThrow(Candidates::list(specialization->kernel(), specialization->source(), target,
                                         overrides.str()));
    lists.insert(key, list);
  }
  return list;
}

CallEffects Variant::effects() const {
  CallEffects effects = {.returnsTuple = specialization->returnsTuple()};
  for (mlir::Value argument : specialization->kernel().getArguments())
    if (llvm::any_of(argument.getUsers(), llvm::IsaPred<tile::StoreOp>))
      effects.written.push_back(static_cast<int>(*parameterOf(argument)));
  return effects;
}

ProgramRequest Variant::request(const Destination &destination) const {
  return {*specialization, fingerprint, kernelName, destination.target, destination.assemble};
}

TuningKey Variant::tuningKey(llvm::ArrayRef<Argument> arguments, const Destination &destination,
                             llvm::StringRef overrides) const {
  return {meaning, destination.card,
          candidates(destination.target, overrides)->shapeClass(arguments), overrides};
}

const Program &Variant::Decision::runnable() const {
  if (!isRunnable(*program))
    raise(program->setback);
  return *program;
}

Variant::Decision Variant::decide(llvm::ArrayRef<Argument> arguments,
                                  const Destination &destination, llvm::StringRef overrides,
                                  bool deterministic) const {
  std::vector<Schedule> schedules =
      candidates(destination.target, overrides)->rank(arguments, deterministic);
  const TuningKey key = tuningKey(arguments, destination, overrides);
  // A tuning holds for some lengths only.
  const std::optional<Schedule> tuned = deterministic ? std::nullopt : findTuning(key);
  if (tuned)
    schedules.insert(schedules.begin(), *tuned);
  // A tuned schedule was timed with its setback.
  Decision decision = {choose(request(destination), schedules, tuned.has_value())};
  if (tuned && decision.schedule.grids == tuned->grids)
    decision.tunedFor = key.describe();
  return decision;
}

} // namespace attile::runtime
