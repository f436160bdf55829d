#include "compiler/analysis/IntegerRanges.h"
#include "compiler/schedule/Passes.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_LOWERLOOPS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// In elements.
constexpr int64_t kWidestAccess = 16;

/// Replaces `op` by a loop over its turns, where `indexAt` gives each turn's index.
void replaceByTurns(tile::Builder &b, Operation *op, Value turns, ValueRange inits,
                    function_ref<Value(Value)> indexAt) {
  Type type = turns.getType();
  auto loop =
      scf::ForOp::create(b, b.constant(int64_t{0}, type), turns, b.constant(int64_t{1}, type),
                         inits, [](OpBuilder &, Location, Value, ValueRange) {});
  b.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> arguments = {indexAt(loop.getInductionVar())};
  llvm::append_range(arguments, loop.getRegionIterArgs());

  IRRewriter rewriter(op);
  Block &body = op->getRegion(0).front();
  rewriter.setInsertionPoint(body.getTerminator());
  rewriter.replaceOpWithNewOp<scf::YieldOp>(body.getTerminator(),
                                            body.getTerminator()->getOperands());
  rewriter.mergeBlocks(&body, loop.getBody(), arguments);
  if (Attribute overlap = op->getAttr(kOverlapAttr))
    loop->setAttr(kOverlapAttr, overlap);
  rewriter.replaceOp(op, loop);
}

void lower(ForOp op, bool startsAtZeroOrMore) {
  tile::Builder b(op);
  const int64_t size = op.getAxis().getSize();
  Value first = op.getVisiting().empty() ? b.i64(0) : op.getVisiting()[0];
  Value end = op.getVisiting().empty() ? b.tileCount(op.getLower(), op.getUpper(), size)
                                       : op.getVisiting()[1];
  Value turns = b.sub(end, first), from = op.getBackward() ? b.sub(end, 1) : first;
  const int64_t step = op.getBackward() ? -1 : 1;
  // If it must run, an empty loop visits a tile past its end, and past any tensor map's first row.
  // That tile's start is as aligned as accesses may have assumed of the others.
  Value beyond = b.mul(b.ceilDiv(b.max(op.getUpper(), 1), kWidestAccess), kWidestAccess);
  Value isReal = op->hasAttr(kOverlapAttr) ? b.lt(0, turns) : b.boolean(true);
  auto unlessEmpty = [&](Value index) { return b.select(isReal, index, beyond); };
  auto indexOf = [&](Value tile) { return b.add(op.getLower(), b.mul(tile, size)); };
  Value start = unlessEmpty(indexOf(from));
  replaceByTurns(b, op, b.select(isReal, turns, 1), op.getInits(), [&](Value turn) {
    if (!op.getTable()) {
      Value index = b.add(start, b.mul(turn, step * size));
      // Counting down would hide this from the range analysis.
      return op.getBackward() && startsAtZeroOrMore ? b.max(index, 0) : index;
    }
    SmallVector<Value> place = op.getRow();
    place.push_back(b.add(from, b.mul(turn, step)));
    Value tile = b.cast(LoadOp::create(b, op.getTable(), place), b.getI64Type());
    // The bounds keep what the range analysis knew of the index.
    return unlessEmpty(b.min(b.max(indexOf(tile), op.getLower()), op.getUpper()));
  });
}

void lower(GridOp op) {
  tile::Builder b(op);
  replaceByTurns(b, op, b.tileCount(op.getLower(), op.getUpper(), op.getStep()), {},
                 [&](Value turn) { return b.add(op.getLower(), b.mul(turn, op.getStep())); });
}

struct LowerLoops : impl::LowerLoopsBase<LowerLoops> {
  void runOnOperation() override {
    IntegerRanges ranges(getOperation());
    DenseSet<Operation *> nonnegative;
    getOperation().walk([&](ForOp loop) {
      if (ranges.get(loop.getLower()).lo >= 0)
        nonnegative.insert(loop);
    });
    getOperation().walk([&](Operation *op) {
      if (auto loop = dyn_cast<ForOp>(op))
        lower(loop, nonnegative.contains(loop));
      else if (auto grid = dyn_cast<GridOp>(op))
        lower(grid);
    });
  }
};

} // namespace
} // namespace attile
