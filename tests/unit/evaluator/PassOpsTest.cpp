// The forms that only passes make, and that no source can therefore test.
#include "tests/unit/Support.h"

namespace attile::test {
namespace {

using enum ElementType;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr llvm::StringLiteral kVisiting = R"(
  !x = !tile.tensor<rank 1, i64>
  !j = !tile.of<[j:2], i64>
  func.func @digits(%x: !x, %first: i64, %end: i64) -> !x {
    %c0 = arith.constant 0 : i64
    %c1 = arith.constant 1 : i64
    %c100 = arith.constant 100 : i64
    %n = tile.dim %x, 0 : !x
    %out = tile.alloc [%c1] : !x
    tile.grid %b = %c0 to %c1 : i64 {
      %all = tile.for %j0 = %c0 to %n tiles j:2 visiting %first to %end backward
          carrying(%digits = %c0) : i64 -> i64 {
        %j = tile.positions %j0 : i64 -> !j
        %values = tile.load %x[%j] : !x[!j] -> !j
        %ones = tile.map max %values, %c1 : (!j, i64) -> !j
        %sum = tile.reduce add %ones over j : !j -> i64
        %shifted = tile.map mul %digits, %c100 : (i64, i64) -> i64
        %next = tile.map add %shifted, %sum : (i64, i64) -> i64
        tile.yield %next : i64
      }
      tile.store %all, %out[%b] : i64, !x[i64]
    }
    return %out : !x
  })";

TEST(PassOps, LoopsVisitSomeTilesBackward) {
  const Tensor x = Tensor::of({7}, I64, {1, 2, 3, 4, 5, 6, 17});
  EXPECT_THAT(runIR(kVisiting, {x, 1, 4})[0].values(), ElementsAre(17'11'07));
  EXPECT_THAT(runIR(kVisiting, {x, 0, 1})[0].values(), ElementsAre(3));
  EXPECT_THAT(runIR(kVisiting, {x, 9, 2})[0].values(), ElementsAre(0));
  EXPECT_THAT(runIR(kVisiting, {x, 0, 5}).error, HasSubstr("visits tiles that do not exist"));
}

TEST(PassOps, NarrowIntegersWrap) {
  const Outcome outcome = runIR(R"(
    !x = !tile.tensor<rank 1, i32>
    !i = !tile.of<[i:?], i32>
    func.func @square(%x: !x) -> !x {
      %c0 = arith.constant 0 : i32
      %c3 = arith.constant 3 : i32
      tile.grid %i0 = %c0 to %c3 tiles i:? : i32 {
        %i = tile.positions %i0 : i32 -> !i
        %value = tile.load %x[%i] : !x[!i] -> !i
        %square = tile.map mul %value, %value : (!i, !i) -> !i
        %eighth = tile.map shr %square, %c3 : (!i, i32) -> !i
        tile.store %eighth, %x[%i] : !i, !x[!i]
      }
      return %x : !x
    })",
                                {Tensor::of({3}, I32, {-8, 65536, 65535})});
  EXPECT_THAT(outcome[0].values(), ElementsAre(8, 0, -16384));
}

TEST(PassOps, PartialReductionsAndAccumulatingProducts) {
  const Tensor x = Tensor::random({21}, F32, 1);
  const Outcome outcome = runIR(R"(
    !x = !tile.tensor<rank 1, f32>
    !j = !tile.of<[j:8], i64>
    !v = !tile.of<[j:8], f32>
    !parts = !tile.of<[part:6], f32>
    func.func @norms(%x: !x) -> !x {
      %c0 = arith.constant 0 : i64
      %c1 = arith.constant 1 : i64
      %c2 = arith.constant 2 : i64
      %zero = arith.constant 0.0 : f32
      %n = tile.dim %x, 0 : !x
      %out = tile.alloc [%c2] : !x
      tile.grid %b = %c0 to %c1 : i64 {
        %zeros = tile.broadcast %zero : f32 -> !parts
        %hoisted = tile.broadcast %zero : f32 -> !v
        %r:2 = tile.for %j0 = %c0 to %n tiles j:8 carrying(%sums = %zeros, %squares = %zero)
            : i64 -> (!parts, f32) {
          %j = tile.positions %j0 : i64 -> !j
          %loaded = tile.load %x[%j] : !x[!j] -> !v
          %padded = tile.padded %loaded along j : !v
          %v = tile.map add %padded, %hoisted : (!v, !v) -> !v
          %some = tile.reduce add %v over j : !v -> !parts
          %more = tile.map add %sums, %some : (!parts, !parts) -> !parts
          %product = tile.mma %v, %v over j into %squares : (!v, !v, f32) -> f32
          tile.yield %more, %product : !parts, f32
        }
        %sum = tile.reduce add %r#0 over part : !parts -> f32
        tile.store %sum, %out[%c0] : f32, !x[i64]
        tile.store %r#1, %out[%c1] : f32, !x[i64]
      }
      return %out : !x
    })",
                                {x});
  auto sumOfPowers = [&](Index index) {
    double sum = 0;
    for (const double value : x.values())
      sum += std::pow(value, index[0] + 1);
    return sum;
  };
  EXPECT_TRUE(isClose(outcome[0], sumOfPowers, 1e-6));
}

TEST(PassOps, SpeculationRunsItsBodyOnlyInDoubt) {
  const Outcome outcome = runIR(R"(
    !x = !tile.tensor<rank 1, i64>
    !i = !tile.of<[i:2], i64>
    !b = !tile.of<[i:2], i1>
    func.func @guess(%x: !x) -> !x {
      %c0 = arith.constant 0 : i64
      %n = tile.dim %x, 0 : !x
      tile.grid %i0 = %c0 to %n tiles i:2 : i64 {
        %i = tile.positions %i0 : i64 -> !i
        %value = tile.load %x[%i] : !x[!i] -> !i
        %doubt = tile.map le %value, %c0 : (!i, i64) -> !b
        %kept = tile.speculate %value unless %doubt : !i unless !b {
          tile.yield %i : !i
        }
        tile.store %kept, %x[%i] : !i, !x[!i]
      }
      return %x : !x
    })",
                                {Tensor::of({5}, I64, {7, 8, 9, -1, 6})});
  EXPECT_THAT(outcome[0].values(), ElementsAre(7, 8, 2, 3, 6));
}

} // namespace
} // namespace attile::test
