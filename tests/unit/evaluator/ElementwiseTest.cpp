// Element-wise operations and casts, against float64 and 128-bit integers.
#include "tests/unit/evaluator/Fixture.h"

namespace attile::test {
namespace {

/// Runs `expression` of `a` and `b` on every pair of elements.
Outcome runOnPairs(std::string_view expression, const Tensor &x, const Tensor &y,
                   ElementType type) {
  return runSource(fmt::format(R"(
    @kernel
    def pairs(x, y, dtype):
        out = empty((x.shape[0], y.shape[0]), dtype)
        for i, j in grid(tiles(x.shape[0]), tiles(y.shape[0])):
            a, b = x[i], y[j]
            out[i, j] = {}
        return out
    )",
                               expression),
                   {x, y, type}, {.evaluator = {.tileSize = 5}});
}

Tensor listOf(ElementType type, const std::vector<double> &values) {
  return Tensor::of({std::ssize(values)}, type, values);
}

struct Case {
  const char *expression;
  double (*reference)(double, double);
};

void expectAll(const Tensor &x, ElementType type, double tolerance, llvm::ArrayRef<Case> cases) {
  for (const auto &[expression, reference] : cases)
    EXPECT_TRUE(isClose(
        runOnPairs(expression, x, x, type)[0],
        [&](Index at) { return reference(x(at[0]), x(at[1])); }, tolerance))
        << expression;
}

#define CASE(expression, reference)                                                                \
  Case {                                                                                           \
    expression, [](double a, double b) -> double { return reference; }                             \
  }

double floorDiv(double a, double b) { return b == 0 ? 0 : std::floor(a / b); }
double floorMod(double a, double b) { return b == 0 ? 0 : a - b * std::floor(a / b); }

TEST(Elementwise, FloatFunctions) {
  expectAll(listOf(F32, {-kInf, -30, -2.5, -1, -1e-3, 0, 0.25, 1, 3.5, 20, kInf, kNaN}), F32, 1e-6,
            {CASE("a + b", a + b),
             CASE("a - b", a - b),
             CASE("a * b", a * b),
             CASE("a / b", a / b),
             CASE("-a", -a),
             CASE("+a", a),
             CASE("a ** 2", a * a),
             CASE("abs(a)", std::abs(a)),
             CASE("floor(a)", std::floor(a)),
             CASE("ceil(a)", std::ceil(a)),
             CASE("exp(a)", std::exp(a)),
             CASE("exp2(a)", std::exp2(a)),
             CASE("expm1(a)", std::expm1(a)),
             CASE("log(a)", std::log(a)),
             CASE("log2(a)", std::log2(a)),
             CASE("log1p(a)", std::log1p(a)),
             CASE("sqrt(a)", std::sqrt(a)),
             CASE("rsqrt(a)", 1 / std::sqrt(a)),
             CASE("tanh(a)", std::tanh(a)),
             CASE("sigmoid(a)", 0.5 + 0.5 * std::tanh(a / 2)),
             CASE("softplus(a)", std::log(1 + std::exp(a))),
             CASE("erf(a)", std::erf(a)),
             CASE("sin(a)", std::sin(a)),
             CASE("cos(a)", std::cos(a)),
             CASE("detach(a)", a),
             CASE("logaddexp(a, b)", std::log(std::exp(a) + std::exp(b))),
             CASE("minimum(a, b)", std::isunordered(a, b) ? kNaN : std::min(a, b)),
             CASE("maximum(a, b)", std::isunordered(a, b) ? kNaN : std::max(a, b)),
             CASE("clamp(a, -1, 2)", std::clamp(a, -1., 2.)),
             CASE("where(a < b, a, -inf)", a < b ? a : -kInf),
             CASE("a if a >= b else 7", a >= b ? a : 7)});
  expectAll(listOf(F32, {-7.5, -2, 0, 0.5, 3, 6}), F32, 1e-6,
            {CASE("a // b", floorDiv(a, b)), CASE("a % b", floorMod(a, b)),
             CASE("a ** b", std::pow(a, b))});
}

TEST(Elementwise, ComparisonsAndLogic) {
  expectAll(listOf(F32, {-kInf, -1, 0, 1, 2, kNaN}), Bool, 0,
            {CASE("a == b", a == b), CASE("a != b", a != b), CASE("a < b", a < b),
             CASE("a <= b", a <= b), CASE("a > b", a > b), CASE("a >= b", a >= b),
             CASE("-1 <= a < b", -1 <= a && a < b), CASE("a > 0 and b > 0", a > 0 && b > 0),
             CASE("a > 0 or b > 0", a > 0 || b > 0), CASE("not a > b", !(a > b)),
             CASE("~(a > b)", !(a > b)), CASE("(a > 0) ^ (b > 0)", (a > 0) != (b > 0)),
             CASE("(a > 0) & (b > 0) | (a == b)", (a > 0 && b > 0) || a == b)});
}

TEST(Elementwise, IntegerFunctions) {
  const Tensor x = listOf(I8, {-128, -7, -2, -1, 0, 1, 3, 8, 40, 127});
  expectAll(x, I64, 0,
            {CASE("a + b", a + b), CASE("a - b", a - b), CASE("a * b", a * b), CASE("-a", -a),
             CASE("a // b", floorDiv(a, b)), CASE("a % b", floorMod(a, b)),
             CASE("cdiv(a, b)", b == 0 ? 0 : std::ceil(a / b)), CASE("a ** 3", a * a * a),
             CASE("abs(a)", std::abs(a)), CASE("minimum(a, b)", std::min(a, b)),
             CASE("maximum(a, b)", std::max(a, b)), CASE("~a", -a - 1),
             CASE("a & b", int(a) & int(b)), CASE("a | b", int(a) | int(b)),
             CASE("a ^ b", int(a) ^ int(b)), CASE("a << b", b < 0 || b > 63 ? 0 : a * std::exp2(b)),
             CASE("a >> b", std::floor(a / std::exp2(b < 0 || b > 63 ? 64 : b))),
             CASE("(a > 0) + (b > 0)", (a > 0) + (b > 0))});
  expectAll(x, F32, 1e-6,
            {CASE("a / b", a / b), CASE("a + 0.5", a + 0.5), CASE("log(a)", std::log(a))});
}

TEST(Elementwise, IntegersWrapAtSixtyFourBits) {
  expectAll(listOf(I64, {-0x1p63, -0x1p62, -1, 4, 0x1p62}), I64, 0,
            {CASE("a * b", int64_t(__int128(a) * __int128(b))),
             CASE("a + b", int64_t(__int128(a) + __int128(b))),
             CASE("a // -1", int64_t(-__int128(a)))});
}

TEST(Elementwise, CastsRoundAndSaturate) {
  auto expectCast = [](const char *name, ElementType type, const std::vector<double> &from,
                       const std::vector<double> &to) {
    const Tensor x = listOf(F32, from), one = listOf(F32, {0});
    const ElementType wide = type >= I64 ? I64 : F32;
    auto expected = [&](Index at) { return to[at[0]]; };
    EXPECT_TRUE(isClose(runOnPairs(fmt::format("a.to({})", name), x, one, wide)[0], expected))
        << name;
    EXPECT_TRUE(isClose(runOnPairs("a", x, one, type)[0], expected)) << "a store of " << name;
  };
  expectCast("bf16", BF16, {257, 259, 3.4e38, kNaN}, {256, 260, kInf, kNaN});
  expectCast("f16", F16, {2049, 2051, 65519, -65520, 0x1p-25}, {2048, 2052, 65504, -kInf, 0});
  expectCast("e4m3", E4M3, {17, 19, 1e9, -kInf, kNaN}, {16, 20, 448, -448, kNaN});
  expectCast("e5m2", E5M2, {9, 11, kInf, kNaN}, {8, 12, 57344, kNaN});
  expectCast("i8", I8, {-1e9, -3, 200, kInf, kNaN}, {-128, -3, 127, 127, 0});
  expectCast("u8", U8, {-3, 200, 300, kNaN}, {0, 200, 255, 0});
  expectCast("i32", I32, {-kInf, 5, 3e9, kNaN}, {-0x1p31, 5, 0x1p31 - 1, 0});
  expectCast("i64", I64, {-kInf, 0x1p40, kNaN}, {-0x1p63, 0x1p40, 0});
  expectCast("bool", Bool, {0, 0.5, -2}, {0, 1, 1});
}

TEST(Elementwise, UniformIsAFunctionOfItsArguments) {
  const Tensor x({60}, I64, [](Index at) { return at[0]; });
  const Tensor numbers = runOnPairs("uniform(7, a, b)", x, x, F32)[0];
  EXPECT_TRUE(isClose(runOnPairs("uniform(7, i, j)", x, x, F32)[0], numbers));
  EXPECT_FALSE(isClose(runOnPairs("uniform(8, i, j)", x, x, F32)[0], numbers, 0.5));
  std::array<int, 6> counts = {};
  for (const double number : numbers.values()) {
    ASSERT_TRUE(number >= 0 && number < 1);
    ++counts[static_cast<size_t>(number * 6)];
  }
  // 600 are expected in each, with a standard deviation of 22.
  EXPECT_THAT(counts, testing::Each(testing::AllOf(testing::Gt(500), testing::Lt(700))));
}

} // namespace
} // namespace attile::test
