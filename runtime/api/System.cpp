// The functions of attile/system.h.
#include "compiler/backend/Assembler.h"
#include "runtime/Errors.h"
#include "runtime/Views.h"
#include "runtime/cache/BuildId.h"
#include "runtime/cache/DiskCache.h"
#include "runtime/cache/Tunings.h"
#include "runtime/gpu/Gpu.h"

#include <llvm/Config/llvm-config.h>

namespace attile {

using namespace runtime;

namespace {

/// The message of what `action` throws, or nothing.
std::string problemOf(llvm::function_ref<void()> action) {
  try {
    action();
    return "";
  } catch (const Error &error) {
    return error.what();
  }
}

} // namespace

std::vector<GpuInfo> listGpus() {
  int count = 0;
  if (!problemOf([&] { cuda::Driver::nvidia().deviceGetCount(&count); }).empty())
    return {};
  std::vector<GpuInfo> gpus;
  gpus.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal)
    gpus.push_back(describeGpu(cuda::Driver::nvidia(), ordinal));
  return gpus;
}

SystemInfo describeSystem() {
  SystemInfo info = {.version = ATTILE_VERSION,
                     .buildId = buildId(),
                     .llvmVersion = LLVM_VERSION_STRING,
                     .cacheDirectory = cacheDirectory()};
  info.driverProblem = problemOf([&] {
    int version = 0;
    cuda::Driver::nvidia().getVersion(&version);
    info.gpus = listGpus();
    info.driverVersion = fmt::format("{}.{}", version / 1000, version % 1000 / 10);
  });
  if (const std::optional<Assembler> assembler = findAssembler()) {
    info.assemblerPath = assembler->path;
    info.assemblerVersion = assembler->version;
  } else {
    info.assemblerProblem = "no ptxas of version 12.0 or later was found";
  }
  info.cacheProblem = llvm::toString(DiskCache(info.cacheDirectory).prepare());
  info.hasEmulator = problemOf([] { cuda::Driver::emulator(); }).empty();
  return info;
}

void searchForTools(std::string_view folder) { addToolFolder(folder); }

void synchronize(DLDevice device, Stream stream) {
  if (!isOnCpu(device))
    Gpu::withOrdinal(device.device_id).synchronize(stream);
}

std::vector<CacheEntry> listCache() { return DiskCache(cacheDirectory()).list(); }

int64_t clearCache() {
  const int64_t count = DiskCache(cacheDirectory()).clear();
  forgetTunings();
  return count;
}

} // namespace attile
