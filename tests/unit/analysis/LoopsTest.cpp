#include "compiler/analysis/Loops.h"
#include "tests/unit/evaluator/Fixture.h"

namespace attile::test {
namespace {

/// For each loop in `body`, outermost first: the kinds of its variables, or what makes it a scan.
std::vector<std::string> classify(std::string_view body) {
  auto source = llvm::cantFail(SourceModule::fromText(fmt::format(R"(
      @kernel
      def loops(x, y):
        for b in grid(4):
          a = x[b]{}
          x[b] = a)",
                                                                  body),
                                                      "test.attile"));
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  const Tensor x({4}, F32), y({4}, F32);
  auto module =
      llvm::cantFail(source.emit(context, source.kernels()[0], {x.argument(), y.argument()}));
  std::vector<std::string> loops;
  module->walk<mlir::WalkOrder::PreOrder>([&](mlir::LoopLikeOpInterface loop) {
    if (mlir::isa<tile::GridOp>(*loop))
      return;
    constexpr const char *kKinds[] = {"none", "sum", "max", "min", "and", "or", "lse"};
    const LoopInfo info = classifyLoop(loop);
    std::string &text = loops.emplace_back(info.scanReason);
    if (info.isReduction())
      for (const LoopVariable &variable : info.variables)
        text +=
            fmt::format("{}*{}", kKinds[static_cast<int>(variable.kind)], variable.updates.size());
  });
  return loops;
}

std::vector<std::string> classifyStep(std::string_view statement) {
  return classify(fmt::format("\n          for j in tiles(4): {}", statement));
}

TEST(Loops, Accumulations) {
  EXPECT_THAT(classifyStep("a += sum(y[j], over=j); a -= 1"), ElementsAre("sum*2"));
  EXPECT_THAT(classifyStep("a = maximum(max(y[j], over=j), a)"), ElementsAre("max*1"));
  EXPECT_THAT(classifyStep("a = where(b > 0, minimum(a, 1), a)"), ElementsAre("min*1"));
  EXPECT_THAT(classifyStep("y[j] = x[j]"), ElementsAre(""));
  EXPECT_THAT(classifyStep("y[0] += sum(x[j], over=j)"), ElementsAre(""));
}

TEST(Loops, Scans) {
  for (const char *step : {"a = a * 2", "a += a", "a = 1 - a", "y[j] = a; a += 1",
                           "a += sum(y[j], over=j) * a", "a = where(a > 0, a + 1, a)"})
    EXPECT_THAT(classifyStep(step), ElementsAre(HasSubstr("reads a variable"))) << step;
  for (const char *step : {"a = sum(y[j], over=j)", "a = where(b > 0, a + 1, 0)"})
    EXPECT_THAT(classifyStep(step), ElementsAre(HasSubstr("overwrites"))) << step;
  EXPECT_THAT(classifyStep("a = maximum(a + 1, 0)"), ElementsAre(HasSubstr("two different ways")));
  EXPECT_THAT(classifyStep("y[j] = y[j - 1]"), ElementsAre(HasSubstr("loads a tensor")));
  EXPECT_THAT(classifyStep("y[b] = sum(x[j], over=j)"), ElementsAre(HasSubstr("same place")));
  EXPECT_THAT(classifyStep("y[j] = 0; y[j + 1] += 1"), ElementsAre(HasSubstr("also adds")));
}

TEST(Loops, EachOfANestIsClassifiedOnItsOwn) {
  EXPECT_THAT(classify(R"(
          for c in range(b):
            for j in tiles(c):
              if c > 1:
                a += sum(y[j], over=j)
              else:
                a -= sum(x[j], over=j))"),
              ElementsAre("sum*2", "sum*2"));
  EXPECT_THAT(classify(R"(
          for c in range(b):
            a *= 0.5
            for j in tiles(c):
              a += sum(y[j], over=j))"),
              ElementsAre(HasSubstr("reads a variable"), "sum*1"));
  EXPECT_THAT(classify(R"(
          for j in tiles(b):
            power = y[j]
            for c in range(b):
              power *= power
            a += sum(power, over=j))"),
              ElementsAre("sum*1", HasSubstr("reads a variable")));
}

} // namespace
} // namespace attile::test
