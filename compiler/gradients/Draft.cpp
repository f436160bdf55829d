#include "compiler/gradients/Draft.h"

#include "compiler/analysis/Guards.h"
#include "compiler/analysis/HostValues.h"
#include "compiler/analysis/Masks.h"
#include "compiler/transforms/Passes.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {

Draft::Draft(func::FuncOp kernel, ArrayRef<Argument> arguments)
    : kernel(kernel), arguments(arguments),
      passes(kernel.getContext(), func::FuncOp::getOperationName()) {
  passes.enableVerifier(false);
  passes.addPass(createSimplify());
  passes.addPass(createHoistInvariants());
  passes.addPass(createSimplify());
}

tile::Builder Draft::host() {
  return tile::Builder(&*llvm::find_if(
      kernel.front(), [](Operation &op) { return isa<GridOp, func::ReturnOp>(op); }));
}

Value Draft::lift(Value value) {
  tile::Builder b = host();
  IRMapping copies;
  return cloneSlice(b, value, copies, [&](Operation *op) {
    return op->getParentOp() != kernel || b.getInsertionPoint()->isBeforeInBlock(op);
  });
}

bool Draft::holds(Value condition) {
  const bool truth = std::get<int64_t>(*HostValues(arguments).get(condition)) != 0;
  if (!integerOf(condition)) {
    Value lifted = lift(condition);
    tile::Builder b = host();
    GuardOp::create(b, lifted, b.getBoolAttr(truth));
  }
  return truth;
}

Value Draft::sizeOf(Value tensor, int64_t dim) {
  tile::Builder b = host();
  return b.createOrFold<DimOp>(b.getI64Type(), tensor, dim);
}

SmallVector<Value> Draft::shapeOf(Value tensor) {
  return llvm::map_to_vector(llvm::seq(cast<tile::TensorType>(tensor.getType()).getRank()),
                             [&](int64_t dim) { return sizeOf(tensor, dim); });
}

Value Draft::allocate(ArrayRef<Value> shape, Type element, Location place) {
  tile::Builder b = host();
  Value narrow = b.boolean(true), aligned = b.boolean(!shape.empty());
  for (Value size : shape) {
    narrow = b.both(narrow, b.lt(size, kNarrowLimit));
    aligned = b.both(aligned, b.lt(0, size));
  }
  if (shape.size() > 1)
    aligned = b.both(aligned, b.eq(b.mod(shape.back(), 16 / bytesOf(toElementType(element))), 0));
  const int64_t rank = std::ssize(shape);
  const bool isAligned = holds(aligned), isNarrow = holds(narrow);
  llvm::for_each(std::array{aligned, narrow}, markLayoutGuards);
  b.setLoc(place);
  return AllocOp::create(b,
                         tile::TensorType::get(b.getContext(), rank, element,
                                               rank ? rank - 1 : tile::TensorType::kNoUnitDim,
                                               isAligned, isNarrow),
                         shape);
}

void Draft::setResults(ValueRange tensors) {
  Operation *end = kernel.front().getTerminator();
  end->setOperands(llvm::to_vector(tensors));
  kernel.setType(FunctionType::get(kernel.getContext(), kernel.front().getArgumentTypes(),
                                   end->getOperandTypes()));
}

bool Draft::eraseUnreadScratch() {
  bool erased = false;
  for (AllocOp scratch : kernel.getOps<AllocOp>())
    if (llvm::all_of(scratch->getUsers(), llvm::IsaPred<StoreOp>))
      for (Operation *store : llvm::to_vector(scratch->getUsers())) {
        store->erase();
        erased = true;
      }
  return erased;
}

void Draft::cleanUp() {
  do
    (void)passes.run(kernel); // These passes cannot fail.
  while (eraseUnreadScratch());
  for (GridOp grid : llvm::to_vector(kernel.getOps<GridOp>()))
    grid->moveBefore(kernel.front().getTerminator());
}

void Draft::finish() {
  kernel.walk([](Operation *op) {
    for (const StringRef mark :
         {kSavesAttr, kPrivateAttr, kOverwrittenAttr, kBufferAttr, kSettledAttr})
      op->removeDiscardableAttr(mark);
  });
  cleanUp();
  DenseSet<std::pair<Value, unsigned>> guarded;
  for (GuardOp guard : llvm::make_early_inc_range(kernel.getOps<GuardOp>()))
    if (!guarded.insert({guard.getValue(), isLayoutGuard(guard)}).second)
      guard.erase();
}

void eraseEffects(Operation *root, function_ref<bool(StoreOp)> keeps) {
  root->walk([&](Operation *op) {
    auto store = dyn_cast<StoreOp>(op);
    if (isa<AssertOp>(op) || (store && !(keeps && keeps(store))))
      op->erase();
  });
}

Operation *cloneAgain(OpBuilder &b, Operation *op, IRMapping &copies) {
  op->walk([&](Block *block) {
    for (Value argument : block->getArguments())
      copies.erase(argument);
  });
  return b.clone(*op, copies);
}

SmallVector<StoreOp> addsIn(Operation *root) {
  SmallVector<StoreOp> adds;
  root->walk([&](StoreOp store) {
    if (store.getAdd())
      adds.push_back(store);
  });
  return adds;
}

} // namespace attile::gradients
