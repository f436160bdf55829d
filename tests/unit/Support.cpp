#include "tests/unit/Support.h"

#include "compiler/Pipeline.h"

#include <fmt/ranges.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/PassRegistry.h>

#include <mutex>
#include <random>

using namespace mlir;
using llvm::APFloat;

namespace attile::test {

/// Allocations beyond this fail, as if memory had run out.
constexpr size_t kMaxAllocation = size_t{1} << 30;

/// Null for an integer.
static const llvm::fltSemantics *semanticsOf(ElementType type) {
  switch (type) {
  case ElementType::F32: return &APFloat::IEEEsingle();
  case ElementType::F16: return &APFloat::IEEEhalf();
  case ElementType::BF16: return &APFloat::BFloat();
  case ElementType::E4M3: return &APFloat::Float8E4M3FN();
  case ElementType::E5M2: return &APFloat::Float8E5M2();
  default: return nullptr;
  }
}

void forEachIndex(Index shape, function_ref<void(Index)> use) {
  SmallVector<int64_t> index(shape.size());
  for (int64_t left = llvm::product_of(shape); left > 0; --left) {
    use(index);
    for (const size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
      if (++index[dim] < shape[dim])
        break;
      index[dim] = 0;
    }
  }
}

Tensor::Tensor(Index shape, ElementType type, const Formula &formula)
    : memory(std::make_shared<std::byte[]>(llvm::product_of(shape) * bytesOf(type) + 1,
                                           std::byte{0xff})) {
  layout = {memory.get(), type, SmallVector<int64_t, 5>(shape)};
  for (size_t dim = 0; dim < shape.size(); ++dim)
    layout.strides.push_back(llvm::product_of(shape.drop_front(dim + 1)));
  if (formula)
    fill(formula);
}

Tensor Tensor::of(Index shape, ElementType type, const std::vector<double> &values) {
  size_t next = 0;
  return {shape, type, [&](Index) { return values.at(next++); }};
}

Tensor Tensor::random(Index shape, ElementType type, unsigned seed, double deviation) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal(0, deviation);
  return {shape, type, [&](Index) { return normal(generator); }};
}

Tensor Tensor::view(Index shape, Index strides, int64_t offset) const {
  Tensor result = *this;
  result.layout.data = static_cast<std::byte *>(layout.data) + offset;
  result.layout.shape.assign(shape);
  result.layout.strides.assign(strides);
  return result;
}

Tensor Tensor::clone() const {
  return {shape(), type(), [&](Index index) { return at(index); }};
}

std::byte *Tensor::addressOf(Index index) const {
  int64_t offset = 0;
  for (auto [position, size, stride] : llvm::zip_equal(index, layout.shape, layout.strides)) {
    assert(position >= 0 && position < size);
    offset += position * stride;
  }
  return static_cast<std::byte *>(layout.data) + offset * bytesOf(type());
}

double Tensor::at(Index index) const {
  uint64_t word = 0;
  std::memcpy(&word, addressOf(index), bytesOf(type()));
  const llvm::APInt bits(8 * bytesOf(type()), word);
  if (const llvm::fltSemantics *semantics = semanticsOf(type()))
    return APFloat(*semantics, bits).convertToDouble();
  return bits.roundToDouble(type() != ElementType::U8 && type() != ElementType::Bool);
}

void Tensor::set(Index index, double value) const {
  uint64_t word = 0;
  if (const llvm::fltSemantics *semantics = semanticsOf(type())) {
    APFloat number(value);
    bool inexact = false;
    number.convert(*semantics, APFloat::rmNearestTiesToEven, &inexact);
    word = number.bitcastToAPInt().getZExtValue();
  } else {
    word = type() == ElementType::Bool ? value != 0 : static_cast<int64_t>(value);
  }
  std::memcpy(addressOf(index), &word, bytesOf(type()));
}

