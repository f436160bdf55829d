#include "runtime/evaluator/Memory.h"

#include "runtime/evaluator/FloatFormat.h"

using namespace mlir;
using llvm::APFloat;

namespace attile::evaluator {

Array locate(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides, ArrayRef<Array> subscripts,
             const Shape &shape) {
  // Small subscripts go first, so that few of the sums have the full shape.
  auto order = llvm::to_vector(llvm::seq(subscripts.size()));
  std::ranges::sort(order, {}, [&](size_t dim) { return subscripts[dim].size(); });

  Array offsets(int64_t{0});
  for (const size_t dim : order) {
    const Array &subscript = subscripts[dim];
    const auto joint = llvm::filter_to_vector<4>(shape, [&](Extent extent) {
      return findExtent(offsets.shape(), extent.axis) || findExtent(subscript.shape(), extent.axis);
    });
    const Array bases = offsets.arranged(joint), indices = subscript.arranged(joint);
    offsets = Array::of<int64_t>(joint);
    const int64_t *base = bases.data<int64_t>(), *index = indices.data<int64_t>();
    const int64_t size = sizes[dim], stride = strides[dim];
    auto *offset = offsets.data<int64_t>();
    for (int64_t i = 0, count = offsets.size(); i < count; ++i)
      offset[i] = base[i] == kOutside || index[i] < 0 || index[i] >= size
                      ? kOutside
                      : base[i] + index[i] * stride;
  }
  return offsets;
}

namespace {

/// A codec turns the `Bits` in memory into the `Held` of an `Array`, and back.
template <typename B, typename H>
struct Plain {
  using Bits = B;
  using Held = H;
  Held decode(Bits bits) const { return bits; }
  Bits encode(Held value) const { return static_cast<Bits>(value); }
};

struct Boolean {
  using Bits = uint8_t;
  using Held = int64_t;
  static Held decode(Bits bits) { return bits != 0; }
  static Bits encode(Held value) { return value != 0; }
};

template <typename B>
struct Narrow {
  using Bits = B;
  using Held = float;
  explicit Narrow(const llvm::fltSemantics &semantics) : format(FloatFormat::of(semantics)) {}
  Held decode(Bits bits) const { return format.decode(bits); }
  Bits encode(Held value) const { return format.encode(value); }
  const FloatFormat &format;
};

} // namespace

static auto withCodec(ElementType type, auto &&use) {
  switch (type) {
  case ElementType::F32: return use(Plain<float, float>());
  case ElementType::F16: return use(Narrow<uint16_t>(APFloat::IEEEhalf()));
  case ElementType::BF16: return use(Narrow<uint16_t>(APFloat::BFloat()));
  case ElementType::E4M3: return use(Narrow<uint8_t>(APFloat::Float8E4M3FN()));
  case ElementType::E5M2: return use(Narrow<uint8_t>(APFloat::Float8E5M2()));
  case ElementType::I64: return use(Plain<int64_t, int64_t>());
  case ElementType::I32: return use(Plain<int32_t, int64_t>());
  case ElementType::I8: return use(Plain<int8_t, int64_t>());
  case ElementType::U8: return use(Plain<uint8_t, int64_t>());
  case ElementType::Bool: return use(Boolean());
  }
  llvm_unreachable("not an element type");
}

template <typename Bits>
static std::byte *addressOf(void *data, int64_t offset) {
  return static_cast<std::byte *>(data) + offset * static_cast<int64_t>(sizeof(Bits));
}

template <typename Bits>
static Bits read(void *data, int64_t offset) {
  Bits bits;
  std::memcpy(&bits, addressOf<Bits>(data, offset), sizeof bits);
  return bits;
}

Array load(const TensorArgument &tensor, const Array &offsets) {
  return withCodec(tensor.type, [&, data = tensor.data]<typename Codec>(Codec codec) {
    Array result = Array::of<typename Codec::Held>(offsets.shape());
    auto *value = result.data<typename Codec::Held>();
    const int64_t *offset = offsets.data<int64_t>();
    for (int64_t i = 0, count = offsets.size(); i < count; ++i)
      value[i] =
          offset[i] == kOutside ? 0 : codec.decode(read<typename Codec::Bits>(data, offset[i]));
    return result;
  });
}

static float sum(float a, float b) { return a + b; }
static int64_t sum(int64_t a, int64_t b) {
  return tile::applyToIntegers(tile::Function::Add, a, b);
}

void store(const TensorArgument &tensor, const Array &offsets, const Array &values, bool add) {
  withCodec(tensor.type, [&, data = tensor.data]<typename Codec>(Codec codec) {
    using Bits = Codec::Bits;
    const auto *value = values.data<typename Codec::Held>();
    const int64_t *offset = offsets.data<int64_t>();
    for (int64_t i = 0, count = offsets.size(); i < count; ++i) {
      if (offset[i] == kOutside)
        continue;
      const Bits bits =
          codec.encode(add ? sum(codec.decode(read<Bits>(data, offset[i])), value[i]) : value[i]);
      std::memcpy(addressOf<Bits>(data, offset[i]), &bits, sizeof bits);
    }
  });
}

SmallVector<int64_t, 5> contiguousStrides(ArrayRef<int64_t> sizes) {
  SmallVector<int64_t, 5> strides(sizes.size(), 1);
  // The product can overflow only in an empty tensor, whose strides are never used.
  for (size_t dim = sizes.size(); dim > 1; --dim)
    llvm::MulOverflow(strides[dim - 1], std::max<int64_t>(sizes[dim - 1], 1), strides[dim - 2]);
  return strides;
}

/// The first address of a tensor that is not empty, and the one past its last.
static std::pair<intptr_t, intptr_t> spanOf(const TensorArgument &tensor) {
  const int64_t bytes = bytesOf(tensor.type);
  auto first = reinterpret_cast<intptr_t>(tensor.data), end = first + bytes;
  for (auto [size, stride] : llvm::zip_equal(tensor.shape, tensor.strides))
    (stride < 0 ? first : end) += (size - 1) * stride * bytes;
  return {first, end};
}

bool overlap(const TensorArgument &a, const TensorArgument &b) {
  if (llvm::is_contained(a.shape, 0) || llvm::is_contained(b.shape, 0))
    return false;
  return spanOf(a).first < spanOf(b).second && spanOf(b).first < spanOf(a).second;
}

} // namespace attile::evaluator
