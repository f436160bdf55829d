#include "runtime/Views.h"

#include "runtime/Errors.h"

#include <fmt/ranges.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

namespace attile {
namespace {

struct NamedType {
  std::string_view name;
  DLDataType type;
};

/// In the order of `ElementType`.
constexpr NamedType kTypes[] = {
    {"f32", {kDLFloat, 32, 1}},       {"f16", {kDLFloat, 16, 1}},
    {"bf16", {kDLBfloat, 16, 1}},     {"e4m3", {kDLFloat8_e4m3fn, 8, 1}},
    {"e5m2", {kDLFloat8_e5m2, 8, 1}}, {"i64", {kDLInt, 64, 1}},
    {"i32", {kDLInt, 32, 1}},         {"i8", {kDLInt, 8, 1}},
    {"u8", {kDLUInt, 8, 1}},          {"bool", {kDLBool, 8, 1}},
};

} // namespace

std::optional<DLDataType> typeNamed(std::string_view name) {
  for (const NamedType &known : kTypes)
    if (known.name == name)
      return known.type;
  return std::nullopt;
}

std::string_view nameOf(DLDataType type) {
  const std::optional<ElementType> element = runtime::fromDataType(type);
  return element ? kTypes[static_cast<size_t>(*element)].name : "";
}

} // namespace attile

namespace attile::runtime {

DLDataType toDataType(ElementType type) { return kTypes[static_cast<size_t>(type)].type; }

std::optional<ElementType> fromDataType(DLDataType type) {
  for (auto [index, known] : llvm::enumerate(kTypes))
    if (known.type.code == type.code && known.type.bits == type.bits && type.lanes == 1)
      return static_cast<ElementType>(index);
  return std::nullopt;
}

std::string describe(DLDataType type) {
  if (!nameOf(type).empty())
    return std::string(nameOf(type));
  if (type.code <= kDLFloat && type.lanes == 1)
    return fmt::format("{}{}", "iuf"[type.code], type.bits);
  return fmt::format("DLDataType({}, {}, {})", type.code, type.bits, type.lanes);
}

std::string describe(DLDevice device) {
  if (isOnCpu(device))
    return "the CPU";
  if (device.device_type == kDLCUDA)
    return fmt::format("GPU {}", device.device_id);
  return fmt::format("a device of DLPack type {}", static_cast<int>(device.device_type));
}

DLTensor prototypeOf(DLDataType type, llvm::ArrayRef<int64_t> shape, DLDevice device) {
  return {.device = device,
          .ndim = static_cast<int32_t>(shape.size()),
          .dtype = type,
          .shape = const_cast<int64_t *>(shape.data())};
}

Dimensions contiguousStrides(llvm::ArrayRef<int64_t> shape) {
  Dimensions strides(shape.size());
  uint64_t stride = 1;
  for (size_t dim = shape.size(); dim--; stride *= std::max<int64_t>(shape[dim], 1))
    strides[dim] = static_cast<int64_t>(stride);
  return strides;
}

Dimensions stridesOf(const DLTensor &view) {
  return view.strides ? Dimensions(view.strides, view.strides + view.ndim)
                      : contiguousStrides(shapeOf(view));
}

int64_t contiguousBytes(DLDataType type, llvm::ArrayRef<int64_t> shape) {
  int64_t bytes = llvm::is_contained(shape, 0) ? 0 : elementBytes(type);
  for (const int64_t size : shape)
    if (size < 0 || llvm::MulOverflow(bytes, size, bytes))
      fail("cannot allocate {}[{}]: {}", describe(type), fmt::join(shape, ","),
           size < 0 ? "a size is negative" : "it is too large");
  return bytes;
}

Extent extentOf(const DLTensor &view) {
  if (llvm::is_contained(shapeOf(view), 0))
    return {};
  const int64_t bytes = elementBytes(view.dtype);
  Extent extent = {addressOf(view), addressOf(view) + bytes};
  for (auto [size, stride] : llvm::zip_equal(shapeOf(view), stridesOf(view)))
    (stride < 0 ? extent.begin : extent.end) += (size - 1) * stride * bytes;
  return extent;
}

void gather(const DLTensor &source, char *target) {
  if (llvm::is_contained(shapeOf(source), 0))
    return;
  const Dimensions strides = stridesOf(source);
  const int64_t bytes = elementBytes(source.dtype);

  // The trailing dimensions that are contiguous move as one run.
  int outer = source.ndim;
  int64_t run = 1;
  while (outer > 0 && (strides[outer - 1] == run || source.shape[outer - 1] == 1))
    run *= source.shape[--outer];

  auto copy = [&](auto &self, int dim, const char *from) -> void {
    if (dim == outer) {
      target = std::copy_n(from, run * bytes, target);
      return;
    }
    for (int64_t index = 0; index < source.shape[dim]; ++index)
      self(self, dim + 1, from + index * strides[dim] * bytes);
  };
  copy(copy, 0, addressOf(source));
}

} // namespace attile::runtime
