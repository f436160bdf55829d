#include "compiler/schedule/RankSchedules.h"
#include "runtime/Errors.h"
#include "runtime/call/Allocations.h"
#include "runtime/call/Routes.h"

namespace attile::runtime {
namespace {

/// Says which tensor of the call the evaluator returned.
Plan::Tensor identify(const TensorArgument &result, llvm::ArrayRef<Argument> arguments,
                      llvm::ArrayRef<void *> allocated) {
  if (const auto *found = llvm::find(allocated, result.data); found != allocated.end())
    return {Plan::Tensor::Source::Allocation, static_cast<size_t>(found - allocated.begin())};
  const auto *found = llvm::find_if(arguments, [&](const Argument &argument) {
    const auto *tensor = std::get_if<TensorArgument>(&argument);
    return tensor && tensor->data == result.data && tensor->type == result.type &&
           tensor->shape == result.shape && tensor->strides == result.strides;
  });
  assert(found != arguments.end() && "a result is an allocation or an argument");
  return {Plan::Tensor::Source::Argument, static_cast<size_t>(found - arguments.begin())};
}

/// The kernel as the tile passes leave it, under the best schedule with these overrides.
OwnedModule fuse(const Specialization &specialization, llvm::ArrayRef<Argument> arguments,
                 llvm::StringRef overrides) {
  const Target target;
  const auto candidates = valueOrThrow(
      Candidates::list(specialization.kernel(), specialization.source(), target, overrides));
  return valueOrThrow(
      specialization.lower(Stage::Fused, candidates->rank(arguments).front(), target));
}

} // namespace

CpuRun runOnCpu(const Specialization &specialization, const Call &call, const CallOptions &options,
                const EvaluatorOptions &evaluatorOptions) {
  const std::vector<Argument> arguments = call.arguments();
  const OwnedModule fused =
      options.schedule.empty() ? OwnedModule() : fuse(specialization, arguments, options.schedule);
  const mlir::func::FuncOp kernel = fused.module ? fused.kernel() : specialization.kernel();

  Allocations allocations(options, kCpu);
  std::vector<void *> addresses;
  // An exception must not pass through the evaluator, which expects none.
  std::exception_ptr allocatorFailure;
  auto allocate = [&](ElementType type, llvm::ArrayRef<int64_t> shape, size_t bytes) -> void * {
    try {
      const DLTensor &view = allocations.add(type, shape);
      // An empty tensor may have no address, but needs one of its own to be told apart.
      return addresses.emplace_back(bytes > 0 ? static_cast<void *>(addressOf(view))
                                              : const_cast<DLTensor *>(&view));
    } catch (...) {
      allocatorFailure = std::current_exception();
      return nullptr;
    }
  };

  llvm::Expected<Evaluation> evaluation = evaluate(kernel, arguments, allocate, evaluatorOptions);
  if (allocatorFailure) {
    llvm::consumeError(evaluation.takeError());
    std::rethrow_exception(allocatorFailure);
  }
  if (!evaluation)
    evaluation = llvm::handleErrors(evaluation.takeError(), [&](const EvaluationError &error) {
      return llvm::createStringError(specialization.source().render(error.location, error.text));
    });

  CpuRun run = {.evaluation = valueOrThrow(std::move(evaluation))};
  for (const TensorArgument &result : run.evaluation.results)
    allocations.moveOut(identify(result, arguments, addresses), call, run.outputs);
  return run;
}

} // namespace attile::runtime
