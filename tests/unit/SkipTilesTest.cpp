#include "compiler/transforms/Passes.h"
#include "dialects/tile/Builder.h"
#include "tests/unit/RandomIndices.h"

#include <mlir/Transforms/Passes.h>

using namespace attile;
using namespace attile::test;
using enum ElementType;

namespace {

constexpr int64_t kRows = 8, kColumns = 16;

void addSkipping(mlir::OpPassManager &passes) {
  passes.addPass(mlir::createCSEPass());
  passes.addNestedPass<mlir::func::FuncOp>(createSkipTiles());
}

/// Adds 1 to the kernel's first argument, at the first row and column of a tile, when a loop visits
/// that tile, and 1 more when it computes a mask there.
struct CountVisits : mlir::PassWrapper<CountVisits, mlir::OperationPass<mlir::func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CountVisits)

  void runOnOperation() override {
    getOperation().walk([&](tile::ForOp loop) {
      auto count = [&](mlir::Block *block) {
        tile::Builder b(block->getTerminator());
        const mlir::Value corner[] = {loop->getParentOfType<tile::GridOp>().getIndex(),
                                      loop.getIndex()};
        tile::StoreOp::create(b, b.i32(1), getOperation().getArgument(0), corner, /*add=*/true);
      };
      count(loop.getBody());
      for (auto branch : loop.getOps<mlir::scf::IfOp>())
        count(branch.elseBlock());
    });
  }
};

void addSkippingAndCounting(mlir::OpPassManager &passes) {
  addSkipping(passes);
  passes.addNestedPass<mlir::func::FuncOp>(std::make_unique<CountVisits>());
}

struct UsualMask {
  std::string name, source;
  std::function<bool(int64_t i, int64_t j, int64_t shift, int64_t w)> keeps;
  bool needsSummary = false;
};

/// The tables that masks may load. Documents have `w` positions each.
int64_t documentOf(int64_t position, int64_t w) { return position / w; }
bool keepsBlock(int64_t row, int64_t column) { return (row * 5 + column * 3) % 7 < 3; }
bool keepsPair(int64_t i, int64_t j) { return keepsBlock(i / 13, j / 40) && i + j != 50; }

class Tightness : public testing::TestWithParam<UsualMask> {};

} // namespace

TEST_P(Tightness, VisitsOnlyKeptTilesAndMasksOnlyEdges) {
  const std::string source = fmt::format(R"(
    @kernel
    def f(visits, x, lengths, w, doc, keep, m):
        M, N = x.shape
        out = empty((M,), f32)
        for i in grid(tiles(M, size={})):
            acc = 0.0
            for j in tiles(N, size={}):
                p, _ = online_softmax(where({}, x[i, j], -inf), over=j)
                acc += mma(p, x[0, j], over=j)
            out[i] = acc
        return out
  )",
                                         kRows, kColumns, GetParam().source);
  for (const auto [m, n] : {std::pair(64, 64), {61, 99}, {99, 35}, {1, 70}})
    for (const int64_t w : {1, 16, 17, 43}) {
      const Tensor visits({m, n}, I32, [](Index) { return 0; });
      const Outcome outcome =
          runSource(source,
                    {visits, Tensor::random({m, n}, F32, 0), Tensor::of({1}, I64, {1. * w}), w,
                     Tensor({99}, I64, [&](Index at) { return documentOf(at[0], w); }),
                     Tensor({25, 25}, F32, [](Index at) { return keepsBlock(at[0], at[1]); }),
                     Tensor({m, n}, Bool, [](Index at) { return keepsPair(at[0], at[1]); })},
                    {.passes = addSkippingAndCounting});
      ASSERT_EQ(outcome.error, "");
      ASSERT_EQ(outcome.ir.find("through") != std::string::npos, GetParam().needsSummary);
      for (int64_t row = 0; row < m; row += kRows)
        for (int64_t column = 0; column < n; column += kColumns) {
          bool some = false, all = true;
          forEachIndex({std::min(kRows, m - row), kColumns}, [&](Index at) {
            const int64_t i = row + at[0], j = column + at[1];
            const bool kept = j < n && GetParam().keeps(i, j, n - m, w);
            some |= kept;
            all &= kept;
          });
          ASSERT_EQ(visits(row, column), some + (some && !all))
              << fmt::format("M={} N={} w={}, tile at {}, {}\n", m, n, w, row, column)
              << outcome.ir;
        }
    }
}

