// From a lowered module, which holds a host function and a device module in the LLVM and NVVM
// dialects, to LLVM IR, PTX and a program.
#pragma once

#include "compiler/Target.h"
#include "compiler/backend/ExtractManifest.h"
#include "compiler/backend/Program.h"

#include <mlir/IR/BuiltinOps.h>

namespace attile {

/// The LLVM and NVVM dialects and their translations, which a module's context must have.
void registerBackend(mlir::DialectRegistry &registry);

// Each of these emits an error when it fails, and may add attributes to the device module. With
// `places`, the output says which source line each instruction comes from.

/// The device module as optimised LLVM IR.
mlir::FailureOr<std::string> emitLlvm(mlir::ModuleOp module, const Target &target,
                                      bool places = false);

mlir::FailureOr<std::string> emitPtx(mlir::ModuleOp module, const Target &target,
                                     bool places = false);

/// A program with its PTX and its manifest, ready for `assemble`.
mlir::FailureOr<Program> emitProgram(mlir::ModuleOp module, const Target &target,
                                     RenderError render, bool places = false);

} // namespace attile
