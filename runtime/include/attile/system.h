// What Attile finds on this machine: GPUs, the assembler and the program cache.
#pragma once

#include <attile/tensor.h>

#include <string>
#include <vector>

namespace attile {

struct GpuInfo {
  std::string name;
  /// The compute capability.
  int major = 0, minor = 0;
  int64_t multiprocessors = 0, memoryBytes = 0;
  /// Whether Attile compiles for it.
  bool supported = false;
};

struct SystemInfo {
  std::string version, buildId, llvmVersion;
  /// The CUDA version of the driver, such as "13.0". If empty, `driverProblem` says why.
  std::string driverVersion, driverProblem;
  std::vector<GpuInfo> gpus;
  /// The ptxas in use. If empty, the driver compiles PTX, and `assemblerProblem` says why.
  std::string assemblerPath, assemblerVersion, assemblerProblem;
  /// If `cacheProblem` is not empty, programs are kept in memory only.
  std::string cacheDirectory, cacheProblem;
  bool hasEmulator = false;
};

/// Never throws for something that is missing. Starts CUDA, if there is a driver.
ATTILE_API SystemInfo describeSystem();

/// The GPUs by ordinal; none if there is no driver. Starts CUDA.
ATTILE_API std::vector<GpuInfo> listGpus();

/// Also looks for ptxas in `folder`, or in the wheels under it if it is a Python `site-packages`.
ATTILE_API void searchForTools(std::string_view folder);

/// Waits for `stream` on `device`, and throws if an assertion has failed there since the last call.
/// Does nothing on the CPU.
ATTILE_API void synchronize(DLDevice device, Stream stream = nullptr);

/// One program or tuning in the disk cache.
struct CacheEntry {
  std::string path;
  /// These three are empty if the entry is damaged.
  std::string kernel, arch, schedule;
  /// Of a tuning: the card and the class of shapes. Empty for a program.
  std::string tunedFor;
  /// Why calls pass over this program: it did not compile, or it is slow. Usually empty.
  std::string setback;
  int64_t bytes = 0;
  /// Seconds since 1970.
  int64_t lastUsed = 0;
};

/// `ATTILE_CACHE_DIR`, or else `attile` in the user's cache directory; empty if there is neither.
ATTILE_API std::string cacheDirectory();
/// The most recently used come first.
ATTILE_API std::vector<CacheEntry> listCache();
/// Removes the cache's entries and nothing else, and returns how many there were.
ATTILE_API int64_t clearCache();

} // namespace attile
