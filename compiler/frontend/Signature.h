// How the arguments of a call become those of a function. `KernelSignature::classOf` is defined
// beside this, because it must tell apart whatever this does.
#pragma once

#include "compiler/frontend/Frontend.h"
#include "compiler/frontend/emit/Object.h"

namespace attile::frontend {

/// Gives `function` an argument for each run-time value, and returns what each parameter stands
/// for.
std::vector<Object> declareParameters(mlir::func::FuncOp function, const Definition &kernel,
                                      llvm::ArrayRef<Argument> arguments);

} // namespace attile::frontend
