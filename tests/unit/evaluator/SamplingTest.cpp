// A sampled run must agree with a full one wherever it claims to.
#include "tests/unit/evaluator/Fixture.h"

namespace attile::test {
namespace {

constexpr int64_t kRows = 300, kColumns = 40;

RunOptions sampling(uint64_t seed, int64_t budget) {
  return {.evaluator = {.sampling = Sampling{seed, budget}}};
}

/// Runs `body`, which returns one tensor, in full and sampled. Gives what the sample determined.
Determined sample(std::string_view body, uint64_t seed = 1, int64_t budget = 100'000) {
  const std::string source = fmt::format(R"(
      @kernel
      def sampled(x):
        M, N = x.shape{})",
                                         body);
  const Tensor x = Tensor::random({kRows, kColumns}, F32, 1);
  const Outcome part = runSource(source, {x.clone()}, sampling(seed, budget));
  const std::vector<double> full = runSource(source, {x})[0].values(), got = part[0].values();
  const Determined &determined = part.determinedResults.at(0);
  EXPECT_EQ(determined.size(), full.size());
  for (size_t element = 0; element < full.size(); ++element)
    if (determined[element])
      EXPECT_NEAR(got[element], full[element], 1e-3) << "element " << element;
  return determined;
}

MATCHER(isPartial, "") { return llvm::is_contained(arg, true) && llvm::is_contained(arg, false); }
MATCHER(isComplete, "") { return !llvm::is_contained(arg, false); }

constexpr std::string_view kDouble = R"(
        out = zeros((M, N), f32)
        for i, j in grid(M, tiles(N)):
            out[i, j] = 2 * x[i, j]
        return out)";

TEST(Sampling, TakesTheFirstAndLastPointsAndASeededChoice) {
  const Determined determined = sample(kDouble);
  EXPECT_THAT(determined, isPartial());
  EXPECT_EQ(determined, sample(kDouble));
  EXPECT_NE(determined, sample(kDouble, 2));
  const Determined least = sample(kDouble, 1, 0);
  EXPECT_TRUE(least.front() && least.back());
  EXPECT_LT(llvm::count(least, true), llvm::count(determined, true));
}

TEST(Sampling, CoversAGridThatFitsTheBudget) {
  EXPECT_THAT(sample(kDouble, 1, Sampling().budget), isComplete());
}

TEST(Sampling, RunsInFullWhatALaterGridReads) {
  EXPECT_THAT(sample(R"(
        scratch, out = empty((M, N), f32), empty((M, N), f32)
        for i, j in grid(M, tiles(N)):
            scratch[i, j] = 2 * x[i, j]
        for i, j in grid(M, tiles(N)):
            out[i, j] = scratch[(i * 7 + 5) % M, j]
        return out)"),
              isPartial());
}

TEST(Sampling, RunsAtomicAddsAndTheirZerosInFull) {
  EXPECT_THAT(sample(R"(
        out = zeros((M, N), f32)
        for i, j in grid(M, tiles(N)):
            out[i // 2, j] += x[i, j]
        return out)"),
              isComplete());
}

TEST(Sampling, RunsInFullAnInnerGridThatOverwrites) {
  EXPECT_THAT(sample(R"(
        out = empty((M, N), f32)
        for i in grid(M):
            out[i, arange(N)] = 0
            for j in grid(N):
                out[i, j] = x[i, j]
        return out)"),
              isComplete());
}

TEST(Sampling, ClaimsNothingThatWasNeverStored) {
  const Determined determined = sample(R"(
        out = empty((4,), f32)
        for i in grid(2):
            out[2 * i] = x[i, 0]
        return out)");
  EXPECT_THAT(determined, ElementsAre(true, false, true, false));
}

TEST(Sampling, ReportsOnUpdatedArguments) {
  constexpr llvm::StringLiteral kSource = R"(
    @kernel
    def update(unused, x, y):
        for i in grid(x.shape[0]):
            y[i] = y[i] + x[i]
    )";
  const Tensor x({kRows}, F32, [](Index at) { return at[0] + 1; }), y = x.clone();
  const Outcome outcome = runSource(kSource, {{}, x, y}, sampling(1, 20'000));
  ASSERT_EQ(outcome.error, "");
  ASSERT_THAT(outcome.determinedArguments,
              ElementsAre(testing::IsEmpty(), testing::IsEmpty(), isPartial()));
  for (int64_t i = 0; i < kRows; ++i)
    EXPECT_EQ(y(i), x(i) * (outcome.determinedArguments[2][i] ? 2 : 1));
}

} // namespace
} // namespace attile::test
