#include "runtime/evaluator/Evaluator.h"

#include "compiler/analysis/HostValues.h"
#include "runtime/evaluator/Interpreter.h"

using namespace mlir;
using namespace attile::evaluator;

namespace attile {

char EvaluationError::ID = 0;

void EvaluationError::log(raw_ostream &out) const {
  if (auto place = location->findInstanceOf<FileLineColRange>())
    out << place.getFilename().getValue() << ':' << place.getStartLine() << ':'
        << place.getStartColumn() << ": ";
  out << "error: " << text;
}

llvm::Expected<Evaluation> evaluate(func::FuncOp kernel, ArrayRef<Argument> arguments,
                                    Allocator allocate, const EvaluatorOptions &options) {
  assert(options.tileSize > 0);
  Call call(kernel, allocate, options);
  Interpreter interpreter(call);
  HostValues host(arguments);
  for (BlockArgument argument : kernel.getArguments()) {
    if (isa<tile::TensorType>(argument.getType()))
      interpreter.bind(argument,
                       Tensor{std::get<TensorArgument>(arguments[*parameterOf(argument)])});
    else
      interpreter.bind(argument, Array(*host.get(argument)));
  }
  if (failed(interpreter.run(kernel.front())))
    return llvm::make_error<EvaluationError>(*interpreter.error);

  Evaluation evaluation;
  if (options.observer)
    return evaluation;
  for (Value result : kernel.front().getTerminator()->getOperands()) {
    const Tensor &tensor = interpreter.tensorOf(result);
    evaluation.results.push_back(tensor);
    if (options.sampling)
      evaluation.determinedResults.push_back(
          tensor.determined ? *tensor.determined
                            : Determined(llvm::product_of(tensor.shape), true));
  }
  if (options.sampling) {
    evaluation.determinedArguments.resize(arguments.size());
    for (BlockArgument argument : kernel.getArguments())
      if (isa<tile::TensorType>(argument.getType()))
        evaluation.determinedArguments[*parameterOf(argument)] =
            std::move(interpreter.tensorOf(argument).determined).value_or(Determined());
  }
  return evaluation;
}

} // namespace attile
