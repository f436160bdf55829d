// Integer adds give the same sum in any order. A float goes to one of 16 bins, by its exponent, as
// an integer of 24 to 40 bits: nothing is rounded, and a bin has room for 2^23 of the largest.
#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Masks.h"
#include "compiler/analysis/Slices.h"
#include "compiler/analysis/Terms.h"
#include "compiler/gradients/Elementwise.h"
#include "compiler/gradients/Footprint.h"
#include "compiler/gradients/Places.h"
#include "compiler/gradients/Steps.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile::gradients {
namespace {

constexpr int64_t kBins = 16, kExponentsPerBin = 16, kLowestExponent = -128, kFractionBits = 24;

/// The square root of what 1 is worth in `bin`, or its inverse. The worth itself may overflow.
Value rootOfUnit(tile::Builder &b, Value bin, bool inverse) {
  Value half = b.add(b.mul(bin, kExponentsPerBin / 2), (kLowestExponent - kFractionBits) / 2);
  return b.map(Exp2, {b.cast(inverse ? b.map(Neg, {half}) : half, b.getF32Type())});
}

void addToBins(StoreOp add, Value bins) {
  tile::Builder b(add);
  Value x = markTerms(b, add.getValue());
  Value exponent = b.cast(b.map(Floor, {b.map(Log2, {b.map(Abs, {x})})}), b.getI32Type());
  Value raised = b.sub(b.max(b.cast(exponent, b.getI64Type()), kLowestExponent), kLowestExponent);
  Value bin = b.min(b.floorDiv(raised, kExponentsPerBin), kBins - 1);
  Value root = rootOfUnit(b, bin, /*inverse=*/true);
  SmallVector<Value> subscripts = add.getSubscripts();
  subscripts.push_back(b.select(b.eq(x, 0.F), -1, bin));
  StoreOp::create(b, b.cast(b.mul(b.mul(x, root), root), b.getI64Type()), bins, subscripts,
                  /*add=*/true);

  // The float add stays for what is not finite, which makes its element NaN in any order.
  Value spoilt = b.sub(x, x);
  add.getValueMutable().assign(spoilt);
  if (!add.getSubscripts().empty())
    add.getSubscriptsMutable()[0].set(b.select(b.eq(spoilt, 0.F), -1, add.getSubscripts()[0]));
}

void addBinsToBuffer(Value bins, Value buffer, GridOp after, Draft &draft) {
  tile::Builder at(after->getNextNode());
  at.setLoc(after.getLoc());
  forEachElement(draft, at, buffer, [&](tile::Builder &b, ValueRange subscripts) {
    const auto axis = AxisAttr::get(b.getStringAttr("all.bins"), kBins);
    SmallVector<Value> place = subscripts;
    Value root = rootOfUnit(b, place.emplace_back(b.positions(b.i64(0), axis)), /*inverse=*/false);
    Value parts = b.mul(b.mul(b.cast(LoadOp::create(b, bins, place), b.getF32Type()), root), root);
    StoreOp::create(b, b.reduce(Add, parts, axis.getName()), buffer, subscripts, /*add=*/true);
  });
}

/// Makes the grid check what `footprint` presumes: that the rows of each sequence end before those
/// of the next begin. Fails unless a subscript is those rows, or them plus a scalar, and a table
/// of offsets places them.
bool assertApart(StoreOp add, const Footprint &footprint) {
  const Binder sequences = footprint.sequences, rows = footprint.rows;
  Value offset;
  for (Value subscript : add.getSubscripts()) {
    auto sum = subscript.getDefiningOp<MapOp>();
    if (binderOf(subscript) == rows)
      offset = tile::Builder(rows.op).i64(0);
    for (const int side : {0, 1})
      if (sum && sum.getFunction() == Add && binderOf(sum.getOperand(side)) == rows)
        offset = sum.getOperand(1 - side);
  }
  if (!offset || !axesOf(offset).empty() || llvm::any_of(footprint.binders, [&](Binder it) {
        return it != sequences && (dependsOn(offset, it) || rows.boundsDependOn(it));
      }))
    return false;
  // Rows that start and end by one table are meant to lie apart. Others may well overlap.
  auto placesRows = [&](LoadOp start) {
    return dependsOn(start, sequences) &&
           llvm::any_of(loadsBehind({rows.upper(), offset}),
                        [&](LoadOp end) { return end.getTensor() == start.getTensor(); });
  };
  if (llvm::none_of(loadsBehind({rows.lower(), offset}), placesRows))
    return false;

  tile::Builder b(&sequences.body().front());
  b.setLoc(add.getLoc());
  auto rowOf = [&](Value sequence, Value bound) {
    auto isInside = [&](Operation *op) { return sequences.op->isProperAncestor(op); };
    IRMapping copies;
    copies.map(sequences.index(), sequence);
    return b.add(cloneSlice(b, bound, copies, isInside), cloneSlice(b, offset, copies, isInside));
  };
  Value own = sequences.index(), next = b.add(own, 1);
  Value end = b.max(rowOf(own, rows.lower()), rowOf(own, rows.upper()));
  AssertOp::create(b, b.either(b.le(sequences.upper(), next), b.le(end, rowOf(next, rows.lower()))),
                   "a deterministic gradient needs sequences that follow one another in memory",
                   ValueRange());
  add->setAttr(kPrivateAttr, b.getUnitAttr());
  return true;
}

} // namespace

bool isOrderly(StoreOp add) {
  const Footprint footprint(add);
  // In a loop, one thread makes all the adds to an element, as long as the subscripts stay the
  // same.
  auto isSafe = [&](Binder it) {
    return footprint.pins(it) || (!it.isGrid() && !footprint.variesWith(it));
  };
  auto isRival = [&](StoreOp other) {
    return other != add && other.getTensor() == add.getTensor();
  };
  return footprint.pinsWholeAxes() && llvm::all_of(footprint.binders, isSafe) &&
         llvm::none_of(addsIn(topGridOf(add)), isRival);
}

LogicalResult makeOrderFree(Draft &draft) {
  for (GridOp grid : topGridsOf(draft.kernel)) {
    SmallVector<StoreOp> unruly;
    for (StoreOp add : addsIn(grid)) {
      const Footprint footprint(add);
      const bool isPresumed = footprint.sequences.op && !isPrivate(add, footprint.rowSubscripts());
      if (!isOrderly(add) || (isPresumed && !assertApart(add, footprint)))
        unruly.push_back(add);
    }
    llvm::MapVector<Value, Value> binsOf;
    for (StoreOp add : unruly) {
      Value buffer = add.getTensor();
      if (anyInside(grid, [&](Operation *op) {
            return isa<LoadOp>(op) && op->getOperand(0) == buffer;
          })) {
        emitError(add.getLoc(), "the gradient of this load cannot be made deterministic")
                .attachNote()
            << "move the stores to its tensor to an earlier grid";
        return failure();
      }
      Value &bins = binsOf[buffer];
      if (!bins) {
        SmallVector<Value> shape = draft.shapeOf(buffer);
        shape.push_back(draft.host().i64(kBins));
        bins = draft.allocate(shape, IntegerType::get(grid.getContext(), 64), add.getLoc());
        bins.getDefiningOp()->setAttr(kBufferAttr, UnitAttr::get(grid.getContext()));
      }
      addToBins(add, bins);
    }
    for (auto [buffer, bins] : binsOf)
      addBinsToBuffer(bins, buffer, grid, draft);
  }
  draft.cleanUp();
  return success();
}

} // namespace attile::gradients
