// Lowers vaults to local memory.
#include "compiler/lowering/Patterns.h"
#include "compiler/lowering/Scalars.h"

using namespace mlir;
using namespace attile::warp;
using attile::tile::Function;

namespace attile::lowering {

/// The floats of one access, and how many are loaded before the first is used.
constexpr int64_t kRun = 4, kBatch = 16;

static Values lowerVault(Emitter &b, VaultOp op, Operands<VaultOp>) {
  auto pointer = LLVM::LLVMPointerType::get(b.getContext());
  Value memory = LLVM::AllocaOp::create(b, pointer, b.getF32Type(), b.i32(op.getWords()),
                                        kRun * sizeof(float));
  // At an offset that it cannot tell is 0, the assembler leaves the memory out of registers.
  Value offset = b.mul(b.div(b.thread.warp, b.thread.blockThreads), kRun);
  return {LLVM::GEPOp::create(b, pointer, b.getF32Type(), memory, offset)};
}

static Values lowerBank(Emitter &b, BankOp op, Operands<BankOp> operands) {
  Fragment sum(b, op.getType(), operands.getSum());
  const Fragment factor(b, op.getFactor().getType(), operands.getFactor());
  Value vault = operands.getVault().front(), zero = b.zero(b.getF32Type());
  auto at = [&](int64_t element) {
    return LLVM::GEPOp::create(b, vault.getType(), b.getF32Type(), vault, b.i32(element));
  };
  for (int64_t start = 0; start < sum.registers.size(); start += kBatch) {
    const int64_t end = std::min(start + kBatch, sum.registers.size());
    Values held;
    for (int64_t first = start; first < end; first += kRun)
      held.append(b.unpack(LLVM::LoadOp::create(b, VectorType::get(kRun, b.getF32Type()), at(first),
                                                kRun * sizeof(float), /*isVolatile=*/true)));
    for (const int64_t element : llvm::seq(start, end)) {
      Value by = factor.at(sum.registers, element), &own = sum.elements[element];
      own =
          LLVM::SelectOp::create(b, emitFunction(b, Function::Eq, {by, zero}), own,
                                 emitFunction(b, Function::Fma, {held[element - start], by, own}));
    }
    for (int64_t first = start; first < end; first += kRun)
      LLVM::StoreOp::create(b, b.pack(ArrayRef(sum.elements).slice(first, kRun)), at(first),
                            kRun * sizeof(float), /*isVolatile=*/true);
  }
  return sum.carried(b);
}

void addVaultPatterns(Patterns &patterns) {
  patterns.add(lowerVault);
  patterns.add(lowerBank);
}

} // namespace attile::lowering
