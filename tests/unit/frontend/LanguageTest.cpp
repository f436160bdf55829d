// What each construct of the language computes, on the CPU evaluator.
#include "tests/unit/Support.h"

#include <fmt/format.h>

namespace attile::test {
namespace {

using enum ElementType;
using testing::ElementsAre;
using testing::HasSubstr;

/// Checks `expression` of the integers a = 7 and b = -2 and the float x = 0.5, three ways: folded
/// at compile time, computed on the host, and computed from loads.
void expectValue(std::string_view expression, double expected) {
  constexpr std::string_view kSources[] = {"a, b, x = constexpr((a, b, x))", "pass",
                                           "a, b, x = t[0], t[1], t[2] / 2"};
  for (const std::string_view setUp : kSources) {
    const Outcome outcome = runSource(fmt::format(R"(
      @kernel
      def f(t, a, b, x):
          out = empty((), f32)
          for _ in grid(1):
              {}
              out[()] = {}
          return out)",
                                                  setUp, expression),
                                      {Tensor::of({3}, I32, {7, -2, 1}), 7, -2, 0.5});
    ASSERT_EQ(outcome.error, "");
    EXPECT_TRUE(isClose(
        outcome[0], [&](Index) { return expected; }, 1e-6))
        << expression << " after " << setUp;
  }
}

TEST(Language, ArithmeticFollowsPython) {
  expectValue("a // b", -4);
  expectValue("a % b", -1);
  expectValue("a / b", -3.5);
  expectValue("a // (b + 2) + a % (b + 2)", 0);
  expectValue("-a ** 2", -49);
  expectValue("2 ** 3 ** 2 + a ** -1", 512 + 1. / 7);
  expectValue("1 + a * b - x", -13.5);
  expectValue("a & 3 | 8 ^ 1 << 2", 15);
  expectValue("(a << 64) + (b >> 70) + ~a", -9);
  expectValue("(a * 0x4000_0000_0000_0000) >> 62", -1);
  expectValue("(a > 0) + (b < 0) + True", 3);
  expectValue("1_0.e-1 + .5 + 0b11 + 0o17 + 00", 19.5);
}

TEST(Language, LogicFollowsPython) {
  expectValue("b < x < a", 1);
  expectValue("b < a < x", 0);
  expectValue("a and b", -2);
  expectValue("(a - 7) or x", 0.5);
  expectValue("not a or not (b + 2)", 1);
  expectValue("a if x > 1 else b if a else 9", -2);
  expectValue("((a, b) if x else (b, a))[0]", 7);
  expectValue("(a, b) == (7, -2) != None", 1);
  expectValue("a in (1, 7) and b not in (1, 7) and a is not None", 1);
  expectValue("None or 1if a else 2", 1);
}

TEST(Language, FunctionsAndCasts) {
  expectValue("cdiv(a, 2) + 10 * cdiv(a, b)", -26);
  expectValue("clamp(a, b, x) + minimum(a, b) + maximum(True, a < 0) + abs(b)", 1.5);
  expectValue("floor(-x) + ceil(x) / 4 + al.log2(a + 1)", 2.25);
  expectValue("logaddexp(x - inf, -inf)", -INFINITY);
  expectValue("where(b, detach(x), a)", 0.5);
  expectValue("(a * 50).to(u8) + (a * x).to(i64) + (a * 1e3).to(dtype=i8)", 94 + 3 + 127);
  expectValue("(257 * x).to(bf16) + (a * 1e3).to(e4m3)", 128 + 448);
  expectValue("(lambda p, q=10, *, r=100: p * q + r)(*(a, b)[:1], r=b)", 68);
  expectValue("len(t.shape + [1, 2]) + t.ndim + (t.dtype == i32)", 5);
}

TEST(Language, TilesBroadcastAndReduceByName) {
  const Outcome outcome = runSource(R"(
    @kernel
    def f(x):
        i, j = arange(2), arange(3)
        out = empty((6, 3), f32)
        t = x[i, j]
        out[0, j] = sum(t, over=i)
        out[1, j] = max(t, over=(i, j)) - min(t, over=i)
        out[2, j] = any(t > 5, over=i) + 2 * all(t - 1, over=i) + 4 * sum(t > 2, over=i)
        out[3, j] = cumsum(x[1, j], over=j)
        out[4, j] = mma(t, x[i, 0], over=i)
        out[5, j] = x[0, j - 1] if 0 <= j < 2 and not j == 5 else -1
        return out)",
                                    {Tensor::of({2, 3}, F32, {1, 2, 3, 4, 5, 6})});
  EXPECT_THAT(outcome[0].values(),
              ElementsAre(5, 7, 9, 5, 4, 3, 4, 6, 11, 4, 9, 15, 17, 22, 27, 0, 1, -1));
}

