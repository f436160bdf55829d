// A plan made ready for one GPU. Its parameters are laid out once, so that a call only fills in
// addresses and launches.
#pragma once

#include "runtime/gpu/Gpu.h"

namespace attile::runtime {

class Launcher {
public:
  /// `plan` comes from the manifest of `program`, which must live as long as the process.
  Launcher(Gpu &gpu, const Program &program, Plan plan, size_t argumentCount);

  /// Queues the launches on `stream`, given the address of each of the call's arguments and of each
  /// of the plan's allocations. The GPU's context must be current.
  void launch(llvm::ArrayRef<void *> arguments, llvm::ArrayRef<void *> allocations, Stream stream);

  Gpu &gpu;
  const Plan plan;

private:
  struct Launch {
    cuda::Function function;
    cuda::LaunchConfig config;
    /// Where the driver finds each parameter: in `plan`, or in one of the members below.
    std::vector<void *> parameters;
  };

  void *&addressOf(Plan::Tensor tensor);
  void *locate(const Plan::Parameter &parameter);
  void encode(size_t map, void *address);

  /// The driver copies parameters when it queues a launch; until then they belong to one call.
  std::mutex mutex;
  std::vector<void *> argumentAddresses, allocationAddresses;
  std::vector<cuda::TensorMap> tensorMaps;
  /// The address that each of `tensorMaps` holds now.
  std::vector<void *> encodedAddresses;
  std::vector<uint32_t *> faultWords;
  std::vector<Launch> launches;
};

} // namespace attile::runtime
