// Tensors, loads, stores, grids and errors at run time.
#include "tests/unit/evaluator/Fixture.h"

#include <sys/mman.h>

namespace attile::test {
namespace {

using Memory = AtEachTileSize;
INSTANTIATE_TEST_SUITE_P(Evaluator, Memory, tileSizes());

constexpr llvm::StringLiteral kCopy = R"(
  @kernel
  def copy(x, y):
      for i, j in grid(tiles(x.shape[0]), tiles(x.shape[1])):
          y[i, j] = x[i, j]
      return y
  )";

TEST_P(Memory, EveryTypeAtAnyStridesAndAlignment) {
  for (const ElementType type : {F32, F16, BF16, E4M3, E5M2, I64, I32, I8, U8, Bool}) {
    const int64_t bytes = bytesOf(type);
    const Tensor source({200}, type), target({200}, type);
    for (const Tensor &x : {source.view({9, 5}, {1, 18}, 1), source.view({9, 5}, {0, 2}, bytes),
                            source.view({9, 5}, {-5, -1}, 100 * bytes + 3)}) {
      x.fill([](Index at) { return (at[0] * 5 + at[1]) % 7; });
      const Tensor y = target.view({9, 5}, {11, 2}, 1);
      EXPECT_TRUE(isClose(run(kCopy, {x, y})[0], x));
      EXPECT_TRUE(isClose(target.view({9, 5}, {11, 2}, 1 + bytes), Tensor({9, 5}, type)));
    }
  }
}

TEST_P(Memory, OffsetsPast32Bits) {
  // Only the pages that are touched are ever backed by memory.
  constexpr int64_t kStride = int64_t{1} << 30, kBytes = 3 * kStride * 4;
  void *pages = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(pages, MAP_FAILED);
  const Tensor x = Tensor::random({3, 4}, F32, 1);
  const Tensor far =
      x.view({3, 4}, {kStride, 1},
             reinterpret_cast<intptr_t>(pages) - reinterpret_cast<intptr_t>(x.argument().data));
  EXPECT_TRUE(isClose(run(kCopy, {x, far})[0], x));
  EXPECT_TRUE(isClose(run(kCopy, {far, Tensor({3, 4}, F32)})[0], x));
  munmap(pages, kBytes);
}

TEST_P(Memory, EachSubscriptIsCheckedAgainstItsOwnDimension) {
  const Tensor x = Tensor::of({2, 3}, F32, {1, 2, 3, 4, 5, 6});
  const Tensor rows = Tensor::of({6}, I64, {1, -1, 2, 0, 1, 0x1p62});
  const Tensor columns = Tensor::of({6}, I8, {2, 0, 0, 3, -1, 0});
  const Outcome outcome = run(R"(
    @kernel
    def gather(x, rows, columns):
        out = empty(rows.shape, f32)
        for i in grid(tiles(rows.shape[0])):
            out[i] = x[rows[i], columns[i]]
            x[rows[i], columns[i]] = 9
        return out
    )",
                              {x, rows, columns});
  EXPECT_THAT(outcome[0].values(), ElementsAre(6, 0, 0, 0, 0, 0));
  EXPECT_THAT(x.values(), ElementsAre(1, 2, 3, 4, 5, 9));
}

TEST_P(Memory, AtomicAddsAndLaterGrids) {
  const Tensor x({100}, I32, [](Index at) { return at[0] * at[0] % 5; });
  const Outcome outcome = run(R"(
    @kernel
    def shares(x):
        counts, total = zeros((5,), i32), full((), 0.5, f32)
        for i in grid(tiles(x.shape[0])):
            counts[x[i]] += 1
            total[()] += sum(x[i], over=i)
        out = empty((5,), f32)
        for k in grid(5):
            out[k] = counts[k] + total[()]
        return out
    )",
                              {x});
  EXPECT_THAT(outcome[0].values(), ElementsAre(220.5, 240.5, 200.5, 200.5, 240.5));
}

