// The entry points that stand in for libcuda.so.1. All work is done before a call returns.
#include "driver/Api.h"
#include "driver/Call.h"
#include "driver/Module.h"
#include "machine/Launch.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

namespace attile::emulator {
namespace {

struct Context {
  std::mutex mutex;
  GlobalMemory memory;
};

/// Never destroyed: clients free their memory from static destructors.
Context &primary() {
  static Context &context = *new Context;
  return context;
}

/// Trivially destructible, for the same reason.
thread_local struct {
  std::array<void *, 64> contexts;
  unsigned depth;
  Status lastStatus;
  std::array<char, 16384> lastReport;
} thisThread;

void *currentContext() {
  return thisThread.depth ? thisThread.contexts[thisThread.depth - 1] : nullptr;
}

/// For the calls that the real driver refuses on a thread with no current context.
Status callInContext(const std::function<void(GlobalMemory &)> &body) {
  return call([&] {
    if (!currentContext())
      fail(Status::InvalidContext, "this thread has no current context");
    body(primary().memory);
  });
}

Status onDevice(int device, const std::function<void()> &body) {
  return call([&] {
    if (device != 0)
      fail(Status::InvalidDevice, "the emulator has one device, not a device {}", device);
    body();
  });
}

uint64_t addressOf(const void *pointer) { return reinterpret_cast<uint64_t>(pointer); }

uint32_t seed() {
  const char *value = std::getenv("ATTILE_EMULATOR_SEED");
  return value ? std::strtoul(value, nullptr, 0) : 0;
}

void copyToErrorLog(const char *report, unsigned optionCount, const int *options, void **values) {
  constexpr int kErrorLog = 5, kErrorLogSize = 6;
  std::map<int, void *> byOption;
  for (unsigned i = 0; i < optionCount; ++i)
    byOption[options[i]] = values[i];
  if (byOption[kErrorLog])
    std::snprintf(static_cast<char *>(byOption[kErrorLog]),
                  static_cast<uint32_t>(addressOf(byOption[kErrorLogSize])), "%s", report);
}

} // namespace

Status call(const std::function<void()> &body) {
  const std::scoped_lock lock(primary().mutex);
  try {
    body();
    return Status::Success;
  } catch (const Fault &fault) {
    std::snprintf(thisThread.lastReport.data(), thisThread.lastReport.size(), "%s", fault.what());
    return thisThread.lastStatus = fault.status;
  }
}

Status cuInit(unsigned) { return Status::Success; }

Status cuDriverGetVersion(int *version) {
  return call([&] { *version = 12080; });
}

Status cuGetErrorName(Status status, const char **name) {
  return call([&] { *name = nameOf(status); });
}

Status cuGetErrorString(Status status, const char **report) {
  const bool isLast = status != Status::Success && status == thisThread.lastStatus;
  return call([&] { *report = isLast ? thisThread.lastReport.data() : nameOf(status); });
}

Status cuDeviceGetCount(int *count) {
  return call([&] { *count = 1; });
}

Status cuDeviceGet(int *device, int ordinal) {
  return onDevice(ordinal, [&] { *device = ordinal; });
}

Status cuDeviceGetName(char *name, int length, int device) {
  return onDevice(device, [&] { std::snprintf(name, length, "Attile PTX emulator"); });
}

Status cuDeviceTotalMem_v2(size_t *bytes, int device) {
  return onDevice(device, [&] { *bytes = size_t{80} << 30; });
}

Status cuDeviceGetAttribute(int *value, int attribute, int device) {
  static constexpr std::pair<int, int> attributes[] = {
      {1, kMaxWarps * kLanes},              // MAX_THREADS_PER_BLOCK
      {5, INT32_MAX},                       // MAX_GRID_DIM_X
      {6, 65535},                           // MAX_GRID_DIM_Y
      {7, 65535},                           // MAX_GRID_DIM_Z
      {8, kDefaultSharedBytes},             // MAX_SHARED_MEMORY_PER_BLOCK
      {10, kLanes},                         // WARP_SIZE
      {12, kRegistersPerBlock},             // MAX_REGISTERS_PER_BLOCK
      {16, kMultiprocessors},               // MULTIPROCESSOR_COUNT
      {38, 50 << 20},                       // L2_CACHE_SIZE
      {39, 2048},                           // MAX_THREADS_PER_MULTIPROCESSOR
      {41, 1},                              // UNIFIED_ADDRESSING
      {75, 9},                              // COMPUTE_CAPABILITY_MAJOR
      {76, 0},                              // COMPUTE_CAPABILITY_MINOR
      {81, kMaxSharedBytes + kSharedStart}, // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
      {82, kRegistersPerBlock},             // MAX_REGISTERS_PER_MULTIPROCESSOR
      {97, kMaxSharedBytes},                // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
      {115, 1},                             // MEMORY_POOLS_SUPPORTED
  };
  return onDevice(device, [&] {
    const auto *known = std::ranges::find(attributes, attribute, &std::pair<int, int>::first);
    if (known == std::end(attributes))
      fail(Status::InvalidValue, "the emulator does not know device attribute {}", attribute);
    *value = known->second;
  });
}

Status cuDevicePrimaryCtxRetain(void **context, int device) {
  return onDevice(device, [&] { *context = &primary(); });
}

Status cuDevicePrimaryCtxRelease_v2(int device) {
  return onDevice(device, [] {});
}

Status cuCtxGetCurrent(void **context) {
  return call([&] { *context = currentContext(); });
}

Status cuCtxSetCurrent(void *context) {
  if (thisThread.depth)
    --thisThread.depth;
  return context ? cuCtxPushCurrent_v2(context) : Status::Success;
}

Status cuCtxPushCurrent_v2(void *context) {
  return call([&] {
    if (context != &primary() || thisThread.depth == thisThread.contexts.size())
      fail(Status::InvalidContext, "this is not the emulator's context, or it is never popped");
    thisThread.contexts[thisThread.depth++] = context;
  });
}

Status cuCtxPopCurrent_v2(void **context) {
  return callInContext([&](GlobalMemory &) {
    if (context)
      *context = currentContext();
    --thisThread.depth;
  });
}

Status cuCtxSynchronize() {
  return callInContext([](GlobalMemory &) {});
}

Status cuStreamSynchronize(void *) { return cuCtxSynchronize(); }

Status cuThreadExchangeStreamCaptureMode(int *) { return Status::Success; }

Status cuModuleLoadDataEx(Module **module, const void *ptx, unsigned optionCount,
                          const int *options, void **values) {
  const Status status = callInContext(
      [&](GlobalMemory &memory) { *module = new Module(static_cast<const char *>(ptx), memory); });
  copyToErrorLog(status == Status::Success ? "" : thisThread.lastReport.data(), optionCount,
                 options, values);
  return status;
}

Status cuModuleUnload(Module *module) {
  return call([&] { std::unique_ptr<Module>(module)->unload(primary().memory); });
}

Status cuModuleGetFunction(Kernel **kernel, Module *module, const char *name) {
  return call([&] { *kernel = &module->kernel(name); });
}

Status cuFuncSetAttribute(Kernel *kernel, int attribute, int value) {
  constexpr int kMaxDynamicShared = 8; // The other attributes are hints.
  return call([&] {
    if (attribute != kMaxDynamicShared)
      return;
    if (static_cast<unsigned>(value) > kMaxSharedBytes - kernel->staticSharedBytes)
      fail(Status::InvalidValue, "kernel {} cannot have {} bytes of dynamic shared memory",
           kernel->name, value);
    kernel->dynamicSharedLimit = value;
  });
}

Status cuLaunchKernelEx(const LaunchConfig *config, Kernel *kernel, void **parameters,
                        void **extra) {
  return callInContext([&](GlobalMemory &memory) {
    constexpr int kClusterDimension = 4;
    for (unsigned i = 0; i < config->attributeCount; ++i)
      if (const auto &[id, value] = config->attributes[i];
          id == kClusterDimension && value[0] * value[1] * value[2] > 1)
        fail(Status::NotSupported, "the emulator has no clusters");
    if (extra || (!parameters && !kernel->parameters.empty()))
      fail(Status::InvalidValue, "the emulator takes a kernel's parameters from kernelParams");

    Launch launch{*kernel,
                  memory,
                  std::to_array(config->grid),
                  std::to_array(config->block),
                  config->sharedBytes,
                  std::vector<uint8_t>(kernel->parameterBytes),
                  std::mt19937(seed())};
    for (const auto &[offset, bytes] : kernel->parameters)
      std::memcpy(launch.parameters.data() + offset, *parameters++, bytes);
    launch.run();
  });
}

Status cuMemAlloc_v2(uint64_t *address, size_t bytes) {
  return callInContext([&](GlobalMemory &memory) { *address = memory.allocate(bytes); });
}

Status cuMemFree_v2(uint64_t address) {
  return address ? call([&] { primary().memory.free(address); }) : Status::Success;
}

Status cuMemAllocAsync(uint64_t *address, size_t bytes, void *) {
  *address = 0;
  return bytes ? cuMemAlloc_v2(address, bytes) : Status::Success;
}

Status cuMemFreeAsync(uint64_t address, void *) { return cuMemFree_v2(address); }

Status cuMemHostAlloc(void **pointer, size_t bytes, unsigned) {
  return callInContext(
      [&](GlobalMemory &memory) { *pointer = memory.at(memory.allocate(bytes), bytes); });
}

Status cuMemFreeHost(void *pointer) { return cuMemFree_v2(addressOf(pointer)); }

Status cuMemHostRegister_v2(void *pointer, size_t bytes, unsigned) {
  return callInContext([&](GlobalMemory &memory) { memory.add(addressOf(pointer), bytes); });
}

Status cuMemHostUnregister(void *pointer) {
  return call([&] { primary().memory.remove(addressOf(pointer)); });
}

Status cuMemHostGetDevicePointer_v2(uint64_t *address, void *pointer, unsigned) {
  return callInContext(
      [&](GlobalMemory &memory) { *address = addressOf(memory.at(addressOf(pointer), 0)); });
}

Status cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes) {
  return callInContext([&](GlobalMemory &memory) {
    if (bytes)
      std::memmove(memory.at(to, bytes), from, bytes);
  });
}

Status cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes) {
  return callInContext([&](GlobalMemory &memory) {
    if (bytes)
      std::memmove(to, memory.at(from, bytes), bytes);
  });
}

Status cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *) {
  return cuMemcpyHtoD_v2(to, from, bytes);
}

Status cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *) {
  return cuMemcpyDtoH_v2(to, from, bytes);
}

Status cuMemsetD8Async(uint64_t address, unsigned char value, size_t bytes, void *) {
  return callInContext([&](GlobalMemory &memory) {
    if (bytes)
      std::memset(memory.at(address, bytes), value, bytes);
  });
}

} // namespace attile::emulator
