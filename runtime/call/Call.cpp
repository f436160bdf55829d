#include "runtime/call/Call.h"

#include "runtime/Errors.h"
#include "runtime/gpu/Gpu.h"

#include <fmt/ranges.h>
#include <llvm/ADT/STLExtras.h>

#include <bit>

namespace attile::runtime {
namespace {

/// The largest alignment that the compiler specialises on.
constexpr uintptr_t kAlignment = 16;
/// Far above the language's limit, which the front end reports. This one catches garbage.
constexpr int kMostDimensions = 64;

int64_t wordOf(DLDataType type) { return std::bit_cast<uint32_t>(type); }

std::string listNames(std::span<const ParameterInfo> parameters) {
  std::vector<std::string_view> names;
  for (const ParameterInfo &parameter : parameters)
    names.push_back(parameter.name);
  return fmt::format("({})", fmt::join(names, ", "));
}

ElementType elementTypeOf(DLDataType type, std::string_view argument) {
  const std::optional<ElementType> element = fromDataType(type);
  if (!element)
    fail("argument '{}' has the type {}, which Attile lacks; convert it to f32, f16, bf16, e4m3, "
         "e5m2, i64, i32, i8, u8 or bool",
         argument, describe(type));
  return *element;
}

Argument toArgument(const Input &input, std::string_view name) {
  return std::visit(
      llvm::makeVisitor([&](DLDataType type) -> Argument { return elementTypeOf(type, name); },
                        [&](const DLTensor &view) -> Argument {
                          if (llvm::any_of(shapeOf(view), [](int64_t size) { return size < 0; }))
                            fail("argument '{}' has a negative size: [{}]", name,
                                 fmt::join(shapeOf(view), ","));
                          return TensorArgument{addressOf(view), elementTypeOf(view.dtype, name),
                                                Dimensions(shapeOf(view)), stridesOf(view)};
                        },
                        [](auto scalar) -> Argument { return scalar; }),
      input);
}

} // namespace

Input toInput(const Argument &argument) {
  return std::visit(llvm::makeVisitor([](ElementType type) -> Input { return toDataType(type); },
                                      [](const TensorArgument &tensor) -> Input {
                                        DLTensor view = prototypeOf(toDataType(tensor.type),
                                                                    tensor.shape, kCpu);
                                        view.data = tensor.data;
                                        view.strides = const_cast<int64_t *>(tensor.strides.data());
                                        return view;
                                      },
                                      [](auto scalar) -> Input { return scalar; }),
                    argument);
}

Call::Call(std::string_view kernel, std::span<const ParameterInfo> parameters, Inputs inputs)
    : kernel(kernel), parameters(parameters), values(parameters.size()) {
  if (inputs.positional.size() > parameters.size())
    fail("{}{} was given {} arguments, which is too many", kernel, listNames(parameters),
         inputs.positional.size());
  for (size_t index = 0; index < inputs.positional.size(); ++index)
    values[index] = &inputs.positional[index];

  for (const NamedInput &input : inputs.named) {
    const auto parameter = std::ranges::find(parameters, input.name, &ParameterInfo::name);
    if (parameter == parameters.end())
      fail("{}{} has no parameter '{}'", kernel, listNames(parameters), input.name);
    if (std::exchange(values[parameter - parameters.begin()], &input.value))
      fail("{}{} was given argument '{}' twice", kernel, listNames(parameters), input.name);
  }

  for (size_t index = 0; index < size(); ++index) {
    const ParameterInfo &parameter = parameters[index];
    if (!values[index]) {
      if (!parameter.defaultValue)
        fail("{}{} is missing argument '{}'", kernel, listNames(parameters), parameter.name);
      values[index] = &*parameter.defaultValue;
    }
    const DLTensor *view = tensor(index);
    if (view && (view->ndim < 0 || view->ndim > kMostDimensions || (view->ndim && !view->shape)))
      fail("argument '{}' is not a valid DLPack view: it needs a shape, of at most {} dimensions",
           parameter.name, kMostDimensions);
  }
}

void Call::appendSignature(llvm::SmallVectorImpl<int64_t> &words) const {
  const auto append =
      llvm::makeVisitor([](std::monostate) {}, [&](bool value) { words.push_back(value); },
                        [&](int64_t value) { words.push_back(value); },
                        [&](double value) { words.push_back(std::bit_cast<int64_t>(value)); },
                        [&](DLDataType type) { words.push_back(wordOf(type)); },
                        [&](const DLTensor &view) {
                          const auto offset = static_cast<int64_t>(
                              reinterpret_cast<uintptr_t>(addressOf(view)) % kAlignment);
                          words.push_back(wordOf(view.dtype) << 16 | view.ndim << 8 | offset << 2 |
                                          (view.data ? 2 : 0) | (view.strides ? 1 : 0));
                          words.push_back(std::bit_cast<int64_t>(view.device));
                          words.append(view.shape, view.shape + view.ndim);
                          if (view.strides)
                            words.append(view.strides, view.strides + view.ndim);
                        });
  for (const Input *value : values) {
    words.push_back(static_cast<int64_t>(value->index()));
    std::visit(append, *value);
  }
}

std::vector<Argument> Call::arguments() const {
  std::vector<Argument> arguments;
  arguments.reserve(size());
  for (auto [value, parameter] : llvm::zip_equal(values, parameters))
    arguments.push_back(toArgument(*value, parameter.name));
  return arguments;
}

std::optional<DLDevice> Call::device() const {
  std::optional<DLDevice> common;
  std::string_view first;
  for (size_t index = 0; index < size(); ++index) {
    const DLTensor *view = tensor(index);
    if (!view)
      continue;
    const DLDevice device = isOnCpu(view->device) ? kCpu : view->device;
    const std::string &name = parameters[index].name;
    if (!isOnCpu(device) && device.device_type != kDLCUDA)
      fail("argument '{}' is on {}; move it to the CPU or to an NVIDIA GPU", name,
           describe(device));
    if (!common) {
      common = device;
      first = name;
    }
    if (device.device_type != common->device_type || device.device_id != common->device_id)
      fail("argument '{}' is on {}, but '{}' is on {}; move them to one device", name,
           describe(device), first, describe(*common));
  }
  return common;
}

void Call::checkData(bool needsAlignment) const {
  for (size_t index = 0; index < size(); ++index) {
    const DLTensor *view = tensor(index);
    if (!view || llvm::is_contained(shapeOf(*view), 0))
      continue;
    if (!view->data)
      fail("argument '{}' has elements but no data", parameters[index].name);
    const int64_t bytes = elementBytes(view->dtype);
    if (needsAlignment && bytes > 1 && reinterpret_cast<uintptr_t>(addressOf(*view)) % bytes != 0)
      fail("argument '{}' is not aligned to its {}-byte elements, which a GPU needs; pass a copy",
           parameters[index].name, bytes);
  }
}

Gpu *Call::place(Device wanted) const {
  const std::optional<DLDevice> holder = device();
  const bool isOnGpu = holder && !isOnCpu(*holder);
  if (wanted == Device::Auto)
    wanted = isOnGpu ? Device::Cuda : Device::Cpu;
  if (holder && isOnGpu != (wanted == Device::Cuda))
    fail("{} was asked to run on {}, but its tensors are on {}; move them first", kernel,
         isOnGpu ? "the CPU" : "a GPU", describe(*holder));
  checkData(wanted != Device::Cpu);
  switch (wanted) {
  case Device::Cuda: return holder ? &Gpu::withOrdinal(holder->device_id) : &Gpu::current();
  case Device::Emulator: return &Gpu::emulator();
  default: return nullptr;
  }
}

} // namespace attile::runtime
