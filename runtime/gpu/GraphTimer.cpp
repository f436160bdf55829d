#include "runtime/gpu/GraphTimer.h"

namespace attile::runtime {
namespace {

/// The handle that `create` makes of `arguments`, to be ended by `destroy`.
template <typename Handle>
auto own(const auto &create, const auto &destroy, auto... arguments) {
  Handle handle = nullptr;
  create(&handle, arguments...);
  auto deleter = [&destroy](Handle handle) { destroy.attempt(handle); };
  return std::unique_ptr<std::remove_pointer_t<Handle>, decltype(deleter)>(handle, deleter);
}

} // namespace

GraphTimer::GraphTimer(Gpu &gpu)
    : gpu(gpu), scope(gpu), ownStream(own<Stream>(gpu.driver.streamCreate, gpu.driver.streamDestroy,
                                                  cuda::kNonBlockingStream)),
      start(own<cuda::Event>(gpu.driver.eventCreate, gpu.driver.eventDestroy, 0U)),
      stop(own<cuda::Event>(gpu.driver.eventCreate, gpu.driver.eventDestroy, 0U)) {}

void GraphTimer::capture(llvm::function_ref<void()> work) {
  const cuda::Driver &driver = gpu.driver;
  driver.streamBeginCapture(stream(), cuda::CaptureMode::ThreadLocal);
  // The capture has to end even if the work fails.
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  const auto graph = own<cuda::Graph>(
      [&](cuda::Graph *graph) { driver.streamEndCapture(stream(), graph); }, driver.graphDestroy);
  if (failure)
    std::rethrow_exception(failure);
  recording =
      own<cuda::GraphExec>(driver.graphInstantiate, driver.graphExecDestroy, graph.get(), 0U);
}

double GraphTimer::replay() {
  const cuda::Driver &driver = gpu.driver;
  // The first run keeps the GPU busy while the host queues the one that counts.
  driver.graphLaunch(recording.get(), stream());
  driver.eventRecord(start.get(), stream());
  driver.graphLaunch(recording.get(), stream());
  driver.eventRecord(stop.get(), stream());
  gpu.synchronize(stream());
  float milliseconds = 0;
  driver.eventElapsedTime(&milliseconds, start.get(), stop.get());
  return milliseconds * 1e-3;
}

} // namespace attile::runtime
