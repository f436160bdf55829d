#include "runtime/api/Time.h"

#include "runtime/api/KernelState.h"
#include "runtime/gpu/GraphTimer.h"

#include <deque>

namespace attile {

using namespace runtime;

namespace {

/// A graph holds calls for about this long, so that the cost of starting it does not show.
constexpr double kGraphSeconds = 2e-3;
constexpr double kMostCallsInGraph = 200;

/// Lends every call the tensors of the first, so that a graph holds no allocations.
class RepeatingAllocator : public TensorAllocator {
public:
  Tensor allocate(const DLTensor &prototype, Stream stream) override {
    if (next == loans.size()) {
      owned.push_back(Tensor::empty(prototype.dtype, shapeOf(prototype), prototype.device, stream));
      loans.push_back({.dl_tensor = owned.back().view()});
    }
    return Tensor(&loans[next++]);
  }

  void rewind() { next = 0; }

private:
  std::vector<Tensor> owned;
  std::deque<DLManagedTensorVersioned> loans;
  size_t next = 0;
};

/// Repeats `measure`, which gives the seconds that `calls` calls took.
Timing sample(double seconds, int64_t calls, llvm::function_ref<double()> measure) {
  std::vector<double> times;
  for (const Clock::time_point start = Clock::now();
       times.empty() || secondsSince(start) < seconds;)
    times.push_back(measure() / static_cast<double>(calls));
  llvm::sort(times);
  return {times[times.size() / 2], times.front(), times.back(), calls * std::ssize(times)};
}

} // namespace

Timing runtime::timeCalls(Gpu *gpu, const CallOptions &options, double seconds,
                          llvm::function_ref<void(const CallOptions &)> call) {
  if (!gpu || gpu->isEmulated()) {
    call(options);
    return sample(seconds, 1, [&] {
      const Clock::time_point start = Clock::now();
      call(options);
      return secondsSince(start);
    });
  }

  gpu->synchronize(options.stream);
  GraphTimer timer(*gpu);
  RepeatingAllocator allocator;
  auto repeat = [&](int64_t times) {
    for (; times > 0; --times) {
      allocator.rewind();
      call({timer.stream(), &allocator, options.device, options.schedule, options.deterministic});
    }
  };
  repeat(1);
  timer.capture([&] { repeat(1); });
  const auto calls =
      static_cast<int64_t>(std::clamp(kGraphSeconds / timer.replay(), 1.0, kMostCallsInGraph));
  timer.capture([&] { repeat(calls); });
  return sample(seconds, calls, [&] { return timer.replay(); });
}

Timing Kernel::time(Inputs inputs, const CallOptions &options, double seconds) const {
  return timeCalls(state->bind(inputs).place(options.device), options, seconds,
                   [&](const CallOptions &own) { (*this)(inputs, own); });
}

} // namespace attile