void Tensor::fill(const Formula &formula) const {
  forEachIndex(shape(), [&](Index index) { set(index, formula(index)); });
}

std::vector<double> Tensor::values() const {
  std::vector<double> all;
  forEachIndex(shape(), [&](Index index) { all.push_back(at(index)); });
  return all;
}

testing::AssertionResult isClose(const Tensor &actual, const Formula &expected, double tolerance) {
  int64_t wrong = 0;
  std::string first;
  forEachIndex(actual.shape(), [&](Index index) {
    const double got = actual.at(index), want = expected(index);
    const bool close = std::isfinite(want)
                           ? std::abs(got - want) <= tolerance * std::max(1., std::abs(want))
                           : got == want || (std::isnan(got) && std::isnan(want));
    if (!close && wrong++ == 0)
      first = fmt::format("{} is {} and should be {}", index, got, want);
  });
  if (wrong == 0)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << wrong << " elements are wrong; " << first;
}

testing::AssertionResult isClose(const Tensor &actual, const Tensor &expected, double tolerance) {
  if (actual.shape() != expected.shape())
    return testing::AssertionFailure()
           << fmt::format("the shape is {} and should be {}", actual.shape(), expected.shape());
  return isClose(actual, [&](Index index) { return expected.at(index); }, tolerance);
}

const Tensor &Outcome::operator[](size_t position) const {
  if (position >= results.size())
    throw std::runtime_error(fmt::format("there is no result {}\n{}", position, error));
  return results[position];
}

static LogicalResult runPasses(ModuleOp module, const RunOptions &options) {
  static std::once_flag registered;
  std::call_once(registered, registerPasses);
  PassManager passes(module->getName(), OpPassManager::Nesting::Implicit);
  if (options.passes)
    options.passes(passes);
  if (!options.pipeline.empty() && failed(parsePassPipeline(options.pipeline, passes)))
    return module.emitError("bad pipeline");
  return passes.run(module);
}

Outcome runModule(ModuleBuilder build, ArrayRef<Input> inputs, const RunOptions &options) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  Outcome outcome;
  const ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      llvm::raw_string_ostream(outcome.error)
          << diagnostic.getLocation() << ": " << diagnostic << '\n';
  });
  auto fail = [&](llvm::Error error) {
    outcome.error += toString(std::move(error));
    return outcome;
  };

  const auto arguments = llvm::map_to_vector(inputs, [](const Input &in) { return in.argument; });
  auto module = build(context, arguments);
  if (!module)
    return fail(module.takeError());
  if (!*module || failed(runPasses(**module, options)))
    return outcome;
  llvm::raw_string_ostream(outcome.ir) << **module;

  std::vector<Tensor> tensors;
  for (const Input &input : inputs)
    if (input.tensor)
      tensors.push_back(*input.tensor);
  auto allocate = [&](ElementType type, Index shape, size_t bytes) {
    return bytes > kMaxAllocation ? nullptr : tensors.emplace_back(shape, type).argument().data;
  };
  auto evaluation =
      evaluate(*(*module)->getOps<func::FuncOp>().begin(), arguments, allocate, options.evaluator);
  if (!evaluation)
    return fail(evaluation.takeError());
  for (const TensorArgument &result : evaluation->results)
    outcome.results.push_back(llvm::find_if(tensors, [&](const Tensor &tensor) {
                                return tensor.argument().data == result.data;
                              })->view(result.shape, result.strides));
  outcome.determinedResults = std::move(evaluation->determinedResults);
  outcome.determinedArguments = std::move(evaluation->determinedArguments);
  return outcome;
}

Outcome runIR(StringRef text, ArrayRef<Input> inputs, const RunOptions &options) {
  return runModule(
      [&](MLIRContext &context, ArrayRef<Argument>) {
        return parseSourceString<ModuleOp>(text, &context, "test.mlir");
      },
      inputs, options);
}

} // namespace attile::test
