#include "compiler/Pipeline.h"

#include "compiler/lowering/Passes.h"
#include "compiler/schedule/Passes.h"
#include "compiler/transforms/Passes.h"

#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h>
#include <mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Transforms/Passes.h>

using namespace mlir;

namespace attile {

void registerDialects(DialectRegistry &registry) {
  registry.insert<tile::TileDialect, warp::WarpDialect, func::FuncDialect>();
}

void registerPasses() {
  registerCanonicalizerPass();
  registerCSEPass();
  registertransformsPasses();
  registerschedulePasses();
  registerloweringPasses();
  PassPipelineRegistration<>(
      "lower-device", "Lowers device functions to the LLVM and NVVM dialects", addLoweringPasses);
}

void addCheckPasses(OpPassManager &passes) {
  OpPassManager &kernel = passes.nest<func::FuncOp>();
  // Dead code breaks no rule, and a variable that is never read makes no scan.
  kernel.addPass(createSimplify());
  kernel.addPass(createCheckLoops());
  kernel.addPass(createSeparateAccumulators());
  kernel.addPass(createLiftGrids());
  kernel.addPass(createDropScratch());
  kernel.addPass(createIsolateGrids());
  kernel.addPass(createSimplify());
}

void addFusePasses(OpPassManager &passes, const Schedule &schedule) {
  OpPassManager &kernel = passes.nest<func::FuncOp>();
  kernel.addPass(createPackRows({schedule.str()}));
  kernel.addPass(createApplySchedule({schedule.str()}));
  // Skip before fusing, which hides the softmax whose mask it looks for.
  kernel.addPass(createSkipTiles());
  kernel.addPass(createReadBlocksOnce());
  // Split after skipping, so that the parts share only the kept tiles.
  kernel.addPass(createSplitLoops());
  kernel.addPass(createCheapenScores());
  kernel.addPass(createTensorizeSoftmax());
  kernel.addPass(createFuseSoftmax());
  kernel.addPass(createSimplify());
  kernel.addPass(createFoldAccumulators());
  kernel.addPass(createHoistInvariants());
  kernel.addPass(createCSEPass());
}

void addSchedulePasses(OpPassManager &passes, const Schedule &schedule, const Target &target) {
  OpPassManager &kernel = passes.nest<func::FuncOp>();
  // Routes are picked once every mask is explicit, and every operand is outside the loops it can
  // be.
  kernel.addPass(createMaskTails());
  kernel.addPass(createHoistInvariants());
  kernel.addPass(createCSEPass());
  kernel.addPass(createFormBlocks());
  kernel.addPass(createShareLines());
  kernel.addPass(createBankSums());
  kernel.addPass(createRouteProducts());
  kernel.addPass(createOrderAccesses());
  kernel.addPass(createExpandSums());
  kernel.addPass(createOrderWork());
  kernel.addPass(createLowerLoops());
  kernel.addPass(createNarrowIntegers());
  kernel.addPass(createSimplify());
  kernel.addPass(createAssignLayouts());
  kernel.addPass(createBoundColumns());
  kernel.addPass(createNarrowIntegers());
  kernel.addPass(createSplitRoles());
  kernel.addPass(createOverlapProducts());
  kernel.addPass(createRotateProducts());
  // The peeled first turn starts from constants, so much of it folds away.
  kernel.addPass(createSimplify({.merge = false}));
  kernel.addPass(createChainItems());
  kernel.addPass(createAllocateShared({target.sharedBytes}));
  passes.addPass(createOutlineLaunches());
}

void addLoweringPasses(OpPassManager &passes) {
  OpPassManager &device = passes.nest<ModuleOp>();
  device.addPass(createLowerToNvvm());
  device.addPass(createSCFToControlFlowPass());
  device.addPass(createConvertNVVMToLLVMPass());
  device.addPass(createArithToLLVMConversionPass());
  device.addPass(createConvertControlFlowToLLVMPass());
  device.addPass(createReconcileUnrealizedCastsPass());
}

} // namespace attile
