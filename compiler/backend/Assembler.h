// NVIDIA's tools, run as subprocesses: ptxas makes a cubin of PTX, and nvdisasm prints one.
// Everything here may be called from any thread.
#pragma once

#include "compiler/backend/Program.h"

#include <optional>

namespace attile {

/// Also looks for tools in `folder` itself, and where NVIDIA's and Triton's wheels would put them
/// if it is a Python `site-packages`. PATH and CUDA toolkits come first.
void addToolFolder(llvm::StringRef folder);

struct Assembler {
  std::string path;
  /// Such as "13.0.88".
  std::string version;
};

/// The ptxas at `path`, unless it does not run or is too old.
std::optional<Assembler> probeAssembler(llvm::StringRef path);

/// The first ptxas that is new enough. The first call takes a few milliseconds.
std::optional<Assembler> findAssembler();

/// Fills in `cubin`, `resources` and `setback` from `ptx`. Does nothing if there is no assembler.
/// With `places`, the cubin keeps the PTX's `.loc` lines.
llvm::Error assemble(Program &program, bool places = false);

/// Fills in `resources` and `setback` from the output of `ptxas -v`.
void readAssemblerLog(llvm::StringRef log, Program &program);

/// The SASS of an assembled program.
llvm::Expected<std::string> disassemble(const Program &program);

} // namespace attile
