// Uses of softmax weights that `check-loops` must accept and `separate-accumulators` must preserve.
#include "compiler/analysis/Loops.h"
#include "dialects/tile/Builder.h"
#include "tests/unit/evaluator/Fixture.h"

#include <mlir/Pass/Pass.h>

namespace attile::test {
namespace {

/// Does what fusion relies on being able to do: gives each softmax weights that are off by a
/// factor, and takes that factor out of its accumulators after the loop.
struct Rescale : mlir::PassWrapper<Rescale, mlir::OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Rescale)

  void runOnOperation() override {
    float factor = 1;
    getOperation()->walk([&](tile::OnlineSoftmaxOp softmax) {
      auto scale = [](mlir::Value value, float by) {
        tile::Builder b(value.getDefiningOp());
        b.setInsertionPointAfterValue(value);
        mlir::Value scaled = b.mul(value, by);
        value.replaceAllUsesExcept(scaled, scaled.getDefiningOp());
      };
      auto loop = mlir::cast<tile::ForOp>(softmax->getParentOp());
      EXPECT_TRUE(classifyLoop(loop).isReduction());
      factor *= 2;
      for (mlir::BlockArgument accumulator : accumulatorsOf(softmax))
        scale(loop.getTiedLoopResult(accumulator), 1 / factor);
      scale(softmax.getWeights(), factor);
    });
  }
};

class SeparateAccumulators : public testing::TestWithParam<const char *> {};

TEST_P(SeparateAccumulators, LeavesSumsThatCanBeRescaled) {
  const std::string source = fmt::format(R"(
    @kernel
    def mixed(x, y, v):
        M, N = x.shape
        out, visits, e = empty((M, 3), f32), zeros((M, N), i32), arange(3)
        for b, i in grid(2, tiles(M // 2)):
            row = b * (M // 2) + i
            acc, other = x[row, e], 0.0
            for j in tiles(N):
                s, t, w = x[row, j], y[row, j], v[j, e]
                p, _ = online_softmax(s, over=j)
                r, _ = online_softmax(t, over=j)
                {}
            out[row, e] = acc + 3 * other
        return out, visits
    )",
                                         GetParam());
  const std::vector<Input> inputs = {Tensor::random({6, 11}, F32, 1),
                                     Tensor::random({6, 11}, F32, 2),
                                     Tensor::random({11, 3}, F32, 3)};
  auto passes = [](mlir::OpPassManager &manager) {
    addCheckPasses(manager);
    manager.addPass(std::make_unique<Rescale>());
  };
  const Outcome before = runSource(source, inputs),
                after = runSource(source, inputs, {.passes = passes, .evaluator = {.tileSize = 4}});
  EXPECT_TRUE(isClose(after[0], before[0], 1e-5)) << after.ir;
  EXPECT_TRUE(isClose(after[1], before[1])) << after.ir;
}

INSTANTIATE_TEST_SUITE_P(
    Transforms, SeparateAccumulators,
    testing::Values(
        "other += mma(p, w, over=j)", "acc += mma(p, w, over=j)",
        "acc -= mma(p, w, over=j); acc += mma(r, w, over=j); other += sum(p * s, over=j)",
        "other += mma(p, w, over=j) + sum(t, over=j)",
        "other += 2 * (sum(t * w, over=j) - mma(p, w, over=j)) / 3",
        "other += mma(p - 0.5 * r, w, over=j)", "other += mma(where(s > t, p, r), w, over=j)",
        "acc += mma(where(uniform(1, row, j) > 0.3, -p / 0.7, 0), w, over=j)",
        "acc += cumsum(mma(p * tanh(s), w, over=j), over=e)",
        "acc = where(e > 0, acc + mma(p, w, over=j), acc)",
        "term = mma(p, w, over=j); acc += term; other += term + mma(r, w, over=j)",
        R"(if b == 0:
                    visits[row, j] += 1
                    acc += mma(p, w, over=j)
                else:
                    acc += mma(r, w, over=j) + sum(s, over=j))",
        R"(for c in range(b + 2):
                    p = p * t
                    acc += mma(p, w, over=j) + c * sum(s, over=j)
                    if c == 1:
                        other += mma(r, w, over=j))",
        R"(inner = s
                for k in tiles(N):
                    u, _ = online_softmax(s * y[row, k], over=k)
                    inner += sum(u * x[row, k], over=k)
                acc += mma(p * inner, w, over=j))"));

} // namespace
} // namespace attile::test
