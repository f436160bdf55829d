#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/GridAxes.h"
#include "compiler/schedule/Passes.h"
#include "compiler/transforms/DeadOps.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_SHAREDIAGONALS
#include "compiler/schedule/Passes.h.inc"

namespace {

using warp::DiagonalsOp;

/// Finds the tiles over a product's rows and columns that depend on `column - row` alone.
class DiagonalFinder {
public:
  DiagonalFinder(warp::BlockOp block, StringAttr rows, StringAttr columns) {
    block.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto positions = dyn_cast<PositionsOp>(op)) {
        if (llvm::is_contained({rows, columns}, positions.getAxis().getName()))
          drifts[positions] = 1;
      } else if (makesTile(op) && isa<MapOp, CastOp, LoadOp>(op) && isRepeatable(op, block)) {
        visit(op);
      }
    });
  }

  /// The largest such tiles that cost more than a read of shared memory.
  SmallVector<Value> roots() const {
    SmallVector<Value> found;
    for (auto [value, drift] : drifts) {
      auto isDiagonal = [&](Operation *user) {
        return user->getNumResults() == 1 && drifts.contains(user->getResult(0));
      };
      if (drift == 0 && axesOf(value).size() == 2 && !llvm::all_of(value.getUsers(), isDiagonal) &&
          (isa<FloatType>(elementOf(value)) || llvm::any_of(tilesOf(value), isCostly)))
        found.push_back(value);
    }
    return found;
  }

  static SetVector<Operation *> tilesOf(Value root) { return sliceOf(root, makesTile); }

private:
  static bool isCostly(Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    return isa<LoadOp>(op) ||
           (map && llvm::is_contained({Function::FloorDiv, Function::Mod}, map.getFunction()));
  }

  void visit(Operation *op) {
    SmallVector<int64_t, 3> inputs;
    for (Value input : op->getOperands()) {
      if (!axesOf(input).empty() && !drifts.contains(input))
        return;
      inputs.push_back(drifts.lookup(input));
    }
    auto map = dyn_cast<MapOp>(op);
    using enum Function;
    if (map && llvm::is_contained({Add, Sub, Neg}, map.getFunction()))
      drifts[map] = applyToIntegers(map.getFunction(), inputs.front(), inputs.back());
    else if (llvm::all_of(inputs, [](int64_t drift) { return drift == 0; }))
      drifts[op->getResult(0)] = 0;
  }

  /// How much a tile changes from one element to the next along a diagonal.
  llvm::MapVector<Value, int64_t> drifts;
};

/// Computes `root` for the last row of each warp and a few more columns, and spreads that line.
void share(Value root, AxisAttr rows, AxisAttr columns) {
  const SetVector<Operation *> tiles = DiagonalFinder::tilesOf(root);
  // As early as its scalars allow, so that its loads are under way during the product.
  Block *home = root.getParentBlock();
  tile::Builder b(root.getLoc(), OpBuilder::atBlockBegin(home));
  for (Operation *op : tiles)
    for (Value input : op->getOperands())
      if (Operation *source = input.getDefiningOp();
          source && !makesTile(source) && source->getBlock() == home &&
          !source->isBeforeInBlock(&*b.getInsertionPoint()))
        b.setInsertionPointAfter(source);

  auto warps = AxisAttr::get(b.getStringAttr(rows.getName().getValue() + ".warp"),
                             rows.getSize() / DiagonalsOp::kRows);
  auto line =
      AxisAttr::get(b.getStringAttr(columns.getName().getValue() + ".line"),
                    llvm::alignTo(columns.getSize() + DiagonalsOp::kRows - 1, warp::kWarpThreads));
  IRMapping copies;
  for (Operation *op : tiles) {
    auto inputs = llvm::map_to_vector(op->getOperands(),
                                      [&](Value it) { return copies.lookupOrDefault(it); });
    Value copy;
    if (auto positions = dyn_cast<PositionsOp>(op); positions && positions.getAxis() == rows)
      copy = b.add(b.mul(b.positions(b.i64(0), warps), DiagonalsOp::kRows),
                   b.add(inputs[0], DiagonalsOp::kRows - 1));
    else if (positions)
      copy = b.positions(inputs[0], line);
    else if (auto map = dyn_cast<MapOp>(op))
      copy = MapOp::create(b, map.getFunction(), inputs);
    else if (isa<LoadOp>(op))
      copy = LoadOp::create(b, inputs.front(), ArrayRef(inputs).drop_front());
    else
      copy = b.cast(inputs[0], elementOf(op->getResult(0)));
    copies.map(op->getResult(0), copy);
  }
  b.setInsertionPointAfterValue(root);
  root.replaceAllUsesWith(DiagonalsOp::create(b, root.getType(), copies.lookup(root)).getResult());
}

struct ShareDiagonals : impl::ShareDiagonalsBase<ShareDiagonals> {
  void runOnOperation() override {
    getOperation().walk([](warp::BlockOp block) {
      const GridSchedule schedule = scheduleOf(block);
      const GridAxes axes(block);
      for (const Product &product : schedule.cores ? axes.products() : ArrayRef<Product>()) {
        Type type = MmaOp(product.op).getType();
        AxisAttr rows = findAxis(type, product.rows), columns = findAxis(type, product.columns);
        if (rows.getSize() == warp::kMmaRows * schedule.warpgroups)
          for (Value root : DiagonalFinder(block, product.rows, product.columns).roots())
            share(root, rows, columns);
      }
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace attile
