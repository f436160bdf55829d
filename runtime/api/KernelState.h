// What the handles to one kernel share: its signature, its IR and its launch plans.
#pragma once

#include "runtime/api/Variant.h"
#include "runtime/call/Routes.h"

#include <list>

namespace attile {

class Kernel::State {
public:
  /// `original` is one of `source.kernels()`.
  State(SourceModule source, const KernelSignature &original, Derivation derivation = {});

  runtime::Call bind(Inputs inputs) const { return {signature.name, parameters, inputs}; }
  std::vector<Output> run(const runtime::Call &call, const CallOptions &options,
                          CallEffects &effects);

  /// Runs the front end, unless an earlier variant serves these arguments.
  std::shared_ptr<const runtime::Variant> variantFor(llvm::ArrayRef<Argument> arguments,
                                                     bool deterministic);

  /// The same state for the same request, so that derived kernels keep their caches.
  std::shared_ptr<State> derive(Derivation wanted);

  /// Keeps `original` alive.
  const SourceModule source;
  const KernelSignature &original;
  const Derivation derivation;
  const KernelSignature signature;
  const std::vector<ParameterInfo> parameters;

private:
  static constexpr size_t kMostVariants = 128, kMostPlans = 1024;

  /// Everything that calls with one signature have in common.
  struct PlannedCall : runtime::Launcher {
    using Launcher::Launcher;
    CallEffects effects;
    size_t savedResults = 0;
  };

  std::mutex derivedMutex;
  std::vector<std::shared_ptr<State>> derived;

  std::mutex variantsMutex;
  /// The most recently used come first.
  std::list<std::shared_ptr<const runtime::Variant>> variants;
  runtime::BoundedCache<PlannedCall> plans{kMostPlans};
};

} // namespace attile
