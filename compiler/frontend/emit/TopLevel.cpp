#include "compiler/frontend/emit/TopLevel.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Slices.h"
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Source.h"
#include "dialects/tile/Builder.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::frontend {
namespace {

GridOp wrapInGridOfOne(Operation *op) {
  tile::Builder b(op);
  const Value zero = b.i64(0), one = b.i64(1);
  auto grid = GridOp::create(b, zero, one);
  op->moveBefore(grid.getBody()->getTerminator());
  return grid;
}

/// Runs `op` where it stands, in a grid of one point. Its results leave through scratch tensors.
void runOnce(Operation *op) {
  GridOp grid = wrapInGridOfOne(op);
  for (Value result : op->getResults()) {
    if (result.use_empty())
      continue;
    tile::Builder b(grid);
    SmallVector<Value> sizes, subscripts;
    for (AxisAttr axis : axesOf(result)) {
      sizes.push_back(b.i64(axis.getSize()));
      subscripts.push_back(b.positions(b.i64(0), axis));
    }
    auto type =
        tile::TensorType::get(b.getContext(), std::ssize(sizes), elementOf(result),
                              tile::TensorType::kNoUnitDim, /*aligned=*/false, /*narrow=*/true);
    const Value scratch = AllocOp::create(b, type, sizes);
    b.setInsertionPointAfter(grid);
    result.replaceAllUsesWith(LoadOp::create(b, scratch, subscripts));
    b.setInsertionPoint(grid.getBody()->getTerminator());
    StoreOp::create(b, result, scratch, subscripts, /*add=*/false);
  }
}

/// Leaves outside the grids only what would give the same results inside any later one.
void settleEffects(func::FuncOp kernel) {
  SetVector<Value> writtenLater;
  auto isUnrepeatable = [&](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    if (!load)
      return isa<StoreOp, AssertOp, GridOp>(op);
    return llvm::any_of(writtenLater, [&](Value it) { return mayAlias(it, load.getTensor()); });
  };
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(kernel.front())))) {
    op->walk([&](StoreOp store) { writtenLater.insert(store.getTensor()); });
    if (isa<LoadOp, scf::IfOp, scf::ForOp>(op) && anyInside(op, isUnrepeatable))
      runOnce(op);
  }
}

class LoadSinker {
public:
  void visit(Operation *op) {
    const bool readsLoaded =
        llvm::any_of(op->getOperands(), [&](Value input) { return isLoaded(input); });
    if (auto grid = dyn_cast<GridOp>(op))
      copyInputsInto(readsLoaded ? wrapInGridOfOne(grid) : grid);
    else if (readsLoaded || isa<LoadOp, ReduceOp, CumsumOp, MmaOp, scf::IfOp, scf::ForOp>(op))
      order.try_emplace(op, order.size());
  }

private:
  bool isLoaded(Value value) const { return order.contains(value.getDefiningOp()); }

  /// The loaded top-level ops that `grid` depends on, in order.
  SmallVector<Operation *> loadedInputsOf(GridOp grid) const {
    SetVector<Operation *> inputs;
    auto addInputs = [&](Operation *user) {
      for (Value input : inputsOf(user))
        if (isLoaded(input))
          inputs.insert(input.getDefiningOp());
    };
    addInputs(grid);
    for (size_t next = 0; next < inputs.size();)
      addInputs(inputs[next++]);
    SmallVector<Operation *> sorted(inputs.begin(), inputs.end());
    llvm::sort(sorted, [&](Operation *a, Operation *b) { return order.at(a) < order.at(b); });
    return sorted;
  }

  void copyInputsInto(GridOp grid) {
    auto b = OpBuilder::atBlockBegin(grid.getBody());
    IRMapping copies;
    for (Operation *input : loadedInputsOf(grid)) {
      b.clone(*input, copies)->walk([&](Operation *) { ++copied; });
      if (copied > kMaxOperations)
        fail("too many grids depend on loads outside them", "load inside the grids",
             traceOf(grid.getLoc()));
    }
    grid->walk([&](Operation *user) {
      for (OpOperand &operand : user->getOpOperands())
        operand.set(copies.lookupOrDefault(operand.get()));
    });
  }

  /// The ops that only the device can run, numbered in order.
  DenseMap<Operation *, size_t> order;
  int64_t copied = 0;
};

} // namespace

void sinkTopLevelLoads(func::FuncOp kernel) {
  settleEffects(kernel);
  LoadSinker sinker;
  for (Operation &op : llvm::make_early_inc_range(kernel.front()))
    sinker.visit(&op);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(kernel.front())))
    if (!isa<GridOp>(op) && isOpTriviallyDead(&op))
      op.erase();
}

} // namespace attile::frontend
