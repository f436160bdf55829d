// run-attention: runs a program from `attile-opt --emit=program` that computes full attention, and
// checks it against float64. It is for IR that no source stands behind, and links no compiler.
//
// The program takes q, k and v as bf16[batch, tokens, heads, 128], and gives `out` and `lse`.
#include "runtime/Errors.h"
#include "runtime/Views.h"
#include "runtime/gpu/GraphTimer.h"
#include "runtime/gpu/Launcher.h"

#include <llvm/ADT/bit.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/MemoryBuffer.h>

#include <numeric>
#include <random>

using namespace attile;
using namespace attile::runtime;
namespace cl = llvm::cl;

namespace {

cl::opt<std::string> path(cl::Positional, cl::desc("PROGRAM"), cl::Required);
cl::opt<bool> onGpu("gpu", cl::desc("Run a large problem on the GPU, not a small one emulated"));
cl::opt<bool> timed("time", cl::desc("With --gpu, also print the speed"));

constexpr int64_t kFeatures = 128;
constexpr int64_t kRowsChecked = 512;
/// Weights and results are each rounded to bf16, with a relative error of up to 2^-8.
constexpr double kOutTolerance = 0x1p-8, kLseTolerance = 1e-4;

struct Shape {
  int64_t batch, tokens, heads;

  int64_t rows() const { return batch * tokens * heads; }
  int64_t firstOf(int64_t b, int64_t token, int64_t h) const {
    return ((b * tokens + token) * heads + h) * kFeatures;
  }
};

using Bf16s = std::vector<uint16_t>;

double valueOf(uint16_t bits) { return llvm::bit_cast<float>(uint32_t{bits} << 16); }

Bf16s randomTensor(Shape shape, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Bf16s tensor(shape.rows() * kFeatures);
  for (uint16_t &bits : tensor)
    bits = llvm::bit_cast<uint32_t>(normal(random)) >> 16;
  return tensor;
}

struct Problem {
  Shape shape;
  Bf16s q = randomTensor(shape, 1), k = randomTensor(shape, 2), v = randomTensor(shape, 3);

  /// Adds one row of the output to `out`, and gives its log-sum-exp.
  double solve(int64_t b, int64_t i, int64_t h, std::span<double> out) const {
    std::vector<double> weights(shape.tokens);
    for (int64_t j = 0; j < shape.tokens; ++j) {
      double score = 0;
      for (int64_t d = 0; d < kFeatures; ++d)
        score += valueOf(q[shape.firstOf(b, i, h) + d]) * valueOf(k[shape.firstOf(b, j, h) + d]);
      weights[j] = std::exp(score / std::sqrt(kFeatures));
    }
    const double total = std::reduce(weights.begin(), weights.end());
    for (int64_t j = 0; j < shape.tokens; ++j)
      for (int64_t e = 0; e < kFeatures; ++e)
        out[e] += weights[j] / total * valueOf(v[shape.firstOf(b, j, h) + e]);
    return std::log(total);
  }

  bool check(const Bf16s &out, const std::vector<float> &lse) const {
    std::mt19937 random(0);
    double errors = 0, squares = 0, lseErrors = 0;
    for (int64_t sample = 0; sample < kRowsChecked; ++sample) {
      auto below = [&](int64_t end) { return static_cast<int64_t>(random()) % end; };
      const int64_t b = below(shape.batch), i = below(shape.tokens), h = below(shape.heads);
      std::array<double, kFeatures> row = {};
      const double expected = solve(b, i, h, row);
      lseErrors += std::pow(lse[(b * shape.heads + h) * shape.tokens + i] - expected, 2);
      for (int64_t e = 0; e < kFeatures; ++e) {
        errors += std::pow(valueOf(out[shape.firstOf(b, i, h) + e]) - row[e], 2);
        squares += row[e] * row[e];
      }
    }
    const double outError = std::sqrt(errors / squares);
    const double lseError = std::sqrt(lseErrors / kRowsChecked);
    const bool passed = outError <= kOutTolerance && lseError <= kLseTolerance;
    fmt::print("{}: RMS error of {:.1e} in out (relative) and {:.1e} in lse\n",
               passed ? "passed" : "failed", outError, lseError);
    return passed;
  }
};

/// The median seconds of one call.
double time(Gpu &gpu, llvm::function_ref<void(Stream)> call) {
  constexpr int kCalls = 10;
  GraphTimer timer(gpu);
  timer.capture([&] {
    for (int done = 0; done < kCalls; ++done)
      call(timer.stream());
  });
  std::array<double, 15> seconds;
  std::ranges::generate(seconds, [&] { return timer.replay() / kCalls; });
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

bool run(const Program &program, Gpu &gpu, const Problem &problem) {
  const Gpu::Scope scope(gpu);
  auto allocate = [&](int64_t bytes) {
    void *data = gpu.allocate(bytes, nullptr);
    if (!data)
      fail("the GPU has no room for {} bytes", bytes);
    return data;
  };
  const auto [batch, tokens, heads] = problem.shape;
  const Dimensions sizes = {batch, tokens, heads, kFeatures};
  const int64_t bytes = contiguousBytes(toDataType(ElementType::BF16), sizes);
  std::vector<Argument> arguments;
  std::vector<void *> inputs, allocations;
  for (const Bf16s *input : {&problem.q, &problem.k, &problem.v}) {
    void *data = inputs.emplace_back(allocate(bytes));
    gpu.driver.copyToDevice(data, input->data(), bytes, nullptr);
    arguments.emplace_back(
        TensorArgument{data, ElementType::BF16, sizes, contiguousStrides(sizes)});
  }

  Launcher launcher(gpu, program,
                    valueOrThrow(program.manifest.plan(arguments, gpu.target().multiprocessors)),
                    arguments.size());
  for (const Plan::Allocation &allocation : launcher.plan.allocations)
    allocations.push_back(allocate(allocation.bytes));
  auto call = [&](Stream stream) { launcher.launch(inputs, allocations, stream); };
  call(nullptr);

  Bf16s out(problem.q.size());
  std::vector<float> lse(problem.shape.rows());
  auto fetch = [&](size_t result, auto &target) {
    gpu.driver.copyToHost(
        target.data(),
        allocations.at(std::get<Plan::Tensor>(launcher.plan.results.at(result)).index),
        std::span(target).size_bytes(), nullptr);
  };
  fetch(0, out);
  fetch(1, lse);
  gpu.synchronize(nullptr);

  if (timed && onGpu) {
    const auto flops = static_cast<double>(4 * problem.shape.rows() * tokens * kFeatures);
    fmt::print("{:.0f} TFLOP/s at batch {}, {} tokens and {} heads\n",
               flops / time(gpu, call) / 1e12, batch, tokens, heads);
  }
  return problem.check(out, lse);
}

} // namespace

int main(int argc, char **argv) try {
  cl::ParseCommandLineOptions(argc, argv, "Checks and times an attention program\n");
  const auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    fail("cannot read '{}': {}", path.getValue(), file.getError().message());
  const Program program = valueOrThrow(Program::deserialize((*file)->getBuffer()));
  // The small problem has enough tiles and items to go twice round every ring.
  const Problem problem{onGpu ? Shape{4, 4096, 16} : Shape{2, 384, 2}};
  return run(program, onGpu ? Gpu::current() : Gpu::emulator(), problem) ? EXIT_SUCCESS
                                                                         : EXIT_FAILURE;
} catch (const std::exception &error) {
  llvm::errs() << error.what() << '\n';
  return EXIT_FAILURE;
}
