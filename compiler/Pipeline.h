// The order of the compiler's passes, from what the front end emits to the LLVM dialect.
#pragma once

#include "compiler/schedule/Schedule.h"

#include <mlir/Pass/PassManager.h>

namespace attile {

void registerDialects(mlir::DialectRegistry &registry);
/// Makes every pass available by name, for `attile-opt`.
void registerPasses();

/// Enforces the language's rules on loops, and cleans up. Gives the stage `tile`.
void addCheckPasses(mlir::OpPassManager &passes);
/// Sizes tiles, skips masked ones and fuses softmaxes. Gives the stage `fused`.
void addFusePasses(mlir::OpPassManager &passes, const Schedule &schedule);
/// Turns grids into launches of device functions. Gives the stage `warp`.
void addSchedulePasses(mlir::OpPassManager &passes, const Schedule &schedule, const Target &target);
/// Lowers the device module to the LLVM and NVVM dialects. The host function stays as it is.
void addLoweringPasses(mlir::OpPassManager &passes);

} // namespace attile
