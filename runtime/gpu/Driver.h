// The part of the CUDA Driver API that the runtime uses, declared here so that building needs no
// toolkit, and opened on first use so that loading needs no driver.
#pragma once

#include <attile/tensor.h>

#include <array>
#include <string>

namespace attile::runtime::cuda {

using Result = int;
using Context = struct CUctx_st *;
using Module = struct CUmod_st *;
using Function = struct CUfunc_st *;
using Event = struct CUevent_st *;
using Graph = struct CUgraph_st *;
using GraphExec = struct CUgraphExec_st *;

constexpr Result kSuccess = 0, kOutOfMemory = 2;
constexpr unsigned kNonBlockingStream = 1;
/// Host memory that every context can reach.
constexpr unsigned kPortableAndMapped = 3;

enum class DeviceAttribute : int { Multiprocessors = 16, Major = 75, Minor = 76, SharedBytes = 97 };
enum class FunctionAttribute : int { MaxDynamicSharedBytes = 8 };
enum class JitOption : int { ErrorLog = 5, ErrorLogBytes = 6 };
enum class CaptureMode : int { ThreadLocal = 1, Relaxed = 2 };

enum class MapType : int { U8 = 0, I32 = 3, I64 = 5, F16 = 6, F32 = 7, BF16 = 9 };
enum class MapInterleave : int { None };
enum class MapSwizzle : int { None, Bytes32, Bytes64, Bytes128 };
enum class MapPromotion : int { Bytes128 = 2 };
enum class MapFill : int { Zero };

struct alignas(128) TensorMap {
  std::array<uint64_t, 16> opaque;
};

struct LaunchAttribute {
  enum class Id : int { ProgrammaticStreamSerialization = 6 };
  Id id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  Stream stream;
  const LaunchAttribute *attributes;
  unsigned attributeCount;
};

class Driver {
  void *library;

  template <typename... Parameters>
  class Entry {
  public:
    Entry(const Driver *driver, const char *name)
        : driver(driver), name(name),
          function(reinterpret_cast<decltype(function)>(driver->find(name))) {}

    /// Throws unless the call succeeds.
    void operator()(Parameters... arguments) const {
      if (const Result result = attempt(arguments...); result != kSuccess)
        driver->raise(name, result);
    }
    Result attempt(Parameters... arguments) const {
      return function ? function(arguments...) : kMissing;
    }

  private:
    const Driver *driver;
    const char *name;
    Result (*function)(Parameters...);
  };

public:
  /// NVIDIA's driver, initialised. Throws if there is none, or it has no GPU.
  static const Driver &nvidia();
  /// The tests' stand-in, whose device memory is host memory. Throws outside a build tree.
  static const Driver &emulator();

  /// Such as "invalid argument (CUDA_ERROR_INVALID_VALUE)".
  std::string explain(Result result) const;

  Entry<int *> getVersion{this, "cuDriverGetVersion"};
  Entry<int *> deviceGetCount{this, "cuDeviceGetCount"};
  Entry<int *, int> deviceGet{this, "cuDeviceGet"};
  Entry<char *, int, int> deviceGetName{this, "cuDeviceGetName"};
  Entry<size_t *, int> deviceTotalMem{this, "cuDeviceTotalMem_v2"};
  Entry<int *, DeviceAttribute, int> deviceGetAttribute{this, "cuDeviceGetAttribute"};

  Entry<Context *, int> primaryCtxRetain{this, "cuDevicePrimaryCtxRetain"};
  Entry<Context *> ctxGetCurrent{this, "cuCtxGetCurrent"};
  Entry<int *> ctxGetDevice{this, "cuCtxGetDevice"};
  Entry<Context> ctxPushCurrent{this, "cuCtxPushCurrent_v2"};
  Entry<Context *> ctxPopCurrent{this, "cuCtxPopCurrent_v2"};

  Entry<void **, size_t, Stream> memAllocAsync{this, "cuMemAllocAsync"};
  Entry<void *, Stream> memFreeAsync{this, "cuMemFreeAsync"};
  Entry<void *, const void *, size_t, Stream> copyToDevice{this, "cuMemcpyHtoDAsync_v2"};
  Entry<void *, const void *, size_t, Stream> copyToHost{this, "cuMemcpyDtoHAsync_v2"};
  Entry<void **, size_t, unsigned> memHostAlloc{this, "cuMemHostAlloc"};
  Entry<void *, size_t, unsigned> memHostRegister{this, "cuMemHostRegister_v2"};
  Entry<void *> memHostUnregister{this, "cuMemHostUnregister"};

  Entry<Module *, const void *, unsigned, JitOption *, void **> moduleLoadDataEx{
      this, "cuModuleLoadDataEx"};
  Entry<Function *, Module, const char *> moduleGetFunction{this, "cuModuleGetFunction"};
  Entry<Function, FunctionAttribute, int> funcSetAttribute{this, "cuFuncSetAttribute"};
  Entry<TensorMap *, MapType, uint32_t, void *, const uint64_t *, const uint64_t *,
        const uint32_t *, const uint32_t *, MapInterleave, MapSwizzle, MapPromotion, MapFill>
      tensorMapEncodeTiled{this, "cuTensorMapEncodeTiled"};
  Entry<const LaunchConfig *, Function, void **, void **> launchKernelEx{this, "cuLaunchKernelEx"};

  Entry<Stream *, unsigned> streamCreate{this, "cuStreamCreate"};
  Entry<Stream> streamDestroy{this, "cuStreamDestroy_v2"};
  Entry<Stream> streamSynchronize{this, "cuStreamSynchronize"};
  Entry<Event *, unsigned> eventCreate{this, "cuEventCreate"};
  Entry<Event> eventDestroy{this, "cuEventDestroy_v2"};
  Entry<Event, Stream> eventRecord{this, "cuEventRecord"};
  Entry<float *, Event, Event> eventElapsedTime{this, "cuEventElapsedTime"};

  Entry<CaptureMode *> exchangeCaptureMode{this, "cuThreadExchangeStreamCaptureMode"};
  Entry<Stream, CaptureMode> streamBeginCapture{this, "cuStreamBeginCapture_v2"};
  Entry<Stream, Graph *> streamEndCapture{this, "cuStreamEndCapture"};
  Entry<GraphExec *, Graph, uint64_t> graphInstantiate{this, "cuGraphInstantiateWithFlags"};
  Entry<GraphExec, Stream> graphLaunch{this, "cuGraphLaunch"};
  Entry<GraphExec> graphExecDestroy{this, "cuGraphExecDestroy"};
  Entry<Graph> graphDestroy{this, "cuGraphDestroy"};

private:
  /// The result of a function that this driver lacks.
  static constexpr Result kMissing = -1;

  /// `absence` starts the error if the library does not open.
  Driver(const std::string &path, std::string_view absence);
  void *find(const char *name) const;
  [[noreturn]] void raise(const char *function, Result result) const;

  Entry<unsigned> init{this, "cuInit"};
  Entry<Result, const char **> getErrorName{this, "cuGetErrorName"};
  Entry<Result, const char **> getErrorString{this, "cuGetErrorString"};
};

} // namespace attile::runtime::cuda
