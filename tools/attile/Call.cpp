#include "tools/attile/Call.h"

#include <attile/system.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/xxhash.h>

namespace attile::cli {
namespace {

constexpr std::string_view kIncoming = "grad_result";

bool isFloat(DLDataType type) {
  return type.code != kDLInt && type.code != kDLUInt && type.code != kDLBool;
}

void addSharedFlags(CLI::App &command, CallFlags &flags) {
  command.add_option("kernel", flags.kernel, "A path or a library name, such as attention:causal")
      ->type_name("FILE[:KERNEL]")
      ->required();
  command
      .add_option("arguments", flags.bindings,
                  "A number, True, False, None, bf16, [0,3,10] or bf16[2,4096]")
      ->type_name("NAME=VALUE");
  command.add_option("--inputs", flags.inputs, "Take tensors by name from this safetensors file")
      ->type_name("FILE");
  command.add_option("--schedule", flags.schedule, "Override the schedule, as in j=64,stages=3");
  command.add_flag("--deterministic", flags.deterministic, "Give the same bits on every run");
  CLI::Option *grad =
      command.add_flag("--grad", flags.grad, "The backward pass, for every tensor of floats");
  command.add_option("--wanted", flags.wanted, "Only the gradients of these parameters, as in q,k")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->needs(grad);
}

bool binds(std::span<const Binding> bindings, std::string_view name) {
  return std::ranges::find(bindings, name, &Binding::name) != bindings.end();
}

std::vector<Binding> parseBindings(const std::vector<std::string> &texts) {
  std::vector<Binding> bindings;
  for (const std::string &text : texts) {
    Binding binding = parseBinding(text);
    if (binds(bindings, binding.name))
      throw CLI::ValidationError(text, "'" + binding.name + "' is given twice");
    bindings.push_back(std::move(binding));
  }
  return bindings;
}

Kernel loadKernel(const std::string &reference) {
  if (llvm::sys::fs::exists(reference))
    return Module::load(reference).kernel();
  const auto [file, name] = llvm::StringRef(reference).rsplit(':');
  return Module::load(file.str()).kernel(name);
}

} // namespace

void CallFlags::addForRunning(CLI::App &command) {
  addSharedFlags(command, *this);
  command.add_option("--device", device, "Default: cuda if there is a supported GPU, else cpu")
      ->check(CLI::IsMember({"cpu", "cuda", "emulator"}));
  command.add_option("--seed", seed, "The seed of random tensors");
}

void CallFlags::addForInspecting(CLI::App &command) {
  addSharedFlags(command, *this);
  command.add_option("--arch", arch, "Default: that of the GPU, or sm_90a if there is none");
  command.add_option("--device", device, "Compile as for a call there")
      ->check(CLI::IsMember({"cuda", "emulator"}))
      ->excludes("--arch");
}

Call::Call(const CallFlags &flags, Tensors tensors)
    : tensors(tensors), arch(flags.arch), bindings(parseBindings(flags.bindings)),
      source(loadKernel(flags.kernel)), callee(source) {
  callOptions.schedule = flags.schedule;
  callOptions.deterministic = flags.deterministic;
  chooseDevice(flags.device);
  if (!flags.inputs.empty()) {
    file.emplace(flags.inputs);
    for (const ParameterInfo &parameter : callee.parameters())
      if (!binds(bindings, parameter.name))
        if (auto view = file->find(parameter.name))
          arguments.push_back({parameter.name, upload(*view)});
  }
  for (const Binding &binding : bindings)
    if (!flags.grad || !binding.name.starts_with(kIncoming))
      arguments.push_back({binding.name, inputFor(binding, flags.seed)});
  originalCount = arguments.size();
  if (flags.grad)
    differentiate(flags);
}

void Call::differentiate(const CallFlags &flags) {
  for (const ParameterInfo &parameter : source.parameters()) {
    const auto given = std::ranges::find(arguments, parameter.name, &NamedInput::name);
    const auto *view = given == arguments.end() ? nullptr : std::get_if<DLTensor>(&given->value);
    if (flags.wanted.empty() ? view && isFloat(view->dtype)
                             : llvm::is_contained(flags.wanted, parameter.name))
      differentiated.push_back(parameter.name);
  }
  if (differentiated.empty() && flags.wanted.empty())
    throw Error("--grad needs an argument that is a tensor of floats");

  const Kernel saving = source.forward(flags.wanted.empty() ? differentiated : flags.wanted);
  size_t results = 0;
  for (CallInfo info = saving.describe(inputs()); OutputInfo &output : info.outputs) {
    forwardTypes.push_back({output.type, std::move(output.shape)});
    results += !output.isSaved;
  }
  if (tensors == Tensors::Filled)
    forward = saving(inputs(),
                     {.device = callOptions.device, .deterministic = callOptions.deterministic});
  callee = saving.backward(results, forwardTypes.size() - results);

  const auto added = callee.parameters().last(forwardTypes.size());
  for (size_t index = results; index < forwardTypes.size(); ++index)
    arguments.push_back(
        {added[index - results].name,
         forward.empty() ? forwardTypes[index].view(nullptr, memory) : forward[index].view});
  const size_t beforeIncoming = arguments.size();
  for (const ParameterInfo &parameter : added.last(results))
    if (auto view =
            file && !binds(bindings, parameter.name) ? file->find(parameter.name) : std::nullopt)
      arguments.push_back({parameter.name, upload(*view)});
  for (const Binding &binding : bindings)
    if (binding.name.starts_with(kIncoming))
      arguments.push_back({binding.name, inputFor(binding, flags.seed)});
  if (arguments.size() == beforeIncoming && results > 0 && isFloat(forwardTypes.front().element)) {
    const std::string &name = added[added.size() - results].name;
    arguments.push_back({name, tensorFor(name, forwardTypes.front(), flags.seed)});
  }
}

void Call::chooseDevice(const std::string &name) {
  if (name == "emulator") {
    callOptions.device = Device::Emulator;
    place = "the PTX interpreter";
    return;
  }
  const std::vector<GpuInfo> gpus = name == "cpu" ? std::vector<GpuInfo>() : listGpus();
  auto gpu = std::ranges::find_if(gpus, &GpuInfo::supported);
  if (gpu != gpus.end()) {
    callOptions.device = Device::Cuda;
    memory = {kDLCUDA, static_cast<int32_t>(gpu - gpus.begin())};
    place = gpu->name;
  } else if (name == "cuda") {
    throw Error("there is no supported GPU; 'attile doctor' says why, and --device cpu needs none");
  } else {
    callOptions.device = Device::Cpu;
    place = "the CPU evaluator";
  }
}

Input Call::inputFor(const Binding &binding, uint64_t seed) {
  if (const auto *list = std::get_if<std::vector<int32_t>>(&binding.value)) {
    const TensorType type{*typeNamed("i32"), {std::ssize(*list)}};
    return upload(owned.emplace_back(Tensor::copyOf(type.view(list->data()))).view());
  }
  const auto *type = std::get_if<TensorType>(&binding.value);
  return type ? tensorFor(binding.name, *type, seed) : std::get<Input>(binding.value);
}

DLTensor Call::tensorFor(const std::string &name, const TensorType &type, uint64_t seed) {
  if (tensors != Tensors::Filled)
    return type.view(nullptr, memory);
  Tensor random = normalTensor(type, seed ^ llvm::xxh3_64bits(name));
  if (memory.device_type != kDLCPU)
    return upload(random.view());
  return owned.emplace_back(std::move(random)).view();
}

DLTensor Call::upload(DLTensor view) {
  if (tensors != Tensors::Described)
    return owned.emplace_back(Tensor::copyOf(view, memory)).view();
  view.data = nullptr;
  view.device = memory;
  return view;
}

} // namespace attile::cli
