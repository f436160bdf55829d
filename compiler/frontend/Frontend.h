// The front end: Attile source in, tile IR out. The text of every error is ready to print, with
// the place, the source line, a caret and a remedy.
#pragma once

#include "compiler/Argument.h"

#include <llvm/Support/Error.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/OwningOpRef.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace attile {

/// On a kernel's function: the source returned a tuple, even if of one tensor.
constexpr llvm::StringLiteral kReturnsTupleAttr = "tile.returns_tuple";

struct KernelParameter {
  std::string name;
  std::optional<Argument> defaultValue;
  bool isConstexpr = false;
};

struct KernelSignature {
  std::string name, docstring;
  std::vector<KernelParameter> parameters;

  /// Bytes that hold everything about `arguments`, one per parameter, on which the signature of
  /// the emitted function depends. IR emitted for one call serves any other with the same class
  /// that meets its guards. Cheap enough for every call.
  std::string classOf(llvm::ArrayRef<Argument> arguments) const;
};

/// The `tile.tensor` type that states the layout of `tensor`.
mlir::Type typeOfArgument(const TensorArgument &tensor, mlir::MLIRContext *context);

namespace frontend {
struct Program;
class Sources;
} // namespace frontend

/// A parsed file and everything it imports, all read when it is loaded. It never changes, so
/// threads may share it; copies are cheap.
class SourceModule {
public:
  static llvm::Expected<SourceModule> fromFile(llvm::StringRef path);
  /// A file of the built-in library, such as "attention".
  static llvm::Expected<SourceModule> fromLibrary(llvm::StringRef name);
  /// `text` may be indented as a whole. Errors count its lines from `firstLine` of `fileName`,
  /// and imports are looked for beside that file.
  static llvm::Expected<SourceModule> fromText(llvm::StringRef text, llvm::StringRef fileName,
                                               unsigned firstLine = 1);
  static std::vector<std::string> libraryNames();

  llvm::StringRef fileName() const;
  /// The text of the file and of its imports.
  const frontend::Sources &sources() const;
  /// The file's own kernels, in source order. They live as long as any copy of this module.
  llvm::ArrayRef<KernelSignature> kernels() const;
  /// An empty name means the only kernel. The error lists the kernels that exist.
  llvm::Expected<const KernelSignature *> findKernel(llvm::StringRef name) const;

  /// A module with one `func.func`, for one argument per parameter of one of `kernels()`. Only
  /// the arguments' descriptions are read, never their memory. Loads the dialects that it needs.
  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>> emit(mlir::MLIRContext &context,
                                                         const KernelSignature &kernel,
                                                         llvm::ArrayRef<Argument> arguments) const;

  /// A later stage's diagnostic about IR from `emit`, and its notes, in the front end's format.
  std::string render(const mlir::Diagnostic &diagnostic) const;
  /// The same for an error found at run time, such as a failed `tile.assert`.
  std::string render(mlir::Location location, llvm::StringRef message,
                     llvm::StringRef remedy = "") const;

private:
  static llvm::Expected<SourceModule> load(llvm::function_ref<void(frontend::Program &)> fill);
  explicit SourceModule(std::shared_ptr<const frontend::Program> program)
      : program(std::move(program)) {}

  std::shared_ptr<const frontend::Program> program;
};

} // namespace attile
