// A loaded file: its text, its imports, and what their top-level statements left behind.
#pragma once

#include "compiler/frontend/Frontend.h"
#include "compiler/frontend/interpreter/Interpreter.h"

namespace attile::frontend {

/// Its parts point at one another, so it stays where it was made.
struct Program {
  Sources sources;
  std::deque<Ast> trees;
  Heap heap;
  Imports imports;
  std::vector<KernelSignature> kernels;
  /// One for each kernel.
  std::vector<const Closure *> bodies;
};

struct LibraryFile {
  llvm::StringRef name, text;
};

/// The files of kernels/, embedded by the build.
llvm::ArrayRef<LibraryFile> library();

/// Each fills an empty program, or throws a `SourceError`.
void loadFile(Program &program, llvm::StringRef path);
void loadLibrary(Program &program, llvm::StringRef name);
void loadText(Program &program, llvm::StringRef text, llvm::StringRef fileName, unsigned firstLine);

} // namespace attile::frontend
