// What the commands on a kernel share: `FILE[:KERNEL] NAME=VALUE ...`, and the call that it names.
#pragma once

#include "tools/attile/Safetensors.h"
#include "tools/attile/Value.h"

#include <CLI/CLI.hpp>

namespace attile::cli {

struct CallFlags {
  std::string kernel, inputs, schedule, device, arch;
  std::vector<std::string> bindings, wanted;
  uint64_t seed = 0;
  bool deterministic = false, grad = false;

  /// For a command that runs the kernel.
  void addForRunning(CLI::App &command);
  /// For a command that only compiles it.
  void addForInspecting(CLI::App &command);
};

/// A kernel with its arguments; with `--grad`, its backward pass. It borrows its flags.
class Call {
public:
  /// Which tensors have elements: none, those of lists and files, or the random ones too.
  enum class Tensors : uint8_t { Described, Given, Filled };

  Call(const CallFlags &flags, Tensors tensors);
  Call(const Call &) = delete;

  const Kernel &kernel() const { return callee; }
  Inputs inputs() const { return {{}, arguments}; }
  /// With `--grad`: the kernel itself, its arguments, and the results of its forward pass.
  const Kernel &original() const { return source; }
  Inputs originalInputs() const { return {{}, std::span(arguments).first(originalCount)}; }
  std::span<const Output> forwardOutputs() const { return forward; }
  /// The parameters whose gradients it returns.
  std::span<const std::string> wanted() const { return differentiated; }

  const CallOptions &options() const { return callOptions; }
  InspectOptions inspectOptions() const {
    return {.arch = arch,
            .schedule = callOptions.schedule,
            .readsTensors = true,
            .device = callOptions.device,
            .deterministic = callOptions.deterministic};
  }
  /// Where the tensors are.
  DLDevice device() const { return memory; }
  /// Such as "the CPU evaluator".
  const std::string &deviceName() const { return place; }

private:
  void chooseDevice(const std::string &name);
  /// Runs the forward pass, if tensors are filled, and turns this into the call of the backward
  /// pass.
  void differentiate(const CallFlags &flags);
  Input inputFor(const Binding &binding, uint64_t seed);
  DLTensor tensorFor(const std::string &name, const TensorType &type, uint64_t seed);
  /// Copies a host view to the call's device, unless tensors are only described.
  DLTensor upload(DLTensor view);

  Tensors tensors;
  std::string_view arch;
  std::vector<Binding> bindings;
  Kernel source, callee;
  CallOptions callOptions;
  DLDevice memory = kCpu;
  std::string place;
  std::optional<SafetensorsFile> file;
  std::vector<Tensor> owned;
  std::vector<NamedInput> arguments;
  size_t originalCount = 0;
  std::vector<std::string> differentiated;
  std::vector<Output> forward;
  std::vector<TensorType> forwardTypes;
};

} // namespace attile::cli
