#include "compiler/Specialization.h"

#include "compiler/Pipeline.h"
#include "compiler/analysis/HostValues.h"
#include "compiler/backend/Assembler.h"
#include "compiler/backend/Codegen.h"
#include "compiler/gradients/Gradients.h"
#include "dialects/warp/Warp.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/ThreadPool.h>
#include <mlir/Bytecode/BytecodeWriter.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

using namespace mlir;
using llvm::Error;
using llvm::Expected;

namespace attile {

/// Later stages load their own dialects.
static std::unique_ptr<MLIRContext> newContext() {
  DialectRegistry registry;
  registerDialects(registry);
  registerBackend(registry);
  auto context = std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  context->loadDialect<warp::WarpDialect>();
  return context;
}

/// One module on its way through the stages, and the diagnostics that it has drawn.
class Specialization::Compilation {
public:
  explicit Compilation(const SourceModule &source)
      : source(source), ir{newContext()},
        handler(ir.context->getDiagEngine().registerHandler(
            [this](Diagnostic &diagnostic) { record(diagnostic); })) {}

  /// Starts from a copy of `checked`.
  explicit Compilation(const Specialization &checked) : Compilation(checked.sourceModule) {
    ir.module = parseSourceString<ModuleOp>(
        checked.bytecode, ParserConfig(ir.context.get(), /*verifyAfterParse=*/false));
  }

  Error check(const KernelSignature &kernel, ArrayRef<Argument> arguments) {
    if (Error error = source.emit(*ir.context, kernel, arguments).moveInto(ir.module))
      return error;
    return runStage(addCheckPasses);
  }

  /// At the stage `tile`.
  Error derive(const Derivation &derivation, ArrayRef<Argument> arguments) {
    const GradientRequest request = {derivation.wanted, arguments};
    SmallVector<AddedParameter> added;
    for (size_t position = arguments.size() - derivation.added.size();
         const StringRef name : derivation.added) {
      const auto *tensor = std::get_if<TensorArgument>(&arguments[position]);
      added.push_back(
          {name, position++, tensor ? typeOfArgument(*tensor, ir.context.get()) : Type()});
    }
    const LogicalResult derived =
        derivation.pass == Derivation::Pass::Forward
            ? deriveForward(ir.kernel(), request)
            : deriveBackward(ir.kernel(), request, added, derivation.deterministic);
    return failed(derived) || failed(verify(module())) ? takeErrors() : Error::success();
  }

  /// From the stage `tile`.
  Error lowerTo(Stage stage, const Schedule &schedule, const Target &target) {
    if (!ir.module)
      return takeErrors();
    if (stage >= Stage::Fused)
      if (Error error = runStage([&](OpPassManager &passes) { addFusePasses(passes, schedule); }))
        return error;
    if (stage >= Stage::Warp)
      if (Error error =
              runStage([&](OpPassManager &passes) { addSchedulePasses(passes, schedule, target); }))
        return error;
    return stage >= Stage::Llvm ? runStage(addLoweringPasses) : Error::success();
  }

  Expected<Program> compile(const Schedule &schedule, const Target &target, bool assembled,
                            bool places) {
    if (Error error = lowerTo(Stage::Llvm, schedule, target))
      return error;
    auto render = [&](Location place, StringRef message) { return source.render(place, message); };
    FailureOr<Program> program = emitProgram(module(), target, render, places);
    if (failed(program))
      return takeErrors();
    program->schedule = schedule.str();
    program->remarks = std::move(remarks);
    if (Error error = assembled ? assemble(*program, places) : Error::success())
      return error;
    return std::move(*program);
  }

  Expected<std::string> print(Stage stage, const Schedule &schedule, const Target &target,
                              bool places) {
    if (stage >= Stage::Ptx) {
      Expected<Program> program = compile(schedule, target, stage == Stage::Sass, places);
      if (!program)
        return program.takeError();
      return stage == Stage::Sass ? disassemble(*program) : std::move(program->ptx);
    }
    if (Error error = lowerTo(stage, schedule, target))
      return error;
    if (stage == Stage::Llvm) {
      FailureOr<std::string> text = emitLlvm(module(), target, places);
      return failed(text) ? Expected<std::string>(takeErrors()) : std::move(*text);
    }
    OpPrintingFlags flags;
    if (places)
      flags.enableDebugInfo().useLocalScope();
    std::string text;
    llvm::raw_string_ostream out(text);
    module().print(out, flags);
    return text;
  }

