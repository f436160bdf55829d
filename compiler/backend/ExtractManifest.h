// Turns a host function into a manifest.
#pragma once

#include "compiler/backend/Manifest.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace attile {

/// The whole text of an error at a place. A manifest holds these, so that it needs no source.
using RenderError = llvm::function_ref<std::string(mlir::Location, llvm::StringRef message)>;

/// Emits an error at any op that cannot run on the host.
mlir::FailureOr<Manifest> extractManifest(mlir::func::FuncOp host, RenderError render);

} // namespace attile