TEST(Language, AllocatesAndFills) {
  const Tensor counts = Tensor::of({2}, I32, {10, 20});
  const Outcome outcome = runSource(R"(
    @kernel
    def f(counts, n):
        for i in grid(tiles(n)):
            counts[i % 2] += i
            counts[i * 0] -= 1
        counts[1] *= 2
        return zeros((2, n, 70), bf16), full(n, counts[0], u8), full((), 1.5, f16), zeros((0, 2), bool), counts)",
                                    {counts, 3});
  EXPECT_TRUE(isClose(outcome[0], Tensor({2, 3, 70}, BF16, [](Index) { return 0; })));
  EXPECT_THAT(outcome[1].values(), ElementsAre(9, 9, 9));
  EXPECT_THAT(outcome[2].values(), ElementsAre(1.5));
  EXPECT_THAT(outcome[3].shape(), ElementsAre(0, 2));
  EXPECT_THAT(outcome[4].values(), ElementsAre(9, 42));
}

TEST(Language, RangesCountBothWays) {
  constexpr llvm::StringLiteral kSource = R"(
    @kernel
    def f(lo, hi, step):
        def digits():
            total = 0
            for c in range(lo, hi, step):
                total = total * 10 + c
            return total
        out = empty((2,), i64)
        out[0] = digits()
        for _ in grid(1):
            out[1] = digits()
        return out)";
  EXPECT_THAT(runSource(kSource, {1, 8, 3})[0].values(), ElementsAre(147, 147));
  EXPECT_THAT(runSource(kSource, {9, 3, -2})[0].values(), ElementsAre(975, 975));
  EXPECT_THAT(runSource(kSource, {9, 3, 2})[0].values(), ElementsAre(0, 0));
  EXPECT_THAT(runSource(kSource, {1, 3, 0})[0].values(), ElementsAre(0, 0));
}

TEST(Language, BranchesMergeVariablesAndReturns) {
  const Outcome outcome = runSource(R"(
    def classify(n, d):
        if n < 0:
            return -1, d
        scaled = n * 10
        if n == 0:
            scaled = d + 0.5
        elif n > 5:
            return 99, 0
        return scaled, 2 * d

    @kernel
    def f(x):
        d = arange(2)
        out = empty((4, 2), f32)
        for b in grid(4):
            first, second = classify(x[b], d)
            out[b, d] = first + 1000 * second
        return out)",
                                    {Tensor::of({4}, I32, {-3, 0, 2, 7})});
  EXPECT_THAT(outcome[0].values(), ElementsAre(-1, 999, 0.5, 2001.5, 20, 2020, 99, 99));
}

TEST(Language, EffectsInAnOperandFollowItsCondition) {
  constexpr llvm::StringLiteral kSource = R"(
    @kernel
    def f(x):
        out = zeros((2,), i32)
        def mark(b):
            assert x[b] > 0, "not positive"
            out[b] = 1
            return True
        for b in grid(2):
            x[b] != 0 and mark(b)
        return out)";
  EXPECT_THAT(runSource(kSource, {Tensor::of({2}, I32, {0, 4})})[0].values(), ElementsAre(0, 1));
  EXPECT_THAT(runSource(kSource, {Tensor::of({2}, I32, {0, -4})}).error, HasSubstr("not positive"));
}

// `state` is multiplied over `d` before the loop has given it that axis.
TEST(Language, AScalarTakesTheAxesThatItsLoopGivesIt) {
  const Tensor q = Tensor::random({12, 3}, F32, 1), k = Tensor::random({12, 3}, F32, 2),
               v = Tensor::random({12}, F32, 3);
  const Outcome outcome = runSource(R"(
    @kernel
    def f(q, k, v):
        out = empty(v.shape, f32)
        d, i, j = arange(3), arange(4), arange(4)
        for _ in grid(1):
            state = 0
            for c in range(0, 12, 4):
                within = where(j <= i, mma(q[c + i, d], k[c + j, d], over=d), 0)
                out[c + i] = mma(q[c + i, d], state, over=d) + mma(within, v[c + j], over=j)
                state += mma(k[c + j, d], v[c + j], over=j)
        return out)",
                                    {q, k, v});
  EXPECT_TRUE(isClose(
      outcome[0],
      [&](Index at) {
        double total = 0;
        forEachIndex({at[0] + 1, 3},
                     [&](Index jd) { total += q(at[0], jd[1]) * k.at(jd) * v(jd[0]); });
        return total;
      },
      1e-5));
}

