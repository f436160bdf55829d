// attile-opt: runs any of the compiler's passes on textual IR, and with `--emit` its back end.
#include "compiler/Pipeline.h"
#include "compiler/backend/Assembler.h"
#include "compiler/backend/Codegen.h"

#include <llvm/Support/CommandLine.h>
#include <llvm/Support/InitLLVM.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/ToolOutputFile.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Support/FileUtilities.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

using namespace mlir;
using namespace attile;
namespace cl = llvm::cl;

namespace {

enum class Form : uint8_t { Mlir, Llvm, Ptx, Resources, Sass, Program };

cl::opt<Form> form("emit", cl::desc("What to make of the module after the passes"),
                   cl::values(clEnumValN(Form::Mlir, "mlir", "Nothing: print it (the default)"),
                              clEnumValN(Form::Llvm, "llvm", "Optimised LLVM IR"),
                              clEnumValN(Form::Ptx, "ptx", "PTX"),
                              clEnumValN(Form::Resources, "resources", "Registers and spills"),
                              clEnumValN(Form::Sass, "sass", "SASS"),
                              clEnumValN(Form::Program, "program", "A serialised program")));
cl::opt<std::string> arch("arch", cl::desc("The GPU for --emit"), cl::init(Target().arch));
cl::opt<bool> places("places", cl::desc("With --emit, say where each instruction comes from"));

std::string renderError(Location place, StringRef message) {
  std::string text;
  llvm::raw_string_ostream(text) << place << ": error: " << message;
  return text;
}

llvm::Expected<std::string> assembleAndPrint(Program program) {
  if (llvm::Error error = assemble(program, places))
    return error;
  if (!program.setback.empty())
    llvm::errs() << "warning: " << program.setback << '\n';
  if (form == Form::Sass)
    return disassemble(program);
  if (form == Form::Program)
    return program.serialize();
  std::string text;
  for (const Resources &used : program.resources)
    llvm::raw_string_ostream(text)
        << used.function << ": " << used.registers << " registers, " << used.spillStores
        << " bytes spilled, " << used.stack << " bytes of stack\n";
  return text;
}

FailureOr<std::string> emit(ModuleOp module) {
  const Target target{arch};
  if (form == Form::Llvm)
    return emitLlvm(module, target, places);
  if (form == Form::Ptx)
    return emitPtx(module, target, places);
  FailureOr<Program> program = emitProgram(module, target, renderError, places);
  if (failed(program))
    return failure();
  llvm::Expected<std::string> text = assembleAndPrint(std::move(*program));
  if (!text)
    return emitError(module.getLoc(), toString(text.takeError()));
  return std::move(*text);
}

class EmitPass : public PassWrapper<EmitPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EmitPass)

  explicit EmitPass(raw_ostream &out) : out(out) {}

  StringRef getName() const override { return "Back end"; }

  void runOnOperation() override {
    const FailureOr<std::string> text = emit(getOperation());
    if (failed(text))
      return signalPassFailure();
    out << *text;
  }

private:
  raw_ostream &out;
};

} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerDialects(registry);
  registerBackend(registry);
  registerPasses();
  const auto [input, output] =
      registerAndParseCLIOptions(argc, argv, "Attile's optimizer\n", registry);
  if (form == Form::Mlir)
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));

  const llvm::InitLLVM init(argc, argv);
  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> in = openInputFile(input, &problem);
  const std::unique_ptr<llvm::ToolOutputFile> out = in ? openOutputFile(output, &problem) : nullptr;
  if (!out) {
    llvm::errs() << problem << '\n';
    return EXIT_FAILURE;
  }
  // The back end runs after the passes that the command line names, and the IR is not printed.
  const MlirOptMainConfig named = MlirOptMainConfig::createFromCLOptions();
  MlirOptMainConfig config = named;
  config.setPassPipelineSetupFn([&](PassManager &passes) {
    const LogicalResult parsed = named.setupPassPipeline(passes);
    passes.addPass(std::make_unique<EmitPass>(out->os()));
    return parsed;
  });
  if (failed(MlirOptMain(llvm::nulls(), std::move(in), registry, config)))
    return EXIT_FAILURE;
  out->keep();
  return EXIT_SUCCESS;
}
