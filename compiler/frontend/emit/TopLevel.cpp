#include "compiler/frontend/emit/TopLevel.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Source.h"
#include "dialects/tile/Builder.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::frontend {
namespace {

class LoadSinker {
public:
  void visit(Operation *op) {
    if (auto grid = dyn_cast<GridOp>(op))
      visitGrid(grid);
    else if (isa<LoadOp, ReduceOp, CumsumOp, MmaOp>(op) || readsLoadedValue(op))
      order[op] = ++clock;
  }

private:
  bool isLoaded(Value value) const { return order.contains(value.getDefiningOp()); }
  bool readsLoadedValue(Operation *op) const {
    return llvm::any_of(op->getOperands(), [&](Value input) { return isLoaded(input); });
  }

  void visitGrid(GridOp grid) {
    if (readsLoadedValue(grid))
      grid = wrapInGridOfOne(grid);
    auto noteStores = [&] {
      grid.walk([&](StoreOp store) { lastStore[store.getTensor()] = ++clock; });
    };
    // With several points, one point's store may come before another's load.
    if (grid.getAxis() || integerOf(grid.getLower()) != 0 || integerOf(grid.getUpper()) != 1)
      noteStores();
    copyInputsInto(grid);
    noteStores();
  }

  static GridOp wrapInGridOfOne(GridOp grid) {
    tile::Builder b(grid);
    const Value zero = b.i64(0), one = b.i64(1);
    auto outer = GridOp::create(b, zero, one);
    grid->moveBefore(outer.getBody()->getTerminator());
    return outer;
  }

  /// The loaded top-level ops that `grid` depends on, in order.
  SmallVector<Operation *> inputsOf(GridOp grid) const {
    SetVector<Operation *> inputs;
    auto addInputs = [&](Operation *user) {
      for (Value operand : user->getOperands())
        if (isLoaded(operand))
          inputs.insert(operand.getDefiningOp());
    };
    grid->walk(addInputs);
    for (size_t next = 0; next < inputs.size();)
      addInputs(inputs[next++]);
    SmallVector<Operation *> sorted(inputs.begin(), inputs.end());
    llvm::sort(sorted, [&](Operation *a, Operation *b) { return order.at(a) < order.at(b); });
    return sorted;
  }

  void copyInputsInto(GridOp grid) {
    auto b = OpBuilder::atBlockBegin(grid.getBody());
    IRMapping copies;
    for (Operation *input : inputsOf(grid)) {
      if (auto load = dyn_cast<LoadOp>(input);
          load && lastStore.lookup(load.getTensor()) > order[load])
        fail("this load is outside any grid, and its tensor is written before the value is used",
             "load inside the grid that uses the value, or copy it to another tensor first",
             traceOf(load.getLoc()));
      if (++copied > kMaxOperations)
        fail("too many grids depend on loads outside them", "load inside the grids",
             traceOf(grid.getLoc()));
      b.clone(*input, copies);
    }
    grid->walk([&](Operation *user) {
      for (OpOperand &operand : user->getOpOperands())
        operand.set(copies.lookupOrDefault(operand.get()));
    });
  }

  /// When each loaded value was computed, and each tensor last written.
  DenseMap<Operation *, int64_t> order;
  DenseMap<Value, int64_t> lastStore;
  int64_t clock = 0, copied = 0;
};

} // namespace

void sinkTopLevelLoads(func::FuncOp kernel) {
  LoadSinker sinker;
  for (Operation &op : llvm::make_early_inc_range(kernel.front()))
    sinker.visit(&op);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(kernel.front())))
    if (!isa<GridOp>(op) && isOpTriviallyDead(&op))
      op.erase();
}

} // namespace attile::frontend
