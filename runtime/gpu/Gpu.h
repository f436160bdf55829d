// One GPU, with what the process keeps on it: the primary context, loaded code and fault words.
#pragma once

#include "compiler/Target.h"
#include "compiler/backend/Program.h"
#include "runtime/gpu/FaultBoard.h"

#include <attile/system.h>

#include <map>

namespace attile::runtime {

/// Makes no context.
GpuInfo describeGpu(const cuda::Driver &driver, int ordinal);

/// Never destroyed: launches and graphs may outlive anything that could own it.
class Gpu {
public:
  static Gpu &withOrdinal(int ordinal);
  /// That of the thread's current context, or else the first.
  static Gpu &current();
  static Gpu &emulator();

  /// Makes the GPU's context current, and restores the thread's own afterwards.
  class Scope {
  public:
    explicit Scope(const Gpu &gpu);
    Scope(const Scope &) = delete;
    ~Scope();

  private:
    const cuda::Driver *pushedOn = nullptr;
  };

  /// Also allows loading and allocating while a stream is being captured into a graph.
  class SetupScope {
  public:
    explicit SetupScope(const Gpu &gpu);
    ~SetupScope();

  private:
    Scope scope;
    const cuda::Driver &driver;
    cuda::CaptureMode mode = cuda::CaptureMode::Relaxed;
  };

  /// Where its tensors are. The emulator's are on the CPU.
  DLDevice device() const { return place; }
  bool isEmulated() const { return place.device_type == kDLCPU; }

  const std::string &name() const { return info.name; }
  /// Throws if Attile does not compile for this GPU.
  const Target &target() const;

  /// A device function, allowed `sharedBytes` of dynamic shared memory. Loads `program` the first
  /// time, and knows it by its address from then on. Needs a `SetupScope`.
  cuda::Function function(const Program &program, const std::string &name, uint32_t sharedBytes);

  /// Memory in the order of `stream`; null if there is no room.
  void *allocate(size_t bytes, Stream stream) const;
  void release(void *data, Stream stream) const noexcept;

  /// Waits for `stream`, then reports failed assertions.
  void synchronize(Stream stream);

  const cuda::Driver &driver;
  FaultBoard faults;

private:
  Gpu(const cuda::Driver &driver, DLDevice place);
  cuda::Module load(const Program &program) const;

  DLDevice place;
  GpuInfo info;
  Target described;
  cuda::Context context = nullptr;

  std::mutex mutex;
  std::map<const Program *, cuda::Module> modules;
  std::map<cuda::Function, uint32_t> sharedLimits;
};

} // namespace attile::runtime