INSTANTIATE_TEST_SUITE_P(
    SkipTiles, Tightness,
    testing::ValuesIn(std::vector<UsualMask>{
        {"causal", "j <= i + N - M",
         [](auto i, auto j, auto shift, auto) { return j <= i + shift; }},
        {"negated", "not (j > i)", [](auto i, auto j, auto, auto) { return j <= i; }},
        {"anticausal", "j > i", [](auto i, auto j, auto, auto) { return j > i; }},
        {"window", "0 <= i + N - M - j < w",
         [](auto i, auto j, auto shift, auto w) { return j <= i + shift && i + shift - j < w; }},
        {"band", "abs(i - j) < w",
         [](auto i, auto j, auto, auto w) { return std::abs(i - j) < w; }},
        {"prefix", "j < w or j <= i", [](auto i, auto j, auto, auto w) { return j < w || j <= i; }},
        {"chunked", "j // w == i // w",
         [](auto i, auto j, auto, auto w) { return j / w == i / w; }},
        {"chunked_causal", "j // 32 <= i // 32",
         [](auto i, auto j, auto, auto) { return j / 32 <= i / 32; }},
        {"strided", "3 * j + 2 <= 2 * i",
         [](auto i, auto j, auto, auto) { return 3 * j + 2 <= 2 * i; }},
        {"length", "j < lengths[0]", [](auto, auto j, auto, auto w) { return j < w; }},
        {"optional", "w < 17 or j <= i",
         [](auto i, auto j, auto, auto w) { return w < 17 || j <= i; }},
        {"bidirectional_prefix", "j <= i or (i < 32 and j < 32)",
         [](auto i, auto j, auto, auto) { return j <= i || (i < 32 && j < 32); }},
        {"global_tokens", "i < 8 or j < 16 or abs(i - j) < w",
         [](auto i, auto j, auto, auto w) { return i < 8 || j < 16 || std::abs(i - j) < w; }, true},
        {"summary_columns", "j % 48 < 20", [](auto, auto j, auto, auto) { return j % 48 < 20; },
         true},
        {"neighbourhood", "abs(i // 32 - j // 32) <= 1 and abs(i % 32 - j % 32) <= w",
         [](auto i, auto j, auto, auto w) {
           return std::abs(i / 32 - j / 32) <= 1 && std::abs(i % 32 - j % 32) <= w;
         },
         true},
        {"document", "doc[i] == doc[j] and j <= i",
         [](auto i, auto j, auto,
            auto w) { return documentOf(i, w) == documentOf(j, w) && j <= i; },
         true},
        {"near_documents", "abs(doc[i] - doc[j]) <= 1",
         [](auto i, auto j, auto,
            auto w) { return std::abs(documentOf(i, w) - documentOf(j, w)) <= 1; },
         true},
        {"start", "j >= doc[i] * w",
         [](auto i, auto j, auto, auto w) { return j >= documentOf(i, w) * w; }, true},
        {"rows", "doc[i] % 2 == 0 and j <= i",
         [](auto i, auto j, auto, auto w) { return documentOf(i, w) % 2 == 0 && j <= i; }, true},
        {"block_table", "keep[i // 16, j // 12] > 0",
         [](auto i, auto j, auto, auto) { return keepsBlock(i / 16, j / 12); }, true},
        {"tensor", "m[i, j] and j <= i",
         [](auto i, auto j, auto, auto) { return keepsPair(i, j) && j <= i; }, true}}),
    [](const auto &info) { return info.param.name; });

