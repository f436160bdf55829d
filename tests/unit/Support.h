// The fixture of tests that run a kernel: source or IR, then passes, then the CPU evaluator.
#pragma once

#include "compiler/frontend/Frontend.h"
#include "runtime/evaluator/Evaluator.h"

#include <gmock/gmock.h>
#include <mlir/Pass/PassManager.h>

#include <functional>

namespace attile::test {

using Index = llvm::ArrayRef<int64_t>;
/// Gives each element of a tensor.
using Formula = std::function<double(Index)>;

/// A view of host memory that it keeps alive. Elements are converted by `llvm::APFloat`, and so
/// independently of the evaluator.
class Tensor {
public:
  /// Contiguous. Without a formula, every bit is set: NaN, -1 or true.
  Tensor(Index shape, ElementType type, const Formula &formula = {});
  /// `values` in row-major order.
  static Tensor of(Index shape, ElementType type, const std::vector<double> &values);
  /// Normally distributed.
  static Tensor random(Index shape, ElementType type, unsigned seed, double deviation = 1);

  /// Another view of the same memory, which starts `offset` bytes after this one.
  Tensor view(Index shape, Index strides, int64_t offset = 0) const;
  /// A contiguous copy.
  Tensor clone() const;

  double at(Index index) const;
  double operator()(std::integral auto... index) const {
    return at({static_cast<int64_t>(index)...});
  }
  void set(Index index, double value) const;
  void fill(const Formula &formula) const;
  /// In row-major order.
  std::vector<double> values() const;

  Index shape() const { return layout.shape; }
  ElementType type() const { return layout.type; }
  const TensorArgument &argument() const { return layout; }

private:
  std::byte *addressOf(Index index) const;

  TensorArgument layout;
  std::shared_ptr<std::byte[]> memory;
};

/// Calls `use` with each index of `shape`, in row-major order.
void forEachIndex(Index shape, llvm::function_ref<void(Index)> use);

/// Whether each element is within `tolerance * max(1, |expected|)`. Infinities and NaN must match.
testing::AssertionResult isClose(const Tensor &actual, const Formula &expected,
                                 double tolerance = 0);
testing::AssertionResult isClose(const Tensor &actual, const Tensor &expected,
                                 double tolerance = 0);

/// An argument of a kernel. `{}` is `None`.
struct Input {
  Input() = default;
  Input(const Tensor &tensor) : argument(tensor.argument()), tensor(tensor) {}
  Input(bool truth) : argument(truth) {}
  Input(std::signed_integral auto number) : argument(int64_t{number}) {}
  Input(double number) : argument(number) {}
  Input(ElementType type) : argument(type) {}

  Argument argument;
  std::optional<Tensor> tensor;
};

struct RunOptions {
  /// Adds the passes to run on the module first, as `addCheckPasses` does.
  std::function<void(mlir::OpPassManager &)> passes;
  /// Passes to run after those, as `attile-opt` takes them: "func.func(cse)".
  std::string pipeline;
  /// Needed only if the source has several kernels.
  std::string kernel;
  EvaluatorOptions evaluator;
};

struct Outcome {
  /// From whichever stage failed; empty if none did.
  std::string error;
  std::vector<Tensor> results;
  /// The IR that was evaluated.
  std::string ir;
  std::vector<Determined> determinedResults, determinedArguments;

  /// Fails the test with `error`, if there is no such result.
  const Tensor &operator[](size_t position) const;
};

/// Runs a module that holds one function.
Outcome runIR(llvm::StringRef text, llvm::ArrayRef<Input> inputs, const RunOptions &options = {});

/// Runs whatever module `build` gives for the arguments.
using ModuleBuilder = llvm::function_ref<llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>(
    mlir::MLIRContext &, llvm::ArrayRef<Argument>)>;
Outcome runModule(ModuleBuilder build, llvm::ArrayRef<Input> inputs, const RunOptions &options);

/// Runs Attile source, which may be indented. There is one input for each parameter.
inline Outcome runSource(llvm::StringRef text, llvm::ArrayRef<Input> inputs,
                         const RunOptions &options = {}) {
  auto source = SourceModule::fromText(text, "test.attile");
  if (!source)
    return {.error = toString(source.takeError())};
  auto kernel = source->findKernel(options.kernel);
  if (!kernel)
    return {.error = toString(kernel.takeError())};
  return runModule(
      [&](mlir::MLIRContext &context, llvm::ArrayRef<Argument> arguments) {
        return source->emit(context, **kernel, arguments);
      },
      inputs, options);
}

} // namespace attile::test
