// The part of the CUDA driver API that the emulator exports, with the ABI of cuda.h.
#pragma once

#include "Fault.h"

#include <cstddef>
#include <cstdint>

namespace attile::emulator {

struct Kernel;
class Module;

/// CUlaunchAttribute.
struct LaunchAttribute {
  int id;
  alignas(8) unsigned value[16];
};

/// CUlaunchConfig.
struct LaunchConfig {
  unsigned grid[3], block[3], sharedBytes;
  void *stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

#pragma GCC visibility push(default)
extern "C" {
Status cuInit(unsigned flags);
Status cuDriverGetVersion(int *version);
Status cuGetErrorName(Status status, const char **name);
/// For this thread's last failure, the full report. It lasts until the thread's next failure.
Status cuGetErrorString(Status status, const char **report);

Status cuDeviceGetCount(int *count);
Status cuDeviceGet(int *device, int ordinal);
Status cuDeviceGetName(char *name, int length, int device);
Status cuDeviceTotalMem_v2(size_t *bytes, int device);
Status cuDeviceGetAttribute(int *value, int attribute, int device);

Status cuDevicePrimaryCtxRetain(void **context, int device);
Status cuDevicePrimaryCtxRelease_v2(int device);
Status cuCtxGetCurrent(void **context);
Status cuCtxSetCurrent(void *context);
Status cuCtxPushCurrent_v2(void *context);
Status cuCtxPopCurrent_v2(void **context);
Status cuThreadExchangeStreamCaptureMode(int *mode);
Status cuCtxSynchronize();
Status cuStreamSynchronize(void *stream);

Status cuModuleLoadDataEx(Module **module, const void *ptx, unsigned optionCount,
                          const int *options, void **values);
Status cuModuleUnload(Module *module);
Status cuModuleGetFunction(Kernel **kernel, Module *module, const char *name);
Status cuFuncSetAttribute(Kernel *kernel, int attribute, int value);
/// Runs the kernel to its end, and returns its fault if it has one. Faults are not sticky.
Status cuLaunchKernelEx(const LaunchConfig *config, Kernel *kernel, void **parameters,
                        void **extra);

Status cuTensorMapEncodeTiled(void *map, int dataType, uint32_t rank, void *address,
                              const uint64_t *sizes, const uint64_t *strides, const uint32_t *box,
                              const uint32_t *steps, int interleave, int swizzle, int promotion,
                              int fill);

Status cuMemAlloc_v2(uint64_t *address, size_t bytes);
Status cuMemFree_v2(uint64_t address);
Status cuMemAllocAsync(uint64_t *address, size_t bytes, void *stream);
Status cuMemFreeAsync(uint64_t address, void *stream);
Status cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags);
Status cuMemFreeHost(void *pointer);
Status cuMemHostRegister_v2(void *pointer, size_t bytes, unsigned flags);
Status cuMemHostUnregister(void *pointer);
Status cuMemHostGetDevicePointer_v2(uint64_t *address, void *pointer, unsigned flags);
Status cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes);
Status cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes);
Status cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream);
Status cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *stream);
Status cuMemsetD8Async(uint64_t address, unsigned char value, size_t bytes, void *stream);
}
#pragma GCC visibility pop

} // namespace attile::emulator
