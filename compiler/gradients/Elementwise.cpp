#include "compiler/gradients/Elementwise.h"

#include "compiler/gradients/Footprint.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {

Value allocateBuffer(Draft &draft, Value like) {
  mlir::Builder b(like.getContext());
  Value buffer = draft.allocate(draft.shapeOf(like), b.getF32Type(), like.getLoc());
  buffer.getDefiningOp()->setAttr(kBufferAttr, b.getUnitAttr());
  return buffer;
}

void forEachElement(Draft &draft, tile::Builder at, Value tensor,
                    function_ref<void(tile::Builder &, ValueRange)> write, ValueRange model) {
  const SmallVector<Value> shape = draft.shapeOf(tensor);
  const int64_t last = std::ssize(shape) - 1;
  int64_t rows = last - 1;
  AxisAttr whole;
  if (!model.empty()) {
    for (const int64_t dim : llvm::seq(last))
      if (!axesOf(model[dim]).empty())
        rows = dim;
    auto positions = model.back().getDefiningOp<PositionsOp>();
    if (positions && !binderOf(positions).op && rows >= 0 &&
        draft.holds(draft.host().eq(shape.back(), positions.getAxis().getSize())))
      whole = positions.getAxis();
  }
  const Value zero = draft.host().i64(0), one = draft.host().i64(1);

  SmallVector<GridOp> grids;
  auto enter = [&](Value size, StringRef name) {
    const AxisAttr axis =
        name.empty() ? nullptr : AxisAttr::get(at.getStringAttr(name), AxisAttr::kUnsized);
    at.setInsertionPointToStart(grids.emplace_back(GridOp::create(at, zero, size, axis)).getBody());
    return grids.back();
  };
  SmallVector<GridOp> ofDim(shape.size());
  for (const int64_t dim : llvm::seq<int64_t>(0, std::max<int64_t>(last, 0)))
    if (dim != rows)
      ofDim[dim] = enter(shape[dim], "");
  if (rows >= 0)
    ofDim[rows] = enter(shape[rows], "all.rows");
  if (last < 0)
    enter(one, "");
  else if (!whole)
    ofDim[last] = enter(shape[last], "all.columns");
  grids.front()->setAttr(kSettledAttr, at.getUnitAttr());
  write(at, llvm::map_to_vector(ofDim, [&](GridOp grid) -> Value {
          if (!grid)
            return at.positions(zero, whole);
          return grid.getAxis() ? at.positions(grid.getIndex(), grid.getAxisAttr())
                                : Value(grid.getIndex());
        }));
}

} // namespace attile::gradients
