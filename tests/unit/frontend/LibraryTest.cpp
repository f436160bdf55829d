// The kernels of the library, and `uniform`, against references in double precision.
#include "tests/unit/Support.h"

namespace attile::test {
namespace {

using enum ElementType;

Outcome runLibrary(llvm::StringRef file, llvm::StringRef kernel, llvm::ArrayRef<Input> inputs) {
  const SourceModule source = cantFail(SourceModule::fromLibrary(file));
  return runModule(
      [&](mlir::MLIRContext &context, llvm::ArrayRef<Argument> arguments) {
        return source.emit(context, *cantFail(source.findKernel(kernel)), arguments);
      },
      inputs, {.evaluator = {.tileSize = 4}});
}

/// Four query heads on two key heads, and more queries than keys.
class Attention : public testing::Test {
protected:
  static constexpr int64_t kQueries = 9, kKeys = 7, kWidth = 5;

  /// `score` takes the unscaled product, the head, the query and the key.
  void
  expectAttention(const Outcome &outcome,
                  const std::function<double(double, int64_t, int64_t, int64_t)> &score) const {
    auto weigh = [&](int64_t b, int64_t h, int64_t i, const std::function<double(int64_t)> &value) {
      double total = 0;
      for (const int64_t j : llvm::seq(kKeys)) {
        double product = 0;
        for (const int64_t d : llvm::seq(kWidth))
          product += q(b, i, h, d) * k(b, j, h / 2, d);
        total += std::exp(score(product, h, i, j)) * value(j);
      }
      return total;
    };
    auto one = [](int64_t) { return 1.; };
    EXPECT_THAT(outcome[0].shape(), testing::ElementsAre(2, kQueries, 4, 3));
    EXPECT_TRUE(isClose(
        outcome[0],
        [&](Index at) {
          const double total = weigh(at[0], at[2], at[1], one);
          return total ? weigh(at[0], at[2], at[1],
                               [&](int64_t j) { return v(at[0], j, at[2] / 2, at[3]); }) /
                             total
                       : 0;
        },
        1e-5));
    EXPECT_TRUE(isClose(
        outcome[1], [&](Index at) { return std::log(weigh(at[0], at[1], at[2], one)); }, 1e-5));
  }

  const Tensor q = Tensor::random({2, kQueries, 4, kWidth}, F32, 1),
               k = Tensor::random({2, kKeys, 2, kWidth}, F32, 2),
               v = Tensor::random({2, kKeys, 2, 3}, F32, 3);
};

TEST_F(Attention, Full) {
  expectAttention(runLibrary("attention", "full", {q, k, v}),
                  [](double s, auto...) { return s / std::sqrt(kWidth); });
}

TEST_F(Attention, CausalAlignsTheLastQueryWithTheLastKey) {
  expectAttention(runLibrary("attention", "causal", {q, k, v}),
                  [](double s, int64_t, int64_t i, int64_t j) {
                    return j <= i + kKeys - kQueries ? s / std::sqrt(kWidth) : -INFINITY;
                  });
}

TEST_F(Attention, TakesAScoreAMaskAndAnyScale) {
  const Tensor slopes = Tensor::random({4}, F32, 4);
  for (const double scale : {0.3, 0., -1.})
    expectAttention(runSource(R"(
      @attile.kernel
      def alibi(q, k, v, slopes, scale):
          from attile.kernels.attention import attend
          return attend(q, k, v, lambda s, b, h, i, j: s + slopes[h] * (j - i),
                        mask=lambda b, h, i, j: j <= i, scale=scale))",
                              {q, k, v, slopes, scale}),
                    [&](double s, int64_t h, int64_t i, int64_t j) {
                      return j <= i ? s * scale + slopes(h) * (j - i) : -INFINITY;
                    });
}

TEST(Library, Matmul) {
  const Tensor a = Tensor::random({5, 11}, F16, 1), b = Tensor::random({11, 6}, F16, 2);
  const Tensor expected({5, 6}, F32, [&](Index at) {
    double total = 0;
    for (const int64_t k : llvm::seq(11))
      total += a(at[0], k) * b(k, at[1]);
    return total;
  });
  EXPECT_TRUE(isClose(runLibrary("matmul", "matmul", {a, b})[0], expected, 1e-3));
}

TEST(Library, RmsNormTakesRowsWiderThanAnArange) {
  constexpr int64_t kWidth = 1027;
  const Tensor x = Tensor::random({3, kWidth}, F32, 1), weight = Tensor::random({kWidth}, F32, 2);
  std::array<double, 3> squares{};
  forEachIndex(x.shape(), [&](Index at) { squares[at[0]] += x.at(at) * x.at(at); });
  const Tensor expected(x.shape(), F32, [&](Index at) {
    return x.at(at) / std::sqrt(squares[at[0]] / kWidth + 0.25) * weight(at[1]);
  });
  EXPECT_TRUE(isClose(runLibrary("norm", "rms_norm", {x, weight, 0.25})[0], expected, 1e-5));
}

constexpr int64_t kSide = 256;

/// `uniform(seed, i, start + j)` for i and j below `kSide`, in row-major order.
std::vector<double> draw(int64_t seed, int64_t start = 0) {
  return runSource(R"(
    @kernel
    def f(seed, start, n):
        out = empty((n, n), f32)
        for i, j in grid(tiles(n), tiles(n)):
            out[i, j] = uniform(seed, i, start + j)
        return out)",
                   {seed, start, kSide})[0]
      .values();
}

