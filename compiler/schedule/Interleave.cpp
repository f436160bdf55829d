#include "compiler/schedule/Interleave.h"

#include "compiler/analysis/Slices.h"

using namespace mlir;

namespace attile {

static size_t firstWait(ArrayRef<Operation *> ops) {
  return llvm::find_if(ops, llvm::IsaPred<warp::WaitOp>) - ops.begin();
}

static size_t firstUser(ArrayRef<Operation *> ops, ArrayRef<Handover> handovers) {
  return llvm::find_if(ops,
                       [&](Operation *op) {
                         const SetVector<Value> inputs = inputsOf(op);
                         return llvm::any_of(handovers,
                                             [&](Handover it) { return inputs.contains(it.used); });
                       }) -
         ops.begin();
}

bool opensWithProduct(ArrayRef<Operation *> opening, ArrayRef<Handover> handovers) {
  return firstWait(opening) < firstUser(opening, handovers);
}

/// Whether `op` computes what will take the registers of a left operand of `closing`.
static bool makesNextOperand(Operation *op, ArrayRef<Operation *> closing) {
  return !isa<warp::ReadOp, warp::AcquireOp, tile::LoadOp>(op) &&
         llvm::any_of(closing, [&](Operation *it) {
           auto product = dyn_cast<warp::MmaOp>(it);
           return product && llvm::is_contained(op->getResultTypes(), product.getLhs().getType());
         });
}

/// Where `opening` waits for the closing products: after its last branch before their results or
/// their left operands' registers are needed. From there on the assembler may order instructions
/// as it likes.
static size_t waitingPoint(ArrayRef<Operation *> opening, ArrayRef<Operation *> closing,
                           ArrayRef<Handover> handovers) {
  size_t point = firstWait(opening) + 1;
  for (const size_t needed = firstUser(opening, handovers);
       point < needed && !makesNextOperand(opening[point], closing);)
    ++point;
  while (opening[point - 1]->getNumRegions() == 0 &&
         !isa<warp::WaitOp, warp::ReleaseOp>(opening[point - 1]))
    --point;
  return point;
}

void interleave(tile::Builder &b, Piece &opening, Piece &closing, ArrayRef<Handover> handovers,
                bool takesTurns) {
  auto copy = [&](Piece &piece, ArrayRef<Operation *> ops, auto wants) {
    for (Operation *op : ops)
      if (wants(op) && !isa<warp::TakeTurnOp, warp::PassTurnOp>(op))
        b.clone(*op, piece.map);
  };
  auto all = [](Operation *) { return true; };
  auto starts = llvm::IsaPred<warp::MmaOp>;
  auto ends = llvm::IsaPred<warp::WaitOp, warp::ReleaseOp>;
  const size_t issued = firstWait(opening.ops),
               point = waitingPoint(opening.ops, closing.ops, handovers);
  ArrayRef<Operation *> lead = opening.ops.take_front(issued);

  // Nothing that may block stands inside a turn.
  copy(opening, lead, [&](Operation *op) { return !starts(op); });
  copy(closing, closing.ops, [&](Operation *op) { return !starts(op) && !ends(op); });
  if (takesTurns)
    warp::TakeTurnOp::create(b);
  copy(opening, lead, starts);
  copy(closing, closing.ops, starts);
  if (takesTurns)
    warp::PassTurnOp::create(b);

  copy(opening, opening.ops.slice(issued, point - issued), all);
  copy(closing, closing.ops, ends);
  for (auto [used, made] : handovers)
    opening.map.map(used, closing.map.lookupOrDefault(made));
  copy(opening, opening.ops.drop_front(point), all);

  countRunningProducts(b.getBlock());
}

void countRunningProducts(Block *block) {
  for (auto wait : block->getOps<warp::WaitOp>())
    wait.setLeaving(std::count_if(std::next(wait.getPending().getDefiningOp()->getIterator()),
                                  wait->getIterator(), llvm::IsaPred<warp::MmaOp>));
}

SmallVector<Value> crossingValues(ValueRange arguments, ArrayRef<Operation *> makers,
                                  ArrayRef<Operation *> users) {
  SmallVector<Value> sources = arguments;
  for (Operation *maker : makers)
    llvm::append_range(sources, maker->getResults());
  DenseSet<Value> used;
  for (Operation *user : users)
    used.insert_range(inputsOf(user));
  return llvm::filter_to_vector(sources, [&](Value value) { return used.contains(value); });
}

} // namespace attile
