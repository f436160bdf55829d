// A schedule: every choice that changes a kernel's speed and not its meaning, as plain data.
#pragma once

#include "compiler/Argument.h"
#include "compiler/Target.h"

#include <llvm/Support/Error.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace attile {

struct Schedule {
  /// The text form, which `overrides` also takes. Equal schedules have equal texts.
  std::string str() const;
};

/// The schedules that fit `kernel` (at the stage `tile`) on these arguments, the likely fastest
/// first. Each has the settings in `overrides`, such as "j=64,stages=3". Leaves the IR unchanged.
llvm::Expected<std::vector<Schedule>> rankSchedules(mlir::func::FuncOp kernel,
                                                    llvm::ArrayRef<Argument> arguments,
                                                    const Target &target,
                                                    llvm::StringRef overrides);

} // namespace attile
