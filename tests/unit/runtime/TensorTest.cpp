#include "tests/unit/runtime/Support.h"

#include <numeric>
#include <random>

namespace attile::runtime {
namespace {

TEST(Tensor, NamesRoundTrip) {
  for (const char *name : {"f32", "f16", "bf16", "e4m3", "e5m2", "i64", "i32", "i8", "u8", "bool"})
    EXPECT_EQ(nameOf(typeNamed(name).value()), name);
  EXPECT_FALSE(typeNamed("f64"));
  EXPECT_EQ(nameOf({kDLFloat, 32, 4}), "");
  EXPECT_EQ(describe(DLDataType{kDLFloat, 64, 1}), "f64");
}

TEST(Tensor, EmptyIsContiguousAndRefusesBadSizes) {
  const Tensor tensor = Tensor::empty(kF32, Dimensions{2, 3, 5});
  EXPECT_THAT(stridesOf(tensor.view()), testing::ElementsAre(15, 5, 1));
  EXPECT_EQ(extentOf(tensor.view()).size(), 120U);
  EXPECT_EQ(extentOf(Tensor::empty(kF32, Dimensions{INT64_MAX, 0}).view()).size(), 0U);
  EXPECT_THAT([] { Tensor::empty(kF32, Dimensions{2, -1}); }, failsWith("a size is negative"));
  EXPECT_THAT([] { Tensor::empty(kF32, Dimensions{1L << 40, 1L << 40}); }, failsWith("too large"));
}

TEST(Tensor, CopiesAnyStrides) {
  std::mt19937 random(1);
  auto pick = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  // Each element holds its own position.
  std::vector<int32_t> memory(201);
  std::iota(memory.begin(), memory.end(), 0);
  for (int trial = 0; trial < 500; ++trial) {
    const Dimensions shape = {pick(1, 4), pick(1, 4), pick(1, 4)};
    Dimensions strides = contiguousStrides(shape);
    for (int64_t &stride : strides)
      stride = pick(0, 1) ? stride : pick(-8, 8);
    std::vector<int32_t> expected;
    for (int64_t i = 0; i < shape[0]; ++i)
      for (int64_t j = 0; j < shape[1]; ++j)
        for (int64_t k = 0; k < shape[2]; ++k)
          expected.push_back(100 + i * strides[0] + j * strides[1] + k * strides[2]);

    const View view(memory, shape, strides, 100);
    const Tensor copy = Tensor::copyOf(view.tensor);
    ASSERT_THAT(expected, testing::ElementsAreArray(static_cast<int32_t *>(copy.view().data),
                                                    expected.size()));
    const auto [lowest, highest] = std::ranges::minmax(expected);
    ASSERT_EQ(extentOf(view.tensor).begin, reinterpret_cast<char *>(&memory[lowest]));
    ASSERT_EQ(extentOf(view.tensor).size(), sizeof(int32_t) * (highest - lowest + 1));
  }
}

} // namespace
} // namespace attile::runtime
