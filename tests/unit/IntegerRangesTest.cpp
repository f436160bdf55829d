#include "compiler/analysis/IntegerRanges.h"
#include "tests/unit/RandomIndices.h"

using namespace attile;
using namespace attile::test;
using tile::Function;

TEST(IntegerRanges, HoldEveryResultOfEveryFunction) {
  RandomIndices random(1);
  auto anyRange = [&] {
    const auto [lo, hi] = std::minmax({random.number(), random.number()});
    return IntegerRange{lo, random.between(0, 3) ? hi : lo};
  };
  auto samplesOf = [&](IntegerRange range) {
    std::vector<int64_t> samples{range.lo, range.hi, -1, 0, 1, 63, 64, random.number()};
    for (int64_t &sample : samples)
      sample = std::clamp(sample, range.lo, range.hi);
    return samples;
  };
  for (Function f : llvm::enum_seq_inclusive(Function::Add, Function::Shr,
                                             llvm::force_iteration_on_noniterable_enum))
    for (int trial = 0; trial < 2000 && f != Function::Select; ++trial) {
      const IntegerRange operands[] = {anyRange(), anyRange()};
      const IntegerRange range =
          applyToRanges(f, llvm::ArrayRef(operands, tile::arityOf(f))).value_or(IntegerRange());
      for (const int64_t a : samplesOf(operands[0]))
        for (const int64_t b : samplesOf(operands[1])) {
          const int64_t result = tile::applyToIntegers(f, a, b);
          ASSERT_TRUE(range.contains({result, result}))
              << stringifyFunction(f).str() << " of " << a << " and " << b;
        }
    }
}

TEST(NarrowIntegers, ComparesPositionsNearTheEndsOf32Bits) {
  const char *source = R"(
    @kernel
    def f(ends):
        out = zeros((20, 20), i32)
        for _ in grid(1):
            rows, keys, shift = ends[0], ends[1], ends[2] - ends[3]
            for i in grid(tiles(rows, rows + 20, size=8)):
                for j in tiles(keys, keys + 20, size=16):
                    out[i - rows, j - keys] = (j - keys <= i - rows + shift) + 2 * (j > i) + 4 * (shift == j)
        return out
  )";
  for (int seed = 0; seed < 40; ++seed) {
    RandomIndices random(seed);
    const Tensor ends({4}, ElementType::I32, [&](Index) {
      return random.oneOf({0, 0, INT32_MAX - 9, INT32_MIN}) + random.between(0, 9);
    });
    const Outcome after = runSource(source, {ends}, {.pipeline = "func.func(narrow-integers)"});
    ASSERT_TRUE(isClose(after[0], [&](Index at) {
      const double i = ends(0) + at[0], j = ends(1) + at[1], shift = ends(2) - ends(3);
      return (at[1] <= at[0] + shift) + 2 * (j > i) + 4 * (shift == j);
    })) << after.ir;
  }
}

TEST(NarrowIntegers, KeepsTheValueOfRandomExpressions) {
  int narrowed = 0;
  constexpr int kTrials = 300;
  for (int seed = 0; seed < kTrials; ++seed) {
    RandomIndices random(seed);
    // Each half of a result is exact in a double.
    const std::string source =
        fmt::format(R"(
      @kernel
      def f(x, small, wide, a, b):
          M, N = x.shape
          low, high = zeros((M, N), i32), zeros((M, N), i32)
          for i in grid(tiles(M, size=8)):
              for j in tiles({}, N, size=16):
                  value = {}
                  low[i, j] = value
                  high[i, j] = value >> 32
          return low, high
    )",
                    random.oneOf({"0", "-5", "maximum(a, -9)"}), random.integer(3));
    const std::vector<Input> inputs{Tensor({11, 21}, ElementType::F32),
                                    random.table(ElementType::I32), random.table(ElementType::I64),
                                    random.number(), random.number()};
    const Outcome before = runSource(source, inputs);
    const Outcome after = runSource(source, inputs, {.pipeline = "func.func(narrow-integers)"});
    ASSERT_EQ(before.error + after.error, "") << source;
    ASSERT_TRUE(isClose(after[0], before[0])) << source << after.ir;
    ASSERT_TRUE(isClose(after[1], before[1])) << source << after.ir;
    narrowed += after.ir != before.ir;
  }
  EXPECT_GT(narrowed, kTrials / 2);
}
