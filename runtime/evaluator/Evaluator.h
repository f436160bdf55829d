// Runs a kernel's tile IR on the CPU, before or after any tile pass. It is the `cpu` device, and
// the reference that passes and GPU results are checked against.
#pragma once

#include "compiler/Argument.h"

#include <llvm/Support/Error.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <optional>
#include <vector>

namespace attile {

class Observer;

/// Runs only some grid points: the first, the last and a seeded choice of the others. A grid runs
/// in full where it fits the budget, and where a sample would be unsound: if it adds atomically, or
/// if something later reads what it stores.
struct Sampling {
  uint64_t seed = 0;
  /// The work allowed to each top-level grid, in elements computed. The default is about a second.
  int64_t budget = 1'000'000'000;
};

struct EvaluatorOptions {
  /// The size of the axes that the IR leaves unsized.
  int64_t tileSize = 64;
  /// Skips the rounding of softmax weights, and of 16-bit casts of what an `mma` computed. No other
  /// implementation would round them the same way, so a reference is better without.
  bool exactIntermediates = false;
  std::optional<Sampling> sampling;
  Observer *observer = nullptr;
};

/// Returns room for a contiguous tensor of `bytes` bytes, which may be 0, or null if there is none.
/// The caller of `evaluate` owns it, whether it turns out to be a result or scratch.
using Allocator =
    llvm::function_ref<void *(ElementType type, llvm::ArrayRef<int64_t> shape, size_t bytes)>;

/// For each element of a tensor, in row-major order: whether it holds what a full run must leave.
using Determined = std::vector<bool>;

struct Evaluation {
  /// What the kernel returns. Each `data` is that of an argument or of an allocation.
  llvm::SmallVector<TensorArgument> results;
  /// Only with sampling: one for each result, and one for each of the call's arguments, which is
  /// empty unless the kernel stores to it.
  std::vector<Determined> determinedResults, determinedArguments;
};

/// A failed `tile.assert`, or a tensor or tile that cannot be allocated.
class EvaluationError : public llvm::ErrorInfo<EvaluationError> {
public:
  EvaluationError(mlir::Location location, std::string text)
      : location(location), text(std::move(text)) {}

  /// Prints `file:line:column: error: text`.
  void log(llvm::raw_ostream &out) const override;
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

  static char ID; // NOLINT(readability-identifier-naming): `llvm::ErrorInfo` needs this name.
  /// Valid as long as the kernel's context is.
  mlir::Location location;
  std::string text;
};

/// Runs `kernel` on host tensors of any strides and alignment. `arguments` are those of the call
/// (see `kParameterAttr`), and must meet the kernel's guards. The IR is only read, so several
/// threads may evaluate it at once.
llvm::Expected<Evaluation> evaluate(mlir::func::FuncOp kernel, llvm::ArrayRef<Argument> arguments,
                                    Allocator allocate, const EvaluatorOptions &options = {});

} // namespace attile
