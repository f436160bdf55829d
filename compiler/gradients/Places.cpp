#include "compiler/gradients/Places.h"

#include "compiler/analysis/Masks.h"
#include "compiler/analysis/Slices.h"
#include "compiler/gradients/Footprint.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {
namespace {

/// So many elements of 16 bits or more take a multiple of 16 bytes.
constexpr int64_t kAlignedElements = 8;

/// An access whose subscripts tell the points of a nest apart, even if its bounds are loaded.
struct Anchor {
  Operation *op;
  Value tensor;
  ValueRange subscripts;
};

SmallVector<Anchor> anchorsIn(Binder innermost) {
  SmallVector<Anchor> anchors;
  innermost.op->walk([&](Operation *op) {
    if (!isa<LoadOp, StoreOp>(op) || bindersAround(op).back() != innermost)
      return;
    if (auto load = dyn_cast<LoadOp>(op); load && op->hasAttr(kPrivateAttr))
      anchors.push_back({op, load.getTensor(), load.getSubscripts()});
    else if (auto store = dyn_cast<StoreOp>(op); store && !store.getAdd())
      anchors.push_back({op, store.getTensor(), store.getSubscripts()});
  });
  return anchors;
}

/// Gives `place` the dimensions of the anchor's rows, and leaves in `grids` those not pinned by
/// them.
bool borrowRows(const Anchor &anchor, SmallVector<Binder> &grids, Place &place, tile::Builder &b,
                Draft &draft) {
  const SmallVector<Value> rows = Footprint(anchor.op, anchor.subscripts).rowSubscripts();
  const Footprint footprint(anchor.op, rows);
  auto isInside = [&](Operation *op) { return grids.back().op->isProperAncestor(op); };
  auto isRepeatable = [](Operation *op) {
    return op->getNumRegions() == 0 && !op->hasAttr(kOverwrittenAttr) &&
           (!isa<LoadOp>(op) || isa<BlockArgument>(op->getOperand(0)));
  };
  if (!llvm::all_of(sliceOf(rows, isInside), isRepeatable) ||
      !llvm::all_of(grids, [&](Binder it) { return footprint.pins(it) || it.hasHostBounds(); }))
    return false;
  IRMapping copies;
  for (auto [dim, subscript] : llvm::enumerate(anchor.subscripts))
    if (llvm::is_contained(rows, subscript)) {
      place.shape.push_back(draft.sizeOf(anchor.tensor, static_cast<int64_t>(dim)));
      place.subscripts.push_back(cloneSlice(b, subscript, copies, isInside));
    }
  llvm::erase_if(grids, [&](Binder grid) { return footprint.pins(grid); });
  return true;
}

Value extentOf(Binder grid, Draft &draft) {
  Value lower = draft.lift(grid.lower()), upper = draft.lift(grid.upper());
  tile::Builder b = draft.host();
  return integerOf(lower) == 0 && upper.getDefiningOp<DimOp>() ? upper
                                                               : b.sub(b.max(upper, lower), lower);
}

/// Puts the dimensions that tiles run along last, so that a tile's elements lie together.
Place withTilesLast(const Place &place) {
  Place sorted;
  for (const bool tiles : {false, true})
    for (auto [size, subscript] : llvm::zip_equal(place.shape, place.subscripts))
      if (axesOf(subscript).empty() != tiles) {
        sorted.shape.push_back(size);
        sorted.subscripts.push_back(subscript);
      }
  return sorted;
}

} // namespace

std::optional<Place> findPlace(Value value, tile::Builder &b, Draft &draft) {
  SmallVector<Binder> grids = bindersAround(value.getDefiningOp());
  Axes whole(axesOf(value));
  for (const Binder grid : grids) {
    if (!grid.isGrid() || (grid.axis() && !llvm::is_contained(whole, grid.axis())))
      return std::nullopt;
    llvm::erase(whole, grid.axis());
  }
  Place place;
  if (!llvm::all_of(grids, std::mem_fn(&Binder::hasHostBounds)) &&
      llvm::none_of(anchorsIn(grids.back()), [&](const Anchor &anchor) {
        return borrowRows(anchor, grids, place, b, draft);
      }))
    return std::nullopt;
  for (const Binder grid : grids) {
    place.shape.push_back(extentOf(grid, draft));
    place.subscripts.push_back(
        b.sub(grid.axis() ? b.positions(grid.index(), grid.axis()) : grid.index(), grid.lower()));
  }
  for (AxisAttr axis : whole) {
    place.shape.push_back(draft.host().i64(axis.getSize()));
    place.subscripts.push_back(b.positions(b.i64(0), axis));
  }
  place = withTilesLast(place);
  // Every row is then aligned, whatever the lengths.
  if (whole.empty() && !axesOf(value).empty())
    place.shape.back() = draft.host().mul(
        draft.host().ceilDiv(place.shape.back(), kAlignedElements), kAlignedElements);
  return place;
}

bool isPrivate(Operation *access, ArrayRef<Value> rowSubscripts) {
  return llvm::any_of(anchorsIn(bindersAround(access).back()), [&](const Anchor &anchor) {
    const Footprint footprint(anchor.op, anchor.subscripts);
    return footprint.isOneToOne() && llvm::all_of(footprint.rowSubscripts(), [&](Value row) {
             return llvm::is_contained(rowSubscripts, row);
           });
  });
}

Value loadPrivate(tile::Builder &b, Value tensor, ValueRange subscripts) {
  auto load = LoadOp::create(b, tensor, subscripts);
  load->setAttr(kPrivateAttr, b.getUnitAttr());
  return load;
}

} // namespace attile::gradients
