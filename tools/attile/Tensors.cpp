#include "tools/attile/Tensors.h"

#include <fmt/format.h>
#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <cmath>
#include <numbers>
#include <random>

namespace attile::cli {
namespace {

/// Null unless `type` is a float.
const llvm::fltSemantics *semanticsOf(DLDataType type) {
  switch (type.code) {
  case kDLFloat: return type.bits == 32 ? &llvm::APFloat::IEEEsingle() : &llvm::APFloat::IEEEhalf();
  case kDLBfloat: return &llvm::APFloat::BFloat();
  case kDLFloat8_e4m3fn: return &llvm::APFloat::Float8E4M3FN();
  case kDLFloat8_e5m2: return &llvm::APFloat::Float8E5M2();
  default: return nullptr;
  }
}

uint64_t encode(double value, DLDataType type) {
  if (const llvm::fltSemantics *semantics = semanticsOf(type)) {
    llvm::APFloat number(value);
    bool inexact = false;
    number.convert(*semantics, llvm::APFloat::rmNearestTiesToEven, &inexact);
    return number.bitcastToAPInt().getZExtValue();
  }
  if (type.code == kDLBool)
    return value > 0;
  return std::llround(type.code == kDLUInt ? std::abs(value) : value);
}

std::string formatElement(uint64_t bits, DLDataType type) {
  if (const llvm::fltSemantics *semantics = semanticsOf(type)) {
    const llvm::APFloat number(*semantics, llvm::APInt(type.bits, bits));
    return fmt::format("{:.{}g}", number.convertToDouble(), type.bits == 32 ? 7 : 4);
  }
  if (type.code == kDLBool)
    return bits ? "True" : "False";
  return fmt::to_string(type.code == kDLUInt ? static_cast<int64_t>(bits)
                                             : llvm::SignExtend64(bits, type.bits));
}

/// Draws elements from a pool of normal values, so that each costs 16 random bits and a look-up.
template <typename Bits>
void fillWithNormals(std::span<Bits> elements, DLDataType type, uint64_t seed) {
  // The engine is the same in every standard library; the distributions are not.
  std::mt19937_64 engine(seed);
  auto uniform = [&] { return std::ldexp(static_cast<double>((engine() >> 11) + 1), -53); };
  std::vector<Bits> pool;
  while (pool.size() <= UINT16_MAX) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    const double value = radius * std::cos(2 * std::numbers::pi * uniform());
    pool.push_back(encode(value, type));
    pool.push_back(encode(-value, type));
  }
  uint64_t bits = 0;
  for (size_t index = 0; index < elements.size(); ++index) {
    bits = index % 4 ? bits >> 16 : engine();
    elements[index] = pool[bits & UINT16_MAX];
  }
}

} // namespace

TensorType TensorType::of(const DLTensor &view) {
  return {view.dtype, {view.shape, view.shape + view.ndim}};
}

std::optional<int64_t> TensorType::bytes() const {
  int64_t product = element.bits / 8;
  for (int64_t size : shape)
    if (llvm::MulOverflow(product, std::max<int64_t>(size, 1), product))
      return std::nullopt;
  return llvm::is_contained(shape, 0) ? 0 : product;
}

DLTensor TensorType::view(const void *data, DLDevice device) const {
  return {.data = const_cast<void *>(data),
          .device = device,
          .ndim = static_cast<int32_t>(shape.size()),
          .dtype = element,
          .shape = const_cast<int64_t *>(shape.data())};
}

std::string TensorType::str() const {
  return fmt::format("{}[{}]", nameOf(element), fmt::join(shape, ","));
}

std::string_view contentsOf(const DLTensor &view) {
  return {static_cast<const char *>(view.data) + view.byte_offset,
          static_cast<size_t>(*TensorType::of(view).bytes())};
}

Tensor normalTensor(const TensorType &type, uint64_t seed) {
  Tensor tensor = Tensor::empty(type.element, type.shape);
  auto fill = [&]<typename Bits>(Bits) {
    const std::span elements(static_cast<Bits *>(tensor.view().data), *type.bytes() / sizeof(Bits));
    fillWithNormals(elements, type.element, seed);
  };
  switch (type.element.bits) {
  case 8: fill(uint8_t{}); break;
  case 16: fill(uint16_t{}); break;
  case 32: fill(uint32_t{}); break;
  default: fill(uint64_t{});
  }
  return tensor;
}

std::string preview(const DLTensor &view) {
  constexpr size_t kShown = 8;
  const size_t width = view.dtype.bits / 8;
  std::string_view rest = contentsOf(view);
  std::vector<std::string> shown;
  for (; !rest.empty() && shown.size() < kShown; rest.remove_prefix(width)) {
    uint64_t bits = 0;
    std::memcpy(&bits, rest.data(), width);
    shown.push_back(formatElement(bits, view.dtype));
  }
  return fmt::format("[{}{}]", fmt::join(shown, ", "), rest.empty() ? "" : ", ...");
}

} // namespace attile::cli
