// `online_softmax`, on the inputs that attention kernels are known to get wrong.
#include "tests/unit/evaluator/Fixture.h"

namespace attile::test {
namespace {

constexpr llvm::StringLiteral kAttention = R"(
  @kernel
  def attention(q, k, v, bias, scale, causal):
      B, M, D = q.shape
      B, N, D = k.shape
      B, N, E = v.shape
      out, lse = empty((B, M, E), f32), empty((B, M), f32)
      d, e = arange(D), arange(E)
      for b, i in grid(B, tiles(M)):
          acc = 0.0
          for j in tiles(N):
              s = mma(q[b, i, d], k[b, j, d], over=d) * scale + bias[i, j]
              p, total = online_softmax(where(j <= i + N - M or not causal, s, -inf), over=j)
              acc += mma(p, v[b, j, e], over=j)
          out[b, i, e], lse[b, i] = acc, total
      return out, lse
  )";

struct Problem {
  Problem(int64_t b, int64_t m, int64_t n, int64_t d = 4, int64_t e = 3, ElementType type = F32)
      : q(Tensor::random({b, m, d}, type, 1)), k(Tensor::random({b, n, d}, type, 2)),
        v(Tensor::random({b, n, e}, type, 3)), bias({m, n}, F32, [](Index) { return 0; }) {}

  std::vector<Input> inputs() const { return {q, k, v, bias, scale, causal}; }

  testing::AssertionResult isSolvedBy(const Outcome &outcome, double tolerance = 1e-5) const {
    const int64_t m = q.shape()[1], n = k.shape()[1];
    const Tensor out({q.shape()[0], m, v.shape()[2]}, F32), lse(out.shape().drop_back(), F32);
    forEachIndex(lse.shape(), [&](Index at) {
      const int64_t b = at[0], i = at[1];
      const Softmax row(n, [&](int64_t j) {
        const double dot = sumOf(q.shape()[2], [&](int64_t d) { return q(b, i, d) * k(b, j, d); });
        return causal && j > i + n - m ? -kInf : dot * scale + bias(i, j);
      });
      lse.set(at, row.lse);
      for (int64_t e = 0; e < v.shape()[2]; ++e)
        out.set({b, i, e}, row.average([&](int64_t j) { return v(b, j, e); }));
    });
    const testing::AssertionResult close = isClose(outcome[0], out, tolerance);
    return close ? isClose(outcome[1], lse, 1e-5) : close;
  }

