#include "compiler/backend/Codegen.h"

#include "dialects/warp/Warp.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/ADCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LowerExpectIntrinsic.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/LLVMIR/Transforms/Passes.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

using namespace mlir;

namespace attile {
namespace {

constexpr StringLiteral kTriple = "nvptx64-nvidia-cuda";
/// PTX ISA 8.0 is the oldest that has `wgmma`, so the oldest drivers can compile it.
constexpr StringLiteral kFeatures = "+ptx80";
constexpr StringRef kArchitectures[] = {"sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_90a"};

const llvm::Target &nvptx() {
  static const llvm::Target *const kTarget = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    // 32-bit addresses in shared memory. LLVM has no other switch for it.
    llvm::cl::getRegisteredOptions().lookup("nvptx-short-ptr")->addOccurrence(0, "", "true");
    std::string error;
    return llvm::TargetRegistry::lookupTarget(llvm::Triple(kTriple), error);
  }();
  return *kTarget;
}

/// When `ptxas` (12.8 to 13.0) fuses two minima or maxima, it drops the sign of a negated operand.
/// So integers are subtracted from a zero that it cannot know: launches have one dimension.
void hideNegations(llvm::Function &function) {
  using namespace llvm::PatternMatch;
  for (llvm::Instruction &op : llvm::instructions(function))
    if (op.getType()->isIntegerTy() && match(&op, m_Neg(m_Value()))) {
      llvm::IRBuilder<> b(&op);
      llvm::Value *zero = b.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_z, {});
      op.setOperand(0, b.CreateZExtOrTrunc(zero, op.getType()));
    }
}

/// The passes before this have already unrolled, vectorised and placed everything, so these only
/// clean up. None of them moves code out of a loop, which would hold registers through it.
void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);

  llvm::FunctionPassManager passes;
  passes.addPass(llvm::LowerExpectIntrinsicPass());
  passes.addPass(llvm::PromotePass());
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::SimplifyCFGPass());
  passes.addPass(llvm::ADCEPass());
  llvm::createModuleToFunctionPassAdaptor(std::move(passes)).run(module, modules);
  llvm::for_each(module, hideNegations);
}

LogicalResult addLineDirectives(ModuleOp device) {
  PassManager passes(device.getContext());
  passes.addPass(LLVM::createDIScopeForLLVMFuncOpPass({LLVM::DIEmissionKind::DebugDirectivesOnly}));
  return passes.run(device);
}

/// LLVM's strength reduction takes minutes on the thousands of addresses of a large plain tile.
class SlowPassGate : public llvm::OptPassGate {
  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef pass, StringRef) const override { return pass != "slsr"; }
};

/// The device module in LLVM, with what it needs to stay alive.
class DeviceCode {
public:
  LogicalResult translate(ModuleOp top, const Target &target, bool places) {
    if (!llvm::is_contained(kArchitectures, target.arch))
      return emitError(top.getLoc()) << "cannot compile for '" << target.arch << "'; choose one of "
                                     << llvm::join(ArrayRef(kArchitectures), ", ");
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    machine.reset(nvptx().createTargetMachine(llvm::Triple(kTriple), target.arch, kFeatures,
                                              options, std::nullopt, std::nullopt,
                                              llvm::CodeGenOptLevel::Default));

    // A kernel with no grid has no device module.
    const OwningOpRef<ModuleOp> empty = ModuleOp::create(top.getLoc());
    auto device = top.lookupSymbol<ModuleOp>(warp::kDeviceModule);
    if (!device)
      device = *empty;
    MLIRContext &mlirContext = *top.getContext();
    // Before translating, because the layout gives loads and stores their default alignment.
    device->setAttr(
        LLVM::LLVMDialect::getDataLayoutAttrName(),
        StringAttr::get(&mlirContext, machine->createDataLayout().getStringRepresentation()));
    device->setAttr(LLVM::LLVMDialect::getTargetTripleAttrName(),
                    StringAttr::get(&mlirContext, kTriple));
    if (places && failed(addLineDirectives(device)))
      return failure();

    context.setDiscardValueNames(true);
    context.setOptPassGate(gate);
    module = translateModuleToLLVMIR(device, context, warp::kDeviceModule);
    if (!module)
      return failure();
    optimize(*module, *machine);
    return success();
  }

  std::string printLlvm() const {
    std::string text;
    llvm::raw_string_ostream(text) << *module;
    return text;
  }

  std::string printPtx() {
    SmallString<0> text;
    llvm::raw_svector_ostream out(text);
    llvm::legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::AssemblyFile);
    passes.run(*module);
    return std::string(text);
  }

private:
  SlowPassGate gate;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::Module> module;
};

} // namespace

void registerBackend(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

FailureOr<std::string> emitLlvm(ModuleOp module, const Target &target, bool places) {
  DeviceCode code;
  if (failed(code.translate(module, target, places)))
    return failure();
  return code.printLlvm();
}

FailureOr<std::string> emitPtx(ModuleOp module, const Target &target, bool places) {
  DeviceCode code;
  if (failed(code.translate(module, target, places)))
    return failure();
  return code.printPtx();
}

FailureOr<Program> emitProgram(ModuleOp module, const Target &target, RenderError render,
                               bool places) {
  auto hosts = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(hosts))
    return emitError(module.getLoc(), "a program needs exactly one host function");
  FailureOr<Manifest> manifest = extractManifest(*hosts.begin(), render);
  if (failed(manifest))
    return failure();
  FailureOr<std::string> ptx = emitPtx(module, target, places);
  if (failed(ptx))
    return failure();
  return Program{.arch = target.arch, .ptx = std::move(*ptx), .manifest = std::move(*manifest)};
}

} // namespace attile
