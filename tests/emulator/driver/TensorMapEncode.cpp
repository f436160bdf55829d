// cuTensorMapEncodeTiled, with the limits that cuda.h documents for it.
#include "driver/Api.h"
#include "driver/Call.h"
#include "machine/Device.h"
#include "machine/TensorMap.h"

#include <cstring>

namespace attile::emulator {
namespace {

void require(bool holds, const char *rule, int64_t value) {
  if (!holds)
    fail(Status::InvalidValue, "cuTensorMapEncodeTiled: {}, not {}", rule, value);
}

} // namespace

Status cuTensorMapEncodeTiled(void *result, int dataType, uint32_t rank, void *address,
                              const uint64_t *sizes, const uint64_t *strides, const uint32_t *box,
                              const uint32_t *steps, int interleave, int swizzle, int promotion,
                              int fill) {
  return call([&] {
    constexpr uint8_t kElementBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4}; // Up to FLOAT32_FTZ.
    constexpr int kFloat16 = 6, kFloat32 = 7, kBFloat16 = 9;
    const auto at = reinterpret_cast<int64_t>(result), base = reinterpret_cast<int64_t>(address);
    require(at && at % TensorMap::kAlignment == 0, "the map's address must be a multiple of 64",
            at);
    require(base % 16 == 0, "the tensor's address must be a multiple of 16", base);
    require(rank >= 1 && rank <= TensorMap::kMaxRank, "the rank must be from 1 to 5", rank);
    require(static_cast<unsigned>(swizzle) <= 3, "the swizzle must be from 0 to 3", swizzle);
    require(static_cast<unsigned>(promotion) <= 3, "the L2 promotion must be from 0 to 3",
            promotion);
    if (static_cast<unsigned>(dataType) >= std::size(kElementBytes) || interleave || fill)
      fail(Status::NotSupported,
           "the emulator's tensor maps have no tf32 or packed types, interleaving or NaN fill");

    TensorMap map{.rank = static_cast<uint8_t>(rank),
                  .elementBytes = kElementBytes[dataType],
                  .span = static_cast<uint8_t>(16 << swizzle),
                  .kind = dataType == kFloat32    ? Type::F32
                          : dataType == kFloat16  ? Type::F16
                          : dataType == kBFloat16 ? Type::BF16
                                                  : Type::Unsigned,
                  .address = static_cast<uint64_t>(base)};
    int64_t boxBytes = map.elementBytes;
    for (unsigned axis = 0; axis < rank; ++axis) {
      const uint64_t stride = axis ? strides[axis - 1] : 0;
      require(sizes[axis] >= 1 && sizes[axis] <= uint64_t{1} << 32, "a size must be from 1 to 2^32",
              static_cast<int64_t>(sizes[axis]));
      require(stride % 16 == 0 && stride < uint64_t{1} << 40,
              "a stride must be a multiple of 16 below 2^40", static_cast<int64_t>(stride));
      require(box[axis] >= 1 && box[axis] <= 256, "a side of the box must be from 1 to 256",
              box[axis]);
      require(steps[axis] >= 1 && steps[axis] <= 8, "an element stride must be from 1 to 8",
              steps[axis]);
      map.sizes[axis] = sizes[axis];
      map.strides[axis] = stride;
      map.steps[axis] = axis ? steps[axis] : 1;
      map.box[axis] = (box[axis] + map.steps[axis] - 1) / map.steps[axis];
      boxBytes *= map.box[axis];
    }
    const unsigned rowBytes = box[0] * map.elementBytes;
    require(rowBytes % 16 == 0, "the bytes in a row of the box must be a multiple of 16", rowBytes);
    require(!swizzle || rowBytes <= map.span,
            "the bytes in a row of the box must fit the swizzle's span", rowBytes);
    require(boxBytes <= kMaxSharedBytes, "the bytes in the box must fit shared memory", boxBytes);
    std::memset(result, 0, 128);
    std::memcpy(result, &map, sizeof(map));
  });
}

} // namespace attile::emulator
