// `Kernel::check`: one call, compared with the evaluator on copies of its inputs.
#include "runtime/Errors.h"
#include "runtime/api/KernelState.h"
#include "runtime/call/Comparison.h"

#include <future>

namespace attile {

using namespace runtime;

namespace {

/// Unlike the CPU device's, so that a check there is not the same computation twice.
constexpr int64_t kReferenceTileSize = 32;

/// A run of the evaluator on its own copies of a call's tensors, which the kernel may store to.
class ReferenceRun {
public:
  ReferenceRun(const Call &call, Stream stream) {
    for (size_t index = 0; index < call.size(); ++index) {
      inputs.push_back(call[index]);
      if (const DLTensor *view = call.tensor(index))
        inputs.back() = copies.emplace_back(Tensor::copyOf(*view, kCpu, stream)).view();
    }
  }

  void evaluate(Kernel::State &kernel, bool exactIntermediates) {
    const Call call = kernel.bind({inputs});
    run = runOnCpu(*kernel.variantFor(call.arguments(), /*deterministic=*/false)->specialization,
                   call, {}, {kReferenceTileSize, exactIntermediates, Sampling()});
  }

  const DLTensor &argument(size_t index) const { return std::get<DLTensor>(inputs[index]); }

  CpuRun run;

private:
  std::vector<Tensor> copies;
  std::vector<Input> inputs;
};

} // namespace

CheckReport Kernel::check(Inputs inputs, const CallOptions &options) const {
  const Call call = state->bind(inputs);
  // Bad arguments must be refused before they are copied.
  state->variantFor(call.arguments(), options.deterministic);
  Gpu *gpu = call.place(options.device);
  ReferenceRun exact(call, options.stream), rounded(call, options.stream);

  CheckReport report = {.outputs = (*this)(inputs, options)};
  if (gpu)
    gpu->synchronize(options.stream);
  auto other = std::async(std::launch::async, [&] { rounded.evaluate(*state, false); });
  exact.evaluate(*state, true);
  other.get();

  auto add = [&](std::string name, const DLTensor &actual, const Reference &reference) {
    const Comparison &comparison = report.comparisons.emplace_back(
        compare(std::move(name), Tensor::copyOf(actual, kCpu, options.stream).view(), reference));
    report.sampled |= comparison.compared < comparison.elements;
    report.passed &= comparison.passed;
  };
  const Evaluation &first = exact.run.evaluation, &second = rounded.run.evaluation;
  auto nameOfResult = [&](size_t index) {
    return state->derivation.pass == Derivation::Pass::Backward
               ? "grad_" + state->parameters[state->derivation.wanted[index]].name
               : fmt::format("result{}", index);
  };
  // What is saved depends on the schedule.
  for (size_t index = 0; index < report.outputs.size() && !report.outputs[index].isSaved; ++index)
    add(nameOfResult(index), report.outputs[index].view,
        {exact.run.outputs[index].view, rounded.run.outputs[index].view,
         first.determinedResults[index], second.determinedResults[index]});
  for (size_t index = 0; index < call.size(); ++index)
    if (!first.determinedArguments[index].empty())
      add(state->parameters[index].name, *call.tensor(index),
          {exact.argument(index), rounded.argument(index), first.determinedArguments[index],
           second.determinedArguments[index]});
  return report;
}

} // namespace attile
