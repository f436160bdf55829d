#include "runtime/call/Comparison.h"
#include "tests/unit/runtime/Support.h"

#include <cmath>

namespace attile::runtime {
namespace {

class ComparisonTest : public testing::Test {
protected:
  Comparison run() {
    return compare("x", View(actual).tensor,
                   {View(exact).tensor, View(rounded).tensor, determined, determined});
  }

  static constexpr size_t kSize = 10000;
  std::vector<float> exact = std::vector<float>(kSize, 2), rounded = exact, actual = exact;
  Determined determined = Determined(kSize, true);
};

TEST_F(ComparisonTest, CatchesOneWrongElement) {
  EXPECT_TRUE(run().passed);
  actual[77] = 2.0078125;
  const Comparison result = run();
  EXPECT_LT(result.relativeError, result.tolerance);
  EXPECT_EQ(result.wrong, 1);
  EXPECT_EQ(result.maxError, 0.0078125);
  EXPECT_FALSE(result.passed);

  determined[77] = false;
  EXPECT_TRUE(run().passed);
  EXPECT_EQ(run().compared, int64_t{kSize - 1});
}

TEST_F(ComparisonTest, CatchesASmallBiasUnlessTheKernelRoundsAsMuch) {
  actual.assign(kSize, 2.001);
  EXPECT_EQ(run().wrong, 0);
  EXPECT_NEAR(run().relativeError, 5e-4, 1e-6);
  EXPECT_FALSE(run().passed);
  rounded.assign(kSize, 1.999);
  EXPECT_TRUE(run().passed);
}

TEST_F(ComparisonTest, InfinitiesAndNansMustMatch) {
  exact[0] = actual[0] = NAN;
  exact[1] = actual[1] = -INFINITY;
  EXPECT_TRUE(run().passed);
  actual[0] = 2;
  actual[1] = INFINITY;
  actual[2] = NAN;
  EXPECT_EQ(run().wrong, 3);
}

TEST_F(ComparisonTest, IntegersMustBeEqual) {
  std::vector<int32_t> right(kSize, 1 << 30), wrong = right;
  ++wrong[5];
  const View reference(right);
  EXPECT_EQ(
      compare("x", View(wrong).tensor, {reference.tensor, reference.tensor, determined, determined})
          .wrong,
      1);
}

} // namespace
} // namespace attile::runtime