TEST_P(Memory, APointSeesItsOwnStores) {
  const Outcome outcome = run(R"(
    @kernel
    def fibonacci(n):
        out = full((n,), 1, i64)
        for _ in grid(1):
            for c in range(2, n):
                out[c] = out[c - 1] + out[c - 2]
        return out
    )",
                              {7});
  EXPECT_THAT(outcome[0].values(), ElementsAre(1, 1, 2, 3, 5, 8, 13));
}

TEST_P(Memory, InnerGridsTakeLoadedBounds) {
  const Outcome outcome = run(R"(
    @kernel
    def number(offsets, n):
        out = full((n,), -1, i32)
        for b in grid(offsets.shape[0] - 1):
            for i in grid(tiles(offsets[b], offsets[b + 1])):
                out[i] = 10 * b + i - offsets[b]
        return out
    )",
                              {Tensor::of({5}, I32, {1, 1, 4, 6, 2}), 7});
  EXPECT_THAT(outcome[0].values(), ElementsAre(-1, 10, 11, 12, 20, 21, -1));
}

TEST_P(Memory, AssertsSayWhereTheyFailed) {
  constexpr llvm::StringLiteral kSource = R"(
    @kernel
    def checked(x, y):
        N, = x.shape
        N, = y.shape
        assert N > 1, "too short"
        for i in grid(tiles(N)):
            assert all(x[i] > 0, over=i), "not positive"
        return x
    )";
  auto errorOf = [&](const std::vector<double> &values, int64_t other) {
    return run(kSource, {Tensor::of({std::ssize(values)}, F32, values), Tensor({other}, F32)})
        .error;
  };
  EXPECT_EQ(errorOf({1, 2, 3}, 3), "");
  EXPECT_THAT(errorOf({1, 2, 3}, 4), testing::ContainsRegex("test.attile:5:.*[34] and [34]"));
  EXPECT_THAT(errorOf({1}, 1), testing::ContainsRegex("test.attile:6:.*too short"));
  EXPECT_THAT(errorOf({1, 2, 0}, 3), testing::ContainsRegex("test.attile:8:.*not positive"));
}

TEST(Limits, AllocationsThatCannotBeMade) {
  constexpr llvm::StringLiteral kSource = R"(
    @kernel
    def allocate(m, n):
        return empty((m, n), f32)
    )";
  EXPECT_THAT(runSource(kSource, {0, INT64_MAX})[0].shape(), ElementsAre(0, INT64_MAX));
  EXPECT_THAT(runSource(kSource, {0, -1}).error, testing::ContainsRegex("attile:4:.*negative"));
  EXPECT_THAT(runSource(kSource, {1L << 31, 1L << 31}).error, HasSubstr("does not fit 64 bits"));
  EXPECT_THAT(runSource(kSource, {1L << 20, 1L << 20}).error, HasSubstr("no room"));
}

TEST(Limits, ATileTooLargeToHold) {
  const Outcome outcome = runSource(R"(
    @kernel
    def huge():
        out, a, b, c = empty((1,), i64), arange(1024), arange(1024), arange(1024)
        for k in grid(1):
            out[k] = sum(a * b * c, over=(a, b, c))
        return out
    )",
                                    {});
  EXPECT_THAT(outcome.error, testing::ContainsRegex("attile:6:.*tile"));
}

TEST(Threads, CoverALargeGridAndReportItsFirstFailure) {
  constexpr llvm::StringLiteral kSource = R"(
    @kernel
    def number(B, H, limit):
        out = empty((B, H), i32)
        for b, h in grid(B, H):
            assert b * H + h != limit, "first"
            assert b * H + h <= limit, "later"
            out[b, h] = b * H + h
        return out
    )";
  for (const auto [batch, heads] : {std::array{70'000, 1}, {1, 70'000}}) {
    EXPECT_TRUE(isClose(runSource(kSource, {batch, heads, 70'000})[0],
                        [](Index at) { return at[0] + at[1]; }));
    EXPECT_THAT(runSource(kSource, {batch, heads, 5'000}).error, HasSubstr("first"));
  }
}

} // namespace
} // namespace attile::test