TEST(SkipTiles, KeepsTheResultsOfRandomMasks) {
  // Each body masks `x`, which holds NaN and infinities, with `c` and perhaps `d`.
  const std::string softmax = "p, lse = online_softmax({}, over=j); acc += sum(p * v[j], over=j)";
  auto scores = [&](const char *form) { return fmt::format(fmt::runtime(softmax), form); };
  const std::string bodies[] = {
      scores("where(c, x[i, j], -inf)"),
      scores("where(d, -inf, where(c, x[i, j], -inf))"),
      scores("where(c, x[i, j], -inf) * scale"),
      scores("where(c, x[i, j], -inf) / scale + scale * (i - j)"),
      scores("where(c, v[j] + i, -inf) + x[i, j]"),
      scores("where(c, v[j] + i, where(d, x[i, j], -inf))"),
      "p, lse = online_softmax(v[j] + i, over=j); acc += sum(where(c, p, 0.0), over=j)",
      "acc += sum(where(c, x[i, j], 0.0) * v[j], over=j)",
      "acc += sum(where(c, x[i, j], 0.0), over=j) - sum(where(d, v[j], 0.0), over=j)",
      "acc += sum(where(c, v[j], 0.0), over=j) * sum(where(d, v[j], 0.0), over=j)",
      "acc += sum(exp(where(c, x[i, j], -inf)) * where(d, 2.0, 1.0), over=j)",
      "acc = maximum(acc, max(where(c, x[i, j], -inf), over=j))",
      "acc = maximum(acc, max(where(c, x[i, j], 0.0), over=j) + 9)",
      "side[i] += sum(where(c, x[i, j], 0.0), over=j)"};
  int shortened = 0;
  constexpr int kTrials = 420;
  for (int seed = 0; seed < kTrials; ++seed) {
    RandomIndices random(seed);
    const std::string &body = bodies[seed % std::size(bodies)];
    const std::string c = random.mask(random.between(0, 2)), d = random.mask(0);
    const std::string source =
        fmt::format(R"(
      @kernel
      def f(x, v, small, wide, a, b, scale):
          M, N = x.shape
          out, side = empty((M,), f32), zeros((M,), f32)
          for i in grid(tiles(M, size=8)):
              acc = 0.0
              for j in tiles({}, size=8):
                  c = {} and i + j > -99
                  d = {} and i + j > -99
                  {}
              out[i] = acc
              {}
          return out, side
    )",
                    random.oneOf({"N", "N", "-11, N", "5, minimum(wide[0], N)"}), c, d, body,
                    body.starts_with("p") ? "side[i] = lse" : "");
    const Tensor x = Tensor::random({random.between(1, 40), random.between(1, 50)}, F32, seed);
    for (const double special : {NAN, INFINITY, -INFINITY})
      x.set({random.between(0, x.shape()[0] - 1), random.between(0, x.shape()[1] - 1)}, special);
    const std::vector<Input> inputs{x,
                                    Tensor::random({50}, F32, seed),
                                    random.table(I32),
                                    random.table(I64),
                                    random.number(),
                                    random.number(),
                                    random.oneOf<double>({0.5, 0.5, 0, -1, NAN, INFINITY})};
    const Outcome before = runSource(source, inputs);
    const Outcome after = runSource(
        source, inputs,
        {.passes = addSkipping, .pipeline = seed % 3 ? "" : "func.func(narrow-integers)"});
    ASSERT_EQ(before.error + after.error, "") << source;
    // A loop that runs backward rounds its sums differently.
    ASSERT_TRUE(isClose(after[0], before[0], 1e-5)) << seed << source << after.ir;
    ASSERT_TRUE(isClose(after[1], before[1], 1e-5)) << seed << source << after.ir;
    shortened += after.ir.find("visiting") != std::string::npos;
  }
  EXPECT_GT(shortened, kTrials / 4);
}

TEST(SkipTiles, KeepsTheResultsOfRandomMasksWithSummaries) {
  int summarized = 0;
  constexpr int kTrials = 240;
  for (int seed = 0; seed < kTrials; ++seed) {
    RandomIndices random(seed);
    const std::string c = random.tableMask(random.between(0, 2)), d = random.tableMask(0);
    const int64_t size = random.oneOf({4, 8, 8, 24});
    const std::string source = fmt::format(
        R"(
      @kernel
      def f(x, small, wide, steps, m, a, b):
          M, N = x.shape
          out = empty((3, M), f32)
          for h, i in grid(3, tiles(M, size={0})):
              acc = 0.0
              for j in tiles({1}, size={0}):
                  c = {2} and i + j > -99
                  d = {3} and i + j > -99
                  p, _ = online_softmax({4}, over=j)
                  acc += mma({5}, x[0, j], over=j)
              out[h, i] = acc
          return out
    )",
        size, random.oneOf({"N", "N", "-11, N", "3, 300"}), c, d,
        random.oneOf({"where(c, x[i, j], -inf)", "where(c, x[i, j], -inf)",
                      "where(d, -inf, where(c, x[i, j], -inf))",
                      "where(c, x[i, j], where(d, 1.0, -inf))"}),
        random.oneOf({"p", "p", "where(d, p, 0.0)"}));
    const int64_t run = random.between(1, 20);
    const std::vector<Input> inputs{
        Tensor::random({random.between(1, 40), random.between(1, 50)}, F32, seed),
        random.table(I32),
        random.table(I64),
        Tensor({45}, I64, [&](Index at) { return at[0] / run; }),
        Tensor({random.oneOf({1, 2}), 40, 45}, Bool,
               [&](Index at) { return keepsBlock(at[0] + at[1] / run, at[2] / run); }),
        random.number(),
        random.number()};
    const Outcome before = runSource(source, inputs);
    const Outcome after = runSource(
        source, inputs,
        {.passes = addSkipping, .pipeline = seed % 3 ? "" : "func.func(narrow-integers)"});
    ASSERT_EQ(before.error + after.error, "") << source;
    ASSERT_TRUE(isClose(after[0], before[0], 1e-5)) << seed << source << after.ir;
    summarized += after.ir.find("through") != std::string::npos;
  }
  EXPECT_GT(summarized, kTrials / 2);
}

