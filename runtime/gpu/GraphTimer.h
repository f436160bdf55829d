// Measures device time without the host in the way: work is captured once, and replayed between
// two events.
#pragma once

#include "runtime/gpu/Gpu.h"

#include <llvm/ADT/STLFunctionalExtras.h>

#include <functional>

namespace attile::runtime {

class GraphTimer {
public:
  /// The GPU's context stays current on this thread as long as the timer lives.
  explicit GraphTimer(Gpu &gpu);

  Stream stream() const { return ownStream.get(); }
  /// Records what `work` queues on `stream()`, in place of any earlier recording.
  void capture(llvm::function_ref<void()> work);
  /// Runs the recording twice, and returns the seconds of the second run.
  double replay();

private:
  template <typename Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

  Gpu &gpu;
  Gpu::Scope scope;
  Owned<Stream> ownStream;
  Owned<cuda::Event> start, stop;
  Owned<cuda::GraphExec> recording;
};

} // namespace attile::runtime
