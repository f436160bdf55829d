#include "runtime/gpu/Launcher.h"

#include <llvm/ADT/STLExtras.h>

namespace attile::runtime {
namespace {

constexpr cuda::LaunchAttribute kOverlap = {
    cuda::LaunchAttribute::Id::ProgrammaticStreamSerialization, {1}};

cuda::MapType toMapType(ElementType type) {
  switch (type) {
  case ElementType::F32: return cuda::MapType::F32;
  case ElementType::F16: return cuda::MapType::F16;
  case ElementType::BF16: return cuda::MapType::BF16;
  case ElementType::I64: return cuda::MapType::I64;
  case ElementType::I32: return cuda::MapType::I32;
  default: return cuda::MapType::U8;
  }
}

cuda::MapSwizzle toMapSwizzle(int64_t bytes) {
  switch (bytes) {
  case 32: return cuda::MapSwizzle::Bytes32;
  case 64: return cuda::MapSwizzle::Bytes64;
  case 128: return cuda::MapSwizzle::Bytes128;
  default: return cuda::MapSwizzle::None;
  }
}

} // namespace

Launcher::Launcher(Gpu &gpu, const Program &program, Plan planned, size_t argumentCount)
    : gpu(gpu), plan(std::move(planned)), argumentAddresses(argumentCount),
      allocationAddresses(plan.allocations.size()), tensorMaps(plan.tensorMaps.size()),
      encodedAddresses(plan.tensorMaps.size()) {
  const Gpu::SetupScope scope(gpu);
  for (const Plan::FaultWord &word : plan.faultWords)
    faultWords.push_back(gpu.faults.wordFor(word.messages));
  for (const Plan::Launch &launch : plan.launches) {
    launches.push_back({.function = gpu.function(program, launch.function, launch.sharedBytes),
                        .config = {.grid = {launch.blocks, 1, 1},
                                   .block = {launch.threads, 1, 1},
                                   .sharedBytes = launch.sharedBytes,
                                   .attributes = launch.overlap ? &kOverlap : nullptr,
                                   .attributeCount = launch.overlap ? 1U : 0U}});
    for (const Plan::Parameter &parameter : launch.parameters)
      launches.back().parameters.push_back(locate(parameter));
  }
}

void *&Launcher::addressOf(Plan::Tensor tensor) {
  const bool isArgument = tensor.source == Plan::Tensor::Source::Argument;
  return (isArgument ? argumentAddresses : allocationAddresses)[tensor.index];
}

void *Launcher::locate(const Plan::Parameter &parameter) {
  if (const auto *tensor = std::get_if<Plan::Tensor>(&parameter))
    return static_cast<void *>(&addressOf(*tensor));
  if (const auto *map = std::get_if<Plan::TensorMapIndex>(&parameter))
    return &tensorMaps[map->index];
  if (const auto *word = std::get_if<Plan::FaultWordIndex>(&parameter))
    return static_cast<void *>(&faultWords[word->index]);
  return const_cast<uint64_t *>(&std::get<Plan::Bits>(parameter).bits);
}

void Launcher::encode(size_t map, void *address) {
  static constexpr uint32_t kUnitSteps[] = {1, 1, 1, 1, 1};
  const Plan::TensorMap &layout = plan.tensorMaps[map];
  // A failure may leave the map half written.
  encodedAddresses[map] = nullptr;
  gpu.driver.tensorMapEncodeTiled(&tensorMaps[map], toMapType(layout.type), layout.extents.size(),
                                  address, layout.extents.data(), layout.byteStrides.data(),
                                  layout.box.data(), kUnitSteps, cuda::MapInterleave::None,
                                  toMapSwizzle(layout.swizzleBytes), cuda::MapPromotion::Bytes128,
                                  cuda::MapFill::Zero);
  encodedAddresses[map] = address;
}

void Launcher::launch(llvm::ArrayRef<void *> arguments, llvm::ArrayRef<void *> allocations,
                      Stream stream) {
  const std::scoped_lock lock(mutex);
  llvm::copy(arguments, argumentAddresses.begin());
  llvm::copy(allocations, allocationAddresses.begin());
  for (size_t map = 0; map < tensorMaps.size(); ++map)
    if (void *address = addressOf(plan.tensorMaps[map].tensor); address != encodedAddresses[map])
      encode(map, address);
  for (Launch &launch : launches) {
    launch.config.stream = stream;
    gpu.driver.launchKernelEx(&launch.config, launch.function, launch.parameters.data(), nullptr);
  }
}

} // namespace attile::runtime
