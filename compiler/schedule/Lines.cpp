#include "compiler/schedule/Lines.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/CostModel.h"
#include "dialects/tile/Scalar.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

using warp::SpreadOp;

SteadyTiles::SteadyTiles(warp::BlockOp block, AxisAttr columns, AxisAttr rows) : hasRows(rows) {
  block.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto positions = dyn_cast<PositionsOp>(op)) {
      if (llvm::is_contained({rows, columns}, positions.getAxis()))
        drifts[positions] = hasRows ? 1 : 0;
    } else if (makesTile(op) && isa<MapOp, CastOp, LoadOp>(op) && isRepeatable(op, block)) {
      visit(op);
    }
  });
}

bool SteadyTiles::isSteady(Value value) const {
  return axesOf(value).empty() || (drifts.contains(value) && drifts.lookup(value) == 0);
}

SmallVector<Value> SteadyTiles::roots() const {
  SmallVector<Value> found;
  for (auto [value, drift] : llvm::reverse(drifts)) {
    auto isLine = [&](Operation *user) {
      return user->getNumResults() == 1 && drifts.contains(user->getResult(0));
    };
    if (drift == 0 && axesOf(value).size() == (hasRows ? 2 : 1) &&
        !llvm::all_of(value.getUsers(), isLine) &&
        ((hasRows && isa<FloatType>(elementOf(value))) ||
         llvm::any_of(sliceOf(value, makesTile), isCostly)))
      found.push_back(value);
  }
  return found;
}

void SteadyTiles::visit(Operation *op) {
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

Line::Line(AxisAttr rows, AxisAttr columns, bool isDiagonal) : rows(rows) {
  auto named = [&](AxisAttr axis, StringRef suffix, int64_t size) {
    return AxisAttr::get(StringAttr::get(axis.getContext(), axis.getName().getValue() + suffix),
                         size);
  };
  const int64_t length = columns.getSize() + (isDiagonal ? SpreadOp::kRows - 1 : 0);
  warps = named(rows, ".warp", rows.getSize() / SpreadOp::kRows);
  along =
      named(columns, isDiagonal ? ".diagonal" : ".line", llvm::alignTo(length, warp::kWarpThreads));
}

Value Line::compute(tile::Builder &b, Value root, IRMapping copies) const {
  auto isMissing = [&](Operation *op) {
    return makesTile(op) && !copies.contains(op->getResult(0));
  };
  for (Operation *op : sliceOf(root, isMissing)) {
    auto inputs = llvm::map_to_vector(op->getOperands(),
                                      [&](Value it) { return copies.lookupOrDefault(it); });
    Value copy;
    if (auto positions = dyn_cast<PositionsOp>(op); positions && positions.getAxis() == rows)
      copy = b.add(b.mul(b.positions(b.i64(0), warps), SpreadOp::kRows),
                   b.add(inputs[0], SpreadOp::kRows - 1));
    else if (positions)
      copy = b.positions(inputs[0], along);
    else if (auto map = dyn_cast<MapOp>(op))
      copy = MapOp::create(b, map.getFunction(), inputs);
    else if (isa<LoadOp>(op))
      copy = LoadOp::create(b, inputs.front(), ArrayRef(inputs).drop_front());
    else
      copy = b.cast(inputs[0], elementOf(op->getResult(0)));
    copies.map(op->getResult(0), copy);
  }
  return b.broadcast(copies.lookup(root), {warps, along});
}

} // namespace attile
