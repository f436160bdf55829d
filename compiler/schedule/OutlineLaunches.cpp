#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Schedule.h"
#include "dialects/tile/Builder.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_OUTLINELAUNCHES
#include "compiler/schedule/Passes.h.inc"

namespace {

/// Moves to the host the scalars that are the same for all threads: a parameter takes no register.
void hoistUniformScalars(warp::BlockOp block) {
  block.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa<MapOp, CastOp, DimOp>(op) || !isScalarOnly(op) ||
        !llvm::all_of(op->getOperands(),
                      [&](Value it) { return block.isDefinedOutsideOfLoop(it); }))
      return WalkResult::advance();
    op->moveBefore(block);
    return WalkResult::skip();
  });
}

void outline(warp::BlockOp block, ModuleOp device, StringRef name) {
  hoistUniformScalars(block);
  sinkInto(block, llvm::IsaPred<arith::ConstantOp>);
  SetVector<Value> arguments;
  getUsedValuesDefinedAbove(block.getRegion(), arguments);

  tile::Builder b(block);
  const int64_t workers = scheduleOf(block).warpgroups * warp::kWarpgroupThreads;
  int64_t threads = workers;
  block.walk([&](warp::RoleOp role) {
    threads = std::max<int64_t>(
        threads, llvm::alignTo((role.getFirst() + role.getWarps()) * warp::kWarpThreads,
                               warp::kWarpgroupThreads));
  });
  auto callee =
      SymbolRefAttr::get(device.getSymNameAttr(), FlatSymbolRefAttr::get(b.getContext(), name));
  warp::LaunchOp::create(b, callee, block.getBlocks(), threads,
                         block->getAttrOfType<IntegerAttr>(kSharedBytesAttr).getInt(),
                         contains<warp::FollowOp>(block), arguments.getArrayRef());

  b.setInsertionPointToEnd(device.getBody());
  auto function = func::FuncOp::create(b, name, b.getFunctionType({}, {}));
  function->setAttr(warp::kThreadsAttr, b.getI64IntegerAttr(threads));
  function->setAttr(warp::kWorkersAttr, b.getI64IntegerAttr(workers));
  function.getBody().takeBody(block.getRegion());
  for (Value value : arguments)
    replaceAllUsesInRegionWith(value, function.front().addArgument(value.getType(), value.getLoc()),
                               function.getBody());
  function.setType(b.getFunctionType(function.front().getArgumentTypes(), {}));
  b.setInsertionPointToEnd(&function.front());
  func::ReturnOp::create(b);
  block.erase();
}

/// A name for profilers to show. PTX takes only ASCII.
std::string launchName(func::FuncOp kernel, int number) {
  std::string name = kernel.getName().str();
  std::ranges::replace_if(name, [](char c) { return !llvm::isAlnum(c); }, '_');
  return "attile_" + name + "_" + std::to_string(number);
}

struct OutlineLaunches : impl::OutlineLaunchesBase<OutlineLaunches> {
  void runOnOperation() override {
    auto b = OpBuilder::atBlockEnd(getOperation().getBody());
    auto device = ModuleOp::create(b, getOperation().getLoc(), warp::kDeviceModule);
    int count = 0;
    for (auto kernel : getOperation().getOps<func::FuncOp>())
      kernel.walk(
          [&](warp::BlockOp block) { outline(block, device, launchName(kernel, count++)); });
  }
};

} // namespace
} // namespace attile
