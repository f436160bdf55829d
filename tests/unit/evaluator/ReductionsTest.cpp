// Products, reductions, loops and branches.
#include "tests/unit/evaluator/Fixture.h"

namespace attile::test {
namespace {

using Reductions = AtEachTileSize;
INSTANTIATE_TEST_SUITE_P(Evaluator, Reductions, tileSizes());

TEST_P(Reductions, BatchedProductsOfEveryFloatType) {
  for (const ElementType type : {F32, F16, BF16, E4M3, E5M2}) {
    const Tensor x = Tensor::random({3, 13, 19}, type, 1), y = Tensor::random({3, 19, 15}, type, 2);
    const Outcome outcome = run(R"(
      @kernel
      def product(x, y):
          B, M, K = x.shape
          B, K, N = y.shape
          out, b = empty((B, M, N), f32), arange(B)
          for i, j in grid(tiles(M), tiles(N)):
              acc = 0.0
              for k in tiles(K):
                  acc += mma(x[b, i, k], y[b, k, j], over=k)
              out[b, i, j] = acc
          return out
      )",
                                {x, y});
    auto expected = [&](Index at) {
      return sumOf(19, [&](int64_t k) { return x(at[0], at[1], k) * y(at[0], k, at[2]); });
    };
    EXPECT_TRUE(isClose(outcome[0], expected, 1e-5));
  }
}

TEST_P(Reductions, AProductRoundsItsF32Operand) {
  const Outcome outcome = run(R"(
    @kernel
    def dot(x, y):
        out, d = empty((), f32), arange(2)
        for _ in grid(1):
            out[()] = mma(x[d], y[d], over=d)
        return out
    )",
                              {Tensor::of({2}, F32, {257, 1}), Tensor::of({2}, BF16, {2, 3})});
  EXPECT_EQ(outcome[0](), 256 * 2 + 3);
}

TEST_P(Reductions, LeaveOutPositionsThatDoNotExist) {
  Tensor x = Tensor::random({5, 40}, F32, 3);
  x.fill(
      [&](Index at) { return at[1] < 23 ? x.at(at) - 3 * (at[0] == 1) + 9 * (at[0] == 2) : kNaN; });
  x.set({4, 11}, kNaN);
  const Outcome outcome = run(R"(
    @kernel
    def summarise(x, n):
        out = empty((6, x.shape[0]), f32)
        for i in grid(tiles(x.shape[0])):
            total, top, low, count, some, every = 0.0, -inf, inf, 0, False, True
            for j in tiles(n):
                total -= sum(x[i, j], over=j)
                top = maximum(top, max(x[i, j], over=j))
                low = minimum(min(x[i, j], over=j), low)
                count += sum(x[i, j] < 0, over=j)
                some = some or any(x[i, j] > 5, over=j)
                every &= all(x[i, j] > 5, over=j)
            out[0, i], out[1, i], out[2, i] = total, top, low
            out[3, i], out[4, i], out[5, i] = count, some, every
        return out
    )",
                              {x, 23});
  auto expected = [&](Index at) -> double {
    std::vector<double> row = x.view({23}, {1}, at[1] * 160).values();
    const double total = sumOf(23, [&](int64_t j) { return row[j]; });
    const auto large = llvm::count_if(row, [](double value) { return value > 5; });
    const double results[] = {-total,
                              std::isnan(total) ? kNaN : *llvm::max_element(row),
                              std::isnan(total) ? kNaN : *llvm::min_element(row),
                              sumOf(23, [&](int64_t j) { return row[j] < 0; }),
                              large > 0 ? 1. : 0.,
                              large == 23 ? 1. : 0.};
    return results[at[0]];
  };
  EXPECT_TRUE(isClose(outcome[0], expected, 1e-5));
}

