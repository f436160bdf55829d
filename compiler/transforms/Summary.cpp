#include "compiler/transforms/Summary.h"

#include "compiler/analysis/Slices.h"
#include "compiler/transforms/SummaryGrids.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

/// The bits of an i32, without its sign.
constexpr size_t kMostTests = 31;

/// The tensors and the block arguments behind `value`.
static SetVector<Value> sourcesOf(Value value) {
  SetVector<Value> sources;
  for (Operation *op : sliceOf(value, [](Operation *it) { return it->getNumRegions() == 0; }))
    for (Value operand : op->getOperands())
      if (isa<BlockArgument>(operand) || isa<tile::TensorType>(operand.getType()))
        sources.insert(operand);
  return sources;
}

bool Summary::isPossible() {
  return foresight.knows(loop.getIndex()) &&
         llvm::all_of(loop.getVisiting(), [&](Value bound) { return foresight.knows(bound); });
}

bool Summary::canRuleOut(Value condition, bool truth) {
  const Interval value = intervalsAt(loop.getBody()->getTerminator()).get(condition);
  return truth ? integerOf(value.hi) != 1 : integerOf(value.lo) != 0;
}

void Summary::listOnly(Value needed) {
  sources = sourcesOf(needed);
  tests = {intervalsAt(loop.getBody()->getTerminator()).get(needed).hi};
  // At the top of the body, the load is done by the time that the scores are.
  auto b = OpBuilder::atBlockBegin(loop.getBody());
  state = UnrealizedConversionCastOp::create(b, loop.getLoc(), b.getI32Type(), ValueRange())
              .getResult(0);
}

bool Summary::covers(Value condition) const {
  return llvm::all_of(sourcesOf(condition), [&](Value it) { return sources.contains(it); });
}

bool Summary::readsTable(Operation *op) const {
  return op->getNumResults() == 1 && foresight.readsOf(op->getResult(0)) != Reads::Nothing;
}

bool Summary::hasRoomForFlag() const { return tests.size() < kMostTests; }

Value Summary::addFlag(Value holds) {
  tile::Builder b(state.getDefiningOp()->getNextNode());
  Value flag = b.lt(0, b.map(Function::And, {state, int64_t{1} << tests.size()}));
  tests.push_back(holds);
  return flag;
}

void Summary::emit() {
  const SummaryTables tables = emitSummaryGrids(loop, tests, foresight, ranges);
  tile::Builder b(loop);
  Value count = b.cast(LoadOp::create(b, tables.counts, tables.row), b.getI64Type());
  // The bounds tell the range analysis that 32 bits will do.
  loop.getVisitingMutable().assign({b.i64(0), b.min(b.max(count, 0), tables.columns)});
  loop.getTableMutable().assign(tables.lists);
  loop.getRowMutable().assign(tables.row);

  b.setInsertionPointAfterValue(state);
  SmallVector<Value> place = tables.row;
  place.push_back(b.floorDiv(b.sub(loop.getIndex(), loop.getLower()), loop.getAxis().getSize()));
  state.replaceAllUsesWith(LoadOp::create(b, tables.states, place));
}

} // namespace attile
