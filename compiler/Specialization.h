// The compiler as the runtime sees it: one kernel, checked for one class of arguments. Every member
// may be called from any thread, and every error is ready to print.
#pragma once

#include "compiler/backend/Program.h"
#include "compiler/frontend/Frontend.h"
#include "compiler/schedule/Schedule.h"

namespace attile {

/// The forms that a kernel takes, in order.
enum class Stage : uint8_t { Tile, Fused, Warp, Llvm, Ptx, Sass };
constexpr std::string_view kStageNames[] = {"tile", "fused", "warp", "llvm", "ptx", "sass"};

/// IR with the context that holds it.
struct OwnedModule {
  std::unique_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> module;

  mlir::func::FuncOp kernel() const { return *module.get().getOps<mlir::func::FuncOp>().begin(); }
};

/// Which kernel to make of a source kernel: itself, or one of the two passes of its gradient.
struct Derivation {
  enum class Pass : uint8_t { None, Forward, Backward };

  Pass pass = Pass::None;
  /// The positions of the parameters whose gradients are wanted, in order.
  std::vector<size_t> wanted;
  /// The parameters that a backward pass has after the kernel's own.
  std::vector<std::string> added;
  bool deterministic = false;

  bool operator==(const Derivation &) const = default;
};

class Specialization {
public:
  /// Runs the front end and the checks. `kernel` is one of `source.kernels()`.
  static llvm::Expected<std::unique_ptr<Specialization>> create(SourceModule source,
                                                                const KernelSignature &kernel,
                                                                llvm::ArrayRef<Argument> arguments,
                                                                const Derivation &derivation = {});

  /// Whether `arguments`, which have the same `classOf` as those given to `create`, meet the
  /// guards.
  bool accepts(llvm::ArrayRef<Argument> arguments) const;

  /// The kernel at the stage `tile`. Threads share it, so it must not be changed.
  mlir::func::FuncOp kernel() const { return checked.kernel(); }
  const SourceModule &source() const { return sourceModule; }
  bool returnsTuple() const;
  /// How many of the results, the last ones, only a backward pass needs.
  size_t savedResults() const;

  /// Hexadecimal digits that change with the IR, its places and the source lines there. With the
  /// schedule, the target and the compiler's build, they determine the program.
  std::string fingerprint() const;
  /// Like `fingerprint`, but the same wherever the source is and however it is laid out.
  std::string meaning() const;

  /// A copy of the IR at `stage`, which is `Llvm` at the latest.
  llvm::Expected<OwnedModule> lower(Stage stage, const Schedule &schedule,
                                    const Target &target) const;

  /// The text of `stage`. With `places`, it says which source line each part comes from: `loc` in
  /// MLIR, `!dbg` in LLVM IR, `.loc` in PTX and `//## File` in SASS.
  llvm::Expected<std::string> print(Stage stage, const Schedule &schedule, const Target &target,
                                    bool places = false) const;

  /// Without `assemble`, or without an assembler, the program carries only PTX. If its `setback` is
  /// not empty, the next schedule is likely to be faster.
  llvm::Expected<Program> compile(const Schedule &schedule, const Target &target,
                                  bool assemble = true) const;

private:
  class Compilation;

  Specialization(SourceModule source, OwnedModule checked);

  SourceModule sourceModule;
  OwnedModule checked;
  /// Each compilation reads this into a context of its own, so that several can run at once and
  /// none leaves memory behind.
  std::string bytecode;
};

} // namespace attile
