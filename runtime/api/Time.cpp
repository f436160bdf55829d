// `Kernel::time`.
#include "runtime/api/KernelState.h"
#include "runtime/gpu/GraphTimer.h"

#include <chrono>
#include <deque>

namespace attile {

using namespace runtime;

namespace {

using Clock = std::chrono::steady_clock;

/// A graph holds calls for about this long, so that the cost of starting it does not show.
constexpr double kGraphSeconds = 2e-3;
constexpr double kMostCallsInGraph = 200;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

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

Timing Kernel::time(Inputs inputs, const CallOptions &options, double seconds) const {
  Gpu *gpu = state->bind(inputs).place(options.device);
  if (!gpu || gpu->isEmulated()) {
    (*this)(inputs, options);
    return sample(seconds, 1, [&] {
      const Clock::time_point start = Clock::now();
      (*this)(inputs, options);
      return secondsSince(start);
    });
  }

  gpu->synchronize(options.stream);
  GraphTimer timer(*gpu);
  RepeatingAllocator allocator;
  auto call = [&](int64_t times) {
    for (; times > 0; --times) {
      allocator.rewind();
      (*this)(inputs, {timer.stream(), &allocator, options.device, options.schedule});
    }
  };
  call(1);
  timer.capture([&] { call(1); });
  const auto calls =
      static_cast<int64_t>(std::clamp(kGraphSeconds / timer.replay(), 1.0, kMostCallsInGraph));
  timer.capture([&] { call(calls); });
  return sample(seconds, calls, [&] { return timer.replay(); });
}

} // namespace attile
