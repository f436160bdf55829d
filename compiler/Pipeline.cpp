#include "compiler/Pipeline.h"

#include "compiler/transforms/Passes.h"
#include "dialects/warp/Warp.h"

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
}

void addCheckPasses(OpPassManager &passes) {
  // Dead code breaks no rule, and a variable that is never read makes no scan.
  passes.addPass(createSimplify());
  passes.addNestedPass<func::FuncOp>(createCheckLoops());
  passes.addNestedPass<func::FuncOp>(createSeparateAccumulators());
  passes.addPass(createSimplify());
}

void addFusePasses(OpPassManager &passes, const Schedule &schedule) {}

void addSchedulePasses(OpPassManager &passes, const Schedule &schedule, const Target &target) {}

void addLoweringPasses(OpPassManager &passes) {}

llvm::Expected<std::vector<Schedule>> rankSchedules(func::FuncOp, ArrayRef<Argument>,
                                                    const Target &, StringRef) {
  return llvm::createStringError("no schedule yet");
}
std::string Schedule::str() const { return ""; }

} // namespace attile
