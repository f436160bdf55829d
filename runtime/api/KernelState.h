// What the handles to one kernel share: its signature, its IR and its launch plans.
#pragma once

#include "runtime/api/Variant.h"
#include "runtime/call/Routes.h"

#include <list>

namespace attile {

class Kernel::State {
public:
  State(SourceModule source, const KernelSignature &signature);

  runtime::Call bind(Inputs inputs) const { return {signature.name, parameters, inputs}; }
  std::vector<Output> run(const runtime::Call &call, const CallOptions &options,
                          bool &returnsTuple);

  /// Runs the front end, unless an earlier variant serves these arguments.
  std::shared_ptr<const runtime::Variant> variantFor(llvm::ArrayRef<Argument> arguments);

  /// Keeps `signature` alive.
  const SourceModule source;
  const KernelSignature &signature;
  const std::vector<ParameterInfo> parameters;

private:
  static constexpr size_t kMostVariants = 128, kMostPlans = 1024;

  /// Everything that calls with one signature have in common.
  struct PlannedCall : runtime::Launcher {
    using Launcher::Launcher;
    bool returnsTuple = false;
  };

  std::mutex variantsMutex;
  /// The most recently used come first.
  std::list<std::shared_ptr<const runtime::Variant>> variants;
  runtime::BoundedCache<PlannedCall> plans{kMostPlans};
};

} // namespace attile