TEST(Language, NestedLoopsCarryTuples) {
  const Outcome outcome =
      runSource(R"(
    @kernel
    def f(offsets, x):
        out = empty((2, 3), f32)
        for b in grid(2):
            state, last = (0, -inf), 0.0
            for repeat in range(2):
                for j in tiles(offsets[b], offsets[b + 1], size=2):
                    state = state[0] + 1, maximum(state[1], max(x[j], over=j))
                last = x[repeat]
            for column, value in ((0, state[0]), (1, state[1]), (2, last.dtype == bf16)):
                out[b, column] = value
        return out)",
                {Tensor::of({3}, I32, {0, 5, 5}), Tensor::of({6}, BF16, {1, 8, 2, 3, 4, 9})});
  EXPECT_THAT(outcome[0].values(), ElementsAre(6, 8, 1, 0, -INFINITY, 1));
}

TEST(Language, LoadsOutsideGridsKeepTheirOrder) {
  const Outcome outcome = runSource(R"(
    @kernel
    def f(n, w):
        out, d = zeros((4, 2), f32), arange(2)
        weights = w[d] / sum(w[d], over=d)
        n[()] += 1
        for i in grid(tiles(n[()])):
            out[i, d] = weights * (i + 1)
        return out)",
                                    {Tensor::of({}, I32, {2}), Tensor::of({2}, F32, {1, 3})});
  EXPECT_THAT(outcome[0].values(), ElementsAre(0.25, 0.75, 0.5, 1.5, 0.75, 2.25, 0, 0));
}

TEST(Language, SoftmaxOverAnArangeHandlesEveryRow) {
  const Outcome outcome = runSource(
      R"(
    @kernel
    def f(x):
        p, lse, j = empty(x.shape, f32), empty((4,), f32), arange(2)
        for i in grid(tiles(4)):
            p[i, j], lse[i] = online_softmax(x[i, j], over=j)
        return p, lse)",
      {Tensor::of({4, 2}, F32, {0, std::log(3), -INFINITY, -INFINITY, -3e38, -3e38, INFINITY, 0})});
  EXPECT_TRUE(
      isClose(outcome[0], Tensor::of({4, 2}, F32, {0.25, 0.75, 0, 0, 0.5, 0.5, NAN, NAN}), 1e-6));
  EXPECT_TRUE(
      isClose(outcome[1], Tensor::of({4}, F32, {std::log(4), -INFINITY, -3e38, NAN}), 1e-6));
}

TEST(Language, AcceptsPythonsLayout) {
  const Outcome outcome =
      runSource("\xEF\xBB\xBF'''Doc\r\nstring.'''\r\n"
                "from __future__ import annotations\r\n"
                "import attile.language as L, attile\r\n"
                "from attile.language import (exp2 as é,)\r\n"
                "ÉCHELLE: float = é(2) + \\\r\n  1; UNUSED = r'\\' '\r\n"
                "def twice(f): return lambda x: f(f(x))\r\n"
                "@twice\r\ndef grow(x): return x * ÉCHELLE\r\n"
                "@attile.kernel\r\n"
                "def f(x: Tensor[..., 'n'], /, n: L.constexpr = 2,) -> tuple[int, {1: 2}]:\r\n"
                "\t*_, 长 = x.shape\r\n"
                "  # A comment at another margin.\r\n\r\n"
                "\tfor 行 in grid(\r\n tiles(长),  # why\r\n):\r\n"
                "\t\tx[行] = twice(lambda y: twice(lambda z: z + 1)(y))(grow(x[行]))\r\n"
                "\treturn [x]",
                {Tensor::of({2}, F32, {1, 2}), 2});
  EXPECT_THAT(outcome[0].values(), ElementsAre(29, 54));
}

} // namespace
} // namespace attile::test
