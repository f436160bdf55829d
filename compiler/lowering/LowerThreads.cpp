// Lowers device functions, roles and barriers.
#include "compiler/analysis/Slices.h"
#include "compiler/lowering/Patterns.h"

using namespace mlir;
using namespace attile::warp;

namespace attile::lowering {

constexpr StringLiteral kSharedMemory = "shared_memory";

static Value sharedMemoryAddress(Emitter &b, ModuleOp module) {
  auto memory = module.lookupSymbol<LLVM::GlobalOp>(kSharedMemory);
  if (!memory) {
    const OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(module.getBody());
    // A swizzle pattern repeats every 1024 bytes.
    memory = LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                                    /*isConstant=*/false, LLVM::Linkage::External, kSharedMemory,
                                    Attribute(), /*alignment=*/1024,
                                    static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
  }
  return LLVM::PtrToIntOp::create(b, b.getI32Type(), LLVM::AddressOfOp::create(b, memory));
}

static void enterFunction(Emitter &b, func::FuncOp op) {
  Thread &thread = b.thread;
  thread.workers = op->getAttrOfType<IntegerAttr>(kWorkersAttr).getInt();
  thread.index = NVVM::ThreadIdXOp::create(
      b, b.getI32Type(), LLVM::ConstantRangeAttr::get(b.getContext(), 32, 0, thread.blockThreads));
  thread.lane = b.rem(thread.index, kWarpThreads);
  thread.warp = b.uniform(b.div(thread.index, kWarpThreads));
  thread.warpgroup = b.div(thread.warp, kWarpgroupWarps);
  thread.shared = sharedMemoryAddress(b, op->getParentOfType<ModuleOp>());
}

static void lowerFunction(Emitter &b, func::FuncOp op, Operands<func::FuncOp>) {
  TypeConverter::SignatureConversion signature(op.getNumArguments());
  SmallVector<unsigned> maps;
  for (BlockArgument argument : op.getArguments()) {
    if (isa<TensorMapType>(argument.getType()))
      maps.push_back(signature.getConvertedTypes().size());
    SmallVector<Type> parts;
    convertType(argument.getType(), parts);
    signature.addInputs(argument.getArgNumber(), parts);
  }
  auto kernel =
      LLVM::LLVMFuncOp::create(b, op.getName(),
                               LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                                           signature.getConvertedTypes()));
  for (const unsigned map : maps) {
    kernel.setArgAttr(map, LLVM::LLVMDialect::getByValAttrName(),
                      TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), 128)));
    kernel.setArgAttr(map, LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(64));
    kernel.setArgAttr(map, NVVM::NVVMDialect::getGridConstantAttrName(), b.getUnitAttr());
  }
  b.thread.blockThreads = op->getAttrOfType<IntegerAttr>(kThreadsAttr).getInt();
  kernel->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), b.getUnitAttr());
  kernel->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                  b.getDenseI32ArrayAttr({static_cast<int32_t>(b.thread.blockThreads)}));
  // Without this, the assembler ignores `setmaxnreg`.
  kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), b.getI32IntegerAttr(1));

  b.rewriter.inlineRegionBefore(op.getBody(), kernel.getBody(), kernel.end());
  b.setInsertionPointToStart(b.rewriter.applySignatureConversion(&kernel.front(), signature));
  enterFunction(b, op);
}

static void lowerReturn(Emitter &b, func::ReturnOp, Operands<func::ReturnOp>) {
  LLVM::ReturnOp::create(b, ValueRange());
}

static Values lowerBlockIndex(Emitter &b, BlockIndexOp, Operands<BlockIndexOp>) {
  return {NVVM::BlockIdXOp::create(b, b.getI32Type())};
}

static void lowerRole(Emitter &b, RoleOp op, Operands<RoleOp>) {
  Value mine = LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ult,
                                    b.add(b.thread.warp, -static_cast<int64_t>(op.getFirst())),
                                    b.i32(op.getWarps()));
  // A thread's own copies must end before it does.
  const bool gathers = op.getWarps() == 1 && contains<GatherOp>(op);
  b.when(mine, [&] {
    if (gathers)
      b.inlinePtx("cp.async.wait_all;", {}, {}, {});
    NVVM::Exit::create(b);
    b.rewriter.inlineBlockBefore(op.getBody(), &b.getBlock()->front());
  });
}

static void lowerRegisters(Emitter &b, RegistersOp op, Operands<RegistersOp>) {
  NVVM::SetMaxRegisterOp::create(b, op.getCount(),
                                 op.getClaim() ? NVVM::SetMaxRegisterAction::increase
                                               : NVVM::SetMaxRegisterAction::decrease);
}

static void lowerSync(Emitter &b, SyncOp op, Operands<SyncOp>) {
  if (!op.getEveryone())
    return b.syncWorkers();
  // This is the barrier that ends the setting up of rings, which the copy engine must see too.
  b.fenceAsync();
  NVVM::BarrierOp::create(b, b.i32(kBlockBarrier));
}

static void lowerFollow(Emitter &b, FollowOp, Operands<FollowOp>) {
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::launch_dependents);
}

static void lowerTakeTurn(Emitter &b, TakeTurnOp, Operands<TakeTurnOp>) {
  NVVM::BarrierOp::create(b, Type(), b.add(b.thread.warpgroup, kFirstTurnBarrier),
                          b.i32(2 * kWarpgroupThreads), nullptr, Value());
}

static void lowerPassTurn(Emitter &b, PassTurnOp op, Operands<PassTurnOp>) {
  Value last = b.equals(b.thread.warpgroup, b.thread.workers / kWarpgroupThreads - 1);
  auto pass = [&] {
    Value next = LLVM::SelectOp::create(b, last, b.i32(0), b.add(b.thread.warpgroup, 1));
    NVVM::BarrierArriveOp::create(b, b.add(next, kFirstTurnBarrier), b.i32(2 * kWarpgroupThreads));
  };
  op.getOpening() ? b.when(last, pass) : pass();
}

void addThreadPatterns(Patterns &patterns) {
  patterns.add(lowerFunction);
  patterns.add(lowerReturn);
  patterns.add(lowerBlockIndex);
  patterns.add(lowerRole);
  patterns.add(lowerRegisters);
  patterns.add(lowerSync);
  patterns.add(lowerFollow);
  patterns.add(lowerTakeTurn);
  patterns.add(lowerPassTurn);
}

} // namespace attile::lowering
