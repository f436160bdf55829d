// Runs each test of the evaluator at several tile sizes, with and without the checking passes.
#pragma once

#include "compiler/Pipeline.h"
#include "tests/unit/Support.h"

#include <fmt/format.h>

namespace attile::test {

using enum ElementType;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

class AtEachTileSize : public testing::TestWithParam<std::tuple<int, bool>> {
protected:
  static Outcome run(llvm::StringRef source, llvm::ArrayRef<Input> inputs) {
    RunOptions options;
    options.evaluator.tileSize = std::get<0>(GetParam());
    if (std::get<1>(GetParam()))
      options.passes = addCheckPasses;
    return runSource(source, inputs, options);
  }
};

inline auto tileSizes() {
  return testing::Values(std::tuple(1, true), std::tuple(7, false), std::tuple(16, true),
                         std::tuple(64, false));
}

/// The sum of `term(0)` to `term(count - 1)`.
inline double sumOf(int64_t count, llvm::function_ref<double(int64_t)> term) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i)
    sum += term(i);
  return sum;
}

/// The softmax of one row, in float64.
struct Softmax {
  Softmax(int64_t count, llvm::function_ref<double(int64_t)> score) {
    double top = -kInf;
    for (int64_t j = 0; j < count; ++j) {
      weights.push_back(score(j));
      top = std::isnan(weights[j]) || weights[j] > top ? weights[j] : top;
    }
    const double total = sumOf(count, [&](int64_t j) { return std::exp(weights[j] - top); });
    for (double &weight : weights)
      weight = top == -kInf ? 0 : std::exp(weight - top) / total;
    lse = top == -kInf ? top : top + std::log(total);
  }

  double average(llvm::function_ref<double(int64_t)> value) const {
    return sumOf(std::ssize(weights), [&](int64_t j) { return weights[j] * value(j); });
  }

  std::vector<double> weights;
  double lse;
};

} // namespace attile::test