/// The definition in docs/language.md.
double uniformByTheManual(std::initializer_list<uint64_t> leading, uint64_t last) {
  auto mix = [](uint64_t z) {
    z += 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
  };
  uint64_t state = mix(0);
  for (const uint64_t x : leading)
    state = mix(state + x);
  const uint64_t key = (state >> 32) ^ ((last >> 32) * 0x9E3779B9);
  const uint64_t p = ((state ^ last) & 0xFFFFFFFF) * 0xD2511F53;
  const uint64_t q = ((p ^ (p >> 32) ^ key) & 0xFFFFFFFF) * 0xCD9E8D57;
  return static_cast<double>((q ^ (q >> 32)) & 0xFFFFFF) / (1 << 24);
}

TEST(Uniform, FollowsItsDefinition) {
  for (const int64_t start : {int64_t{-100}, int64_t{1} << 40}) {
    const std::vector<double> values = draw(-5, start);
    for (size_t at = 0; at < values.size(); at += 97)
      ASSERT_EQ(values[at],
                uniformByTheManual({static_cast<uint64_t>(-5), at / kSide}, start + at % kSide));
  }
}

/// How many standard deviations the chi-square of the pairs (a[n], b[n + lag]) is from its mean.
double dependence(const std::vector<double> &a, const std::vector<double> &b, size_t lag) {
  constexpr int kBins = 16, kFreedom = kBins * kBins - 1;
  std::array<double, kBins * kBins> counts{};
  double pairs = 0;
  // Each number is in one pair only.
  for (size_t at = 0; at + lag < a.size(); ++at)
    if (lag == 0 || at / lag % 2 == 0) {
      ++counts.at(static_cast<int>(a[at] * kBins) * kBins + static_cast<int>(b[at + lag] * kBins));
      ++pairs;
    }
  const double expected = pairs / counts.size();
  double chiSquare = 0;
  for (const double count : counts)
    chiSquare += (count - expected) * (count - expected) / expected;
  return std::abs(chiSquare - kFreedom) / std::sqrt(2 * kFreedom);
}

TEST(Uniform, NeighboursAreUniformAndIndependent) {
  for (const int64_t seed : {0, 1, 12345}) {
    const std::vector<double> values = draw(seed);
    for (const size_t lag : {1, 2, 3, 4, 8, 16, 64, 128, 256, 257})
      EXPECT_LT(dependence(values, values, lag), 4) << "seed " << seed << ", lag " << lag;
    EXPECT_LT(dependence(values, draw(seed + 1), 0), 4) << "seed " << seed;
    EXPECT_LT(dependence(values, draw(seed, int64_t{1} << 32), 0), 4) << "seed " << seed;
  }
}

} // namespace
} // namespace attile::test
