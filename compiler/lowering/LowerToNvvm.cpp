// The conversion that applies this folder's patterns.
#include "compiler/lowering/Passes.h"
#include "compiler/lowering/Patterns.h"

#include <mlir/Dialect/SCF/Transforms/Patterns.h>

using namespace mlir;

namespace attile {

#define GEN_PASS_DEF_LOWERTONVVM
#include "compiler/lowering/Passes.h.inc"

namespace lowering {

void convertType(Type type, SmallVectorImpl<Type> &parts) {
  Builder b(type.getContext());
  Type generic = LLVM::LLVMPointerType::get(b.getContext());
  Type global = LLVM::LLVMPointerType::get(b.getContext(),
                                           static_cast<unsigned>(NVVM::NVVMMemorySpace::Global));
  TypeSwitch<Type>(type)
      .Case([&](tile::TensorType tensor) {
        parts.push_back(global);
        parts.append(2 * tensor.getRank(), b.getI64Type());
      })
      .Case([&](warp::PendingType pending) {
        for (Type tile : pending.getTiles())
          Fragment::carriedTypes(tile, parts);
      })
      .Case([&](warp::BufferType) { parts.append(2, b.getI32Type()); })
      .Case([&](warp::RingType) { parts.append(2, generic); })
      .Case<warp::TensorMapType, warp::VaultType>([&](auto) { parts.push_back(generic); })
      .Case([&](warp::FaultWordType) { parts.push_back(global); })
      .Default([&](Type) { Fragment::carriedTypes(type, parts); });
}

void Patterns::replace(Operation *op, ArrayRef<Value> values, ConversionPatternRewriter &rewriter) {
  SmallVector<ValueRange> results;
  for (Type type : op->getResultTypes()) {
    SmallVector<Type> parts;
    convertType(type, parts);
    results.push_back(values.take_front(parts.size()));
    values = values.drop_front(parts.size());
  }
  rewriter.replaceOpWithMultiple(op, results);
}

} // namespace lowering

namespace {

struct LowerToNvvm : impl::LowerToNvvmBase<LowerToNvvm> {
  void runOnOperation() override {
    using namespace lowering;
    protectHeldOperands(getOperation());
    TypeConverter types;
    types.addConversion([](Type type, SmallVectorImpl<Type> &parts) {
      convertType(type, parts);
      return success();
    });
    Patterns patterns(types, &getContext());
    addValuePatterns(patterns);
    addLinePatterns(patterns);
    addGlobalMemoryPatterns(patterns);
    addSharedMemoryPatterns(patterns);
    addRingPatterns(patterns);
    addGatherPatterns(patterns);
    addConversionPatterns(patterns);
    addVaultPatterns(patterns);
    addProductPatterns(patterns);
    addThreadPatterns(patterns);

    ConversionTarget target(getContext());
    target.addLegalDialect<LLVM::LLVMDialect, NVVM::NVVMDialect, scf::SCFDialect>();
    target.addLegalOp<ModuleOp>();
    scf::populateSCFStructuralTypeConversionsAndLegality(types, patterns.set, target);
    if (failed(applyFullConversion(getOperation(), target, std::move(patterns.set))))
      signalPassFailure();
  }
};

} // namespace
} // namespace attile