TEST_P(Reductions, RunningSumsAndSeveralAxes) {
  const Tensor x = Tensor::random({3, 5}, F32, 4);
  const Outcome outcome = run(R"(
    @kernel
    def sums(x):
        a, b = arange(x.shape[0]), arange(x.shape[1])
        out, whole = empty(x.shape, f32), empty((2,), f32)
        for _ in grid(1):
            out[a, b] = cumsum(x[a, b], over=a) + 10 * cumsum(x[a, b], over=b) + cumsum(b, over=b)
            whole[0], whole[1] = sum(x[a, b], over=(a, b)), max(a * b, over=(b, a))
        return out, whole
    )",
                              {x});
  auto running = [&](Index at) {
    return sumOf(at[0] + 1, [&](int64_t a) { return x(a, at[1]); }) +
           sumOf(at[1] + 1, [&](int64_t b) { return 10 * x(at[0], b) + b; });
  };
  EXPECT_TRUE(isClose(outcome[0], running, 1e-5));
  EXPECT_NEAR(outcome[1](0), sumOf(15, [&](int64_t k) { return x(k / 5, k % 5); }), 1e-5);
  EXPECT_EQ(outcome[1](1), 8);
}

TEST_P(Reductions, ScalarLoopsFollowPython) {
  for (const auto [lo, hi, step] : {std::array{1, 8, 2}, {7, 0, -3}, {5, 5, 1}, {2, 6, -1}}) {
    const Outcome outcome = run(R"(
      @kernel
      def digits(lo, hi, step):
          out = empty((1,), i64)
          for b in grid(1):
              n = 0
              for c in range(lo, hi, step):
                  if c == 3:
                      n = n * 10
                  elif c % 2 == 1:
                      n = n * 10 + c
                  else:
                      n = -n
              out[b] = n
          return out
      )",
                                {lo, hi, step});
    int n = 0;
    for (int c = lo; step > 0 ? c < hi : c > hi; c += step)
      n = c == 3 ? n * 10 : c % 2 ? n * 10 + c : -n;
    EXPECT_EQ(outcome[0](0), n);
  }
}

TEST_P(Reductions, AScanRunsInOrder) {
  const Tensor x = Tensor::random({4, 37}, F32, 5, 3);
  const Outcome outcome = run(R"(
    @kernel
    def running_softmax(x):
        out = empty((x.shape[0],), f32)
        for i in grid(tiles(x.shape[0])):
            top, total = -inf, 0.0
            for j in tiles(x.shape[1]):
                higher = maximum(top, max(x[i, j], over=j))
                total = total * exp(top - higher) + sum(exp(x[i, j] - higher), over=j)
                top = higher
            out[i] = top + log(total)
        return out
    )",
                              {x});
  auto lse = [&](Index at) { return Softmax(37, [&](int64_t j) { return x(at[0], j); }).lse; };
  EXPECT_TRUE(isClose(outcome[0], lse, 1e-6));
}

TEST_P(Reductions, APinnedTileSizeIsKept) {
  const Outcome outcome = run(R"(
    @kernel
    def tile_starts(lo, hi):
        out = empty((2,), i64)
        for _ in grid(1):
            count, starts = 0, 0
            for j in tiles(lo, hi, size=5):
                count += 1
                starts += min(j, over=j)
            out[0], out[1] = count, starts
        return out
    )",
                              {-3, 13});
  EXPECT_THAT(outcome[0].values(), ElementsAre(4, -3 + 2 + 7 + 12));
}

TEST_P(Reductions, FunctionsAndCompileTimeValues) {
  constexpr llvm::StringLiteral kSource = R"(
    BASE = 100

    def twice(f, x, extra=0):
        return f(f(x)) + extra

    @kernel
    def shifted(x, bias, negate: constexpr):
        out = empty(x.shape, x.dtype)
        for i in grid(tiles(x.shape[0])):
            def step(value):
                return value + i
            y = twice(step, x[i], extra=BASE) + twice(lambda v: v * 2, x.ndim)
            if bias is not None:
                y += bias[()]
            out[i] = -y if negate else y
        return out
    )";
  const Tensor x = Tensor::of({3}, I32, {5, 6, 7});
  EXPECT_THAT(run(kSource, {x, {}, true})[0].values(), ElementsAre(-109, -112, -115));
  EXPECT_THAT(run(kSource, {x, Tensor::of({}, U8, {200}), false})[0].values(),
              ElementsAre(309, 312, 315));
}

} // namespace
} // namespace attile::test