TEST(SkipTiles, ReadsTablesAsTheLoopWouldSeeThem) {
  // Either an earlier grid fills the table, or each point of the loop's own grid does.
  for (const bool isEarlier : {true, false}) {
    const std::string source =
        fmt::format(R"(
      @kernel
      def f(x):
          M, N = x.shape
          out, start = empty((M,), f32), full((M,), 99, i32)
          for r in grid(tiles(M, size=8)):
              {}
          for i in grid(tiles(M, size=8)):
              {}
              acc = 0.0
              for j in tiles(N, size=8):
                  acc += mma(where(j >= start[i], x[i, j], 0.0), x[0, j], over=j)
              out[i] = acc
          return out
    )",
                    isEarlier ? "start[r] = r" : "pass", isEarlier ? "pass" : "start[i] = i");
    const Outcome outcome = runSource(source, {Tensor({30, 30}, F32, [](Index) { return 1; })},
                                      {.passes = addSkipping});
    EXPECT_TRUE(isClose(outcome[0], [](Index at) { return 30 - at[0]; }));
    EXPECT_EQ(outcome.ir.find("through") != std::string::npos, isEarlier);
  }
}

TEST(SkipTiles, FollowsRaggedBoundsBranchesAndProducts) {
  const char *source = R"(
    @kernel
    def f(visits, q, starts, causal):
        d = arange(8)
        out = zeros(q.shape, f32)
        for b in grid(2):
            lo, hi = starts[b], starts[b + 1]
            for i in grid(tiles(lo, hi, size=8)):
                acc = 0.0
                for j in tiles(lo, hi, size=16):
                    s = mma(q[i, d], q[j, d], over=d)
                    if causal > 0:
                        s = where(j - lo <= i - lo, s, -inf)
                    p, _ = online_softmax(s, over=j)
                    acc += mma(p, q[j, d], over=j)
                out[i, d] = acc
        return out
  )";
  for (const int causal : {0, 1}) {
    const Tensor visits({80, 80}, I32, [](Index) { return 0; });
    const std::vector<Input> inputs{visits, Tensor::random({80, 8}, F32, 0),
                                    Tensor::of({3}, I32, {0, 35, 80}), causal};
    const Outcome after = runSource(source, inputs, {.passes = addSkippingAndCounting});
    ASSERT_TRUE(isClose(after[0], runSource(source, inputs)[0], 1e-5)) << after.ir;
    EXPECT_GT(visits(35, 35), 0);
    EXPECT_EQ(visits(35, 51) == 0, causal) << after.ir;
  }
}

TEST(SkipTiles, GivesUpOnHugeMasks) {
  // Written out, `x` would have 2^400 terms.
  std::string source = "@kernel\ndef f(v):\n  out = empty((8,), f32)\n"
                       "  for i in grid(tiles(8, size=8)):\n    acc = 0.0\n"
                       "    for j in tiles(40, size=8):\n      x = j\n";
  for (int step = 0; step < 400; ++step)
    source += "      x = minimum(x + 1, 2 + x) - 1\n";
  source += "      acc += sum(where(x <= i, v[j], 0.0), over=j)\n    out[i] = acc\n  return out\n";
  const Outcome outcome =
      runSource(source, {Tensor({40}, F32, [](Index) { return 1; })}, {.passes = addSkipping});
  EXPECT_TRUE(isClose(outcome[0], [](Index at) { return at[0] + 1; }));
}