  Tensor q, k, v, bias;
  double scale = 0.5;
  bool causal = false;
};

class Attention : public AtEachTileSize {
protected:
  static Outcome solve(const Problem &problem) { return run(kAttention, problem.inputs()); }
};
INSTANTIATE_TEST_SUITE_P(Evaluator, Attention, tileSizes());

TEST_P(Attention, EveryInputType) {
  for (const auto [type, tolerance] : {std::pair(F32, 1e-5), {F16, 1e-3}, {BF16, 8e-3}}) {
    Problem problem(2, 19, 35, 8, 5, type);
    problem.causal = true;
    EXPECT_TRUE(problem.isSolvedBy(solve(problem), tolerance));
  }
}

TEST_P(Attention, RowsWithNoKeys) {
  Problem problem(1, 5, 2);
  problem.causal = true;
  const Outcome outcome = solve(problem);
  EXPECT_TRUE(problem.isSolvedBy(outcome));
  EXPECT_EQ(outcome[0](0, 2, 0), 0);
  EXPECT_EQ(outcome[1](0, 2), -kInf);
}

TEST_P(Attention, EmptyInputs) {
  for (const Problem &problem : {Problem(0, 3, 3), Problem(2, 0, 3), Problem(2, 3, 0)})
    EXPECT_TRUE(problem.isSolvedBy(solve(problem)));
}

TEST_P(Attention, HugeFiniteScores) {
  const Problem problem(1, 4, 200);
  problem.bias.fill([](Index at) {
    if (at[0] == 3)
      return at[1] == 150 ? 3.4e38 : -3.4e38;
    return at[1] < 128 || at[0] == 1 ? -3.4e38 : 0;
  });
  const Outcome outcome = solve(problem);
  EXPECT_TRUE(problem.isSolvedBy(outcome));
  EXPECT_NEAR(outcome[0](0, 1, 0), sumOf(200, [&](int64_t j) { return problem.v(0, j, 0); }) / 200,
              1e-6);
}

TEST_P(Attention, ScalesOfZeroAndBelow) {
  Problem problem(1, 5, 5);
  problem.causal = true;
  for (const double scale : {0., -1.}) {
    problem.scale = scale;
    EXPECT_TRUE(problem.isSolvedBy(solve(problem)));
  }
}

TEST_P(Attention, NaNStaysInItsRow) {
  const Problem problem(1, 20, 70);
  problem.q.set({0, 3, 1}, kNaN);
  problem.bias.set({17, 69}, kInf);
  const Outcome outcome = solve(problem);
  EXPECT_TRUE(problem.isSolvedBy(outcome));
  for (int64_t i = 0; i < 20; ++i)
    EXPECT_EQ(std::isnan(outcome[0](0, i, 0)), i == 3 || i == 17);
}

TEST_P(Attention, OddHeadSizesCutFromWiderTensors) {
  for (const auto [d, e] : {std::array{1, 1}, {72, 40}, {24, 264}}) {
    Problem problem(1, 3, 9, d, e);
    for (Tensor *tensor : {&problem.q, &problem.k, &problem.v}) {
      const Tensor slice = Tensor({9, 600}, F32).view(tensor->shape(), {0, 600, 2}, 4);
      slice.fill([&](Index at) { return tensor->at(at); });
      *tensor = slice;
    }
    EXPECT_TRUE(problem.isSolvedBy(solve(problem)));
  }
}

TEST_P(Attention, RaggedQueriesOnAPagedCacheFullOfNaN) {
  const std::array<int64_t, 4> starts = {0, 0, 3, 5};
  const std::array<int64_t, 3> lengths = {1, 0, 37};
  const Tensor q = Tensor::random({6, 4}, F32, 1), keys = Tensor::random({3, 37, 4}, F32, 2);
  const Tensor pages({8, 16, 4}, F32),
      table = Tensor::of({3, 3}, I32, {2, -1, -1, -1, -1, -1, 7, 0, 4});
  forEachIndex(keys.shape(), [&](Index at) {
    if (at[1] < lengths[at[0]])
      pages.set({static_cast<int64_t>(table(at[0], at[1] / 16)), at[1] % 16, at[2]}, keys.at(at));
  });
  const Outcome outcome =
      run(R"(
    @kernel
    def paged(q, pages, table, starts, lengths):
        out, P, d = zeros(q.shape, f32), pages.shape[1], arange(q.shape[1])
        for b in grid(lengths.shape[0]):
            for i in grid(tiles(starts[b], starts[b + 1])):
                acc = 0.0
                for j in tiles(lengths[b]):
                    k = pages[table[b, j // P], j % P, d]
                    p, _ = online_softmax(mma(q[i, d], k, over=d), over=j)
                    acc += mma(p, k, over=j)
                out[i, d] = acc
        return out
    )",
          {q, pages, table, Tensor({4}, I32, [&](Index at) { return starts[at[0]]; }),
           Tensor({3}, I32, [&](Index at) { return lengths[at[0]]; })});
  auto expected = [&](Index at) {
    const int64_t i = at[0], b = i < 3 ? 1 : 2;
    const Softmax row(i < 5 ? lengths[b] : 0, [&](int64_t j) {
      return sumOf(4, [&](int64_t d) { return q(i, d) * keys(b, j, d); });
    });
    return row.average([&](int64_t j) { return keys(b, j, at[1]); });
  };
  EXPECT_TRUE(isClose(outcome[0], expected, 1e-5));
}

TEST_P(Attention, EffectsInTheLoopHappenOnce) {
  const Outcome outcome = run(R"(
    @kernel
    def counted(x):
        visits, lse = zeros(x.shape, i32), empty((1,), f32)
        for b in grid(1):
            for j in tiles(x.shape[0]):
                s = x[j]
                if b == 0:
                    visits[j] += 1
                    s = s * 2
                p, total = online_softmax(s, over=j)
            lse[b] = total
        return visits, lse
    )",
                              {Tensor::of({3}, F32, {1, 2, 3})});
  EXPECT_THAT(outcome[0].values(), ElementsAre(1, 1, 1));
  EXPECT_NEAR(outcome[1](0), std::log(std::exp(2) + std::exp(4) + std::exp(6)), 1e-5);
}

TEST(Weights, AreRoundedBeforeTheyAreNormalised) {
  constexpr llvm::StringLiteral kSource = R"(
    @kernel
    def total(x):
        out = empty((1,), f32)
        for b in grid(1):
            acc = 0.0
            for j in tiles(x.shape[0]):
                p, _ = online_softmax(x[j], over=j)
                acc += sum(p.to(e4m3), over=j)
            out[b] = acc
        return out
    )";
  // Normalised, every weight would round to 0. Before that, 0.3 rounds to 0.3125.
  const Tensor x({5000}, F32, [](Index at) { return at[0] == 0 ? 0 : std::log(0.3); });
  EXPECT_NEAR(runSource(kSource, {x})[0](0), (1 + 4999 * 0.3125) / (1 + 4999 * 0.3), 1e-5);
  EXPECT_NEAR(runSource(kSource, {x}, {.evaluator = {.exactIntermediates = true}})[0](0), 1, 1e-5);
}

} // namespace
} // namespace attile::test
