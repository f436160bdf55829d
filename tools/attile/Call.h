// What the commands on a kernel share: `FILE[:KERNEL] NAME=VALUE ...`, and the call that it names.
#pragma once

#include "tools/attile/Safetensors.h"
#include "tools/attile/Value.h"

#include <CLI/CLI.hpp>

namespace attile::cli {

struct CallFlags {
  std::string kernel, inputs, schedule, device, arch;
  std::vector<std::string> bindings;
  uint64_t seed = 0;
  bool deterministic = false;

  /// For a command that runs the kernel.
  void addForRunning(CLI::App &command);
  /// For a command that only compiles it.
  void addForInspecting(CLI::App &command);
};

/// A kernel with its arguments. It borrows its flags.
class Call {
public:
  /// Which tensors have elements: none, those of lists and files, or the random ones too.
  enum class Tensors : uint8_t { Described, Given, Filled };

  Call(const CallFlags &flags, Tensors tensors);
  Call(const Call &) = delete;

  const Kernel &kernel() const { return callee; }
  Inputs inputs() const { return {{}, arguments}; }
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
  Input inputFor(const Binding &binding, uint64_t seed);
  /// Copies a host view to the call's device, unless tensors are only described.
  DLTensor upload(DLTensor view);

  Tensors tensors;
  std::string_view arch;
  std::vector<Binding> bindings;
  Kernel callee;
  CallOptions callOptions;
  DLDevice memory = kCpu;
  std::string place;
  std::optional<SafetensorsFile> file;
  std::vector<Tensor> owned;
  std::vector<NamedInput> arguments;
};

} // namespace attile::cli