  ModuleOp module() const { return *ir.module; }

  OwnedModule release() {
    ir.context->getDiagEngine().eraseHandler(handler);
    return std::move(ir);
  }

private:
  void record(const Diagnostic &diagnostic) {
    auto &list = diagnostic.getSeverity() == DiagnosticSeverity::Error ? errors : remarks;
    std::string text = source.render(diagnostic);
    if (!llvm::is_contained(list, text))
      list.push_back(std::move(text));
  }

  Error takeErrors() const {
    return llvm::createStringError(errors.empty() ? "internal error: a pass failed with no message"
                                                  : llvm::join(errors, "\n"));
  }

  /// Verifying after every pass would take longer than most passes do.
  Error runStage(function_ref<void(OpPassManager &)> addPasses) {
    PassManager passes(ir.context.get(), ModuleOp::getOperationName(),
                       PassManager::Nesting::Implicit);
    passes.enableVerifier(false);
    addPasses(passes);
    if (failed(passes.run(module())) || failed(verify(module())) || !errors.empty())
      return takeErrors();
    return Error::success();
  }

  const SourceModule &source;
  std::vector<std::string> errors, remarks;
  OwnedModule ir;
  DiagnosticEngine::HandlerID handler;
};

Specialization::Specialization(SourceModule source, OwnedModule checked)
    : sourceModule(std::move(source)), checked(std::move(checked)) {
  llvm::raw_string_ostream out(bytecode);
  // It can only fail when asked for an old version.
  (void)writeBytecodeToFile(*this->checked.module, out);
  // Readers on any thread may make types and attributes. A context locks its tables only if it has
  // a pool; this one has no threads.
  static llvm::SingleThreadExecutor noThreads(llvm::hardware_concurrency(1));
  this->checked.context->setThreadPool(noThreads);
}

Expected<std::unique_ptr<Specialization>> Specialization::create(SourceModule source,
                                                                 const KernelSignature &kernel,
                                                                 ArrayRef<Argument> arguments,
                                                                 const Derivation &derivation) {
  Compilation compilation(source);
  if (Error error = compilation.check(kernel, arguments.drop_back(derivation.added.size())))
    return error;
  if (derivation.pass != Derivation::Pass::None)
    if (Error error = compilation.derive(derivation, arguments))
      return error;
  return std::unique_ptr<Specialization>(
      new Specialization(std::move(source), compilation.release()));
}

bool Specialization::accepts(ArrayRef<Argument> arguments) const {
  return HostValues(arguments).meetGuards(kernel());
}

bool Specialization::returnsTuple() const { return kernel()->hasAttr(kReturnsTupleAttr); }

size_t Specialization::savedResults() const {
  auto count = kernel()->getAttrOfType<IntegerAttr>(kSavedAttr);
  return count ? count.getInt() : 0;
}

std::string Specialization::fingerprint() const {
  llvm::BLAKE3 hash;
  hash.update(bytecode);
  DenseSet<Location> seen;
  kernel().walk([&](Operation *op) {
    if (seen.insert(op->getLoc()).second)
      hash.update(sourceModule.render(op->getLoc(), ""));
  });
  return llvm::toHex(hash.final<16>(), /*LowerCase=*/true);
}

std::string Specialization::meaning() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  kernel().print(out, OpPrintingFlags().assumeVerified());
  return llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(text)), /*LowerCase=*/true);
}

Expected<OwnedModule> Specialization::lower(Stage stage, const Schedule &schedule,
                                            const Target &target) const {
  Compilation compilation(*this);
  if (Error error = compilation.lowerTo(stage, schedule, target))
    return error;
  return compilation.release();
}

Expected<std::string> Specialization::print(Stage stage, const Schedule &schedule,
                                            const Target &target, bool places) const {
  return Compilation(*this).print(stage, schedule, target, places);
}

Expected<Program> Specialization::compile(const Schedule &schedule, const Target &target,
                                          bool assemble) const {
  return Compilation(*this).compile(schedule, target, assemble, /*places=*/false);
}

} // namespace attile
