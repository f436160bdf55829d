#include "compiler/schedule/Gathers.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Masks.h"
#include "compiler/analysis/Matchers.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Boxes.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

/// A swizzle pattern has 8 rows, so no box has fewer. Pages of unknown size are tried in 16s.
constexpr int64_t kFewestBoxRows = 8, kLikelyBoxRows = 16;

std::optional<Gather> Gather::ofLoad(Value value, IntegerRanges &ranges) {
  SmallVector<Tail, 2> tails;
  Gather gather;
  LoadOp load = gather.load = Tail::peel(value, tails).getDefiningOp<LoadOp>();
  if (!load || axesOf(value).size() != 2 || !load.getTensor().getType().getAligned())
    return std::nullopt;
  auto block = load->getParentOfType<warp::BlockOp>();
  gather.unitDim = load.getTensor().getType().getUnitDim();
  SmallVector<Value> others = load.getSubscripts();
  Value column = others[gather.unitDim];
  others.erase(others.begin() + gather.unitDim);
  std::optional<Strip> strip = Strip::match(column);
  if (!strip || strip->limit || ranges.get(column).lo < 0 ||
      !strip->startsAtMultipleOf(128 / elementOf(value).getIntOrFloatBitWidth()) ||
      mayWrite(block, load.getTensor()))
    return std::nullopt;
  gather.columnStrip = *strip;
  gather.rowAxis = withoutAxis(axesOf(value), strip->axis().getName())[0];

  SmallVector<Value> inputs = others;
  for (Operation *op : sliceOf(others, makesTile)) {
    if (!isa<PositionsOp, MapOp, CastOp, BroadcastOp, LoadOp>(op) || !isRepeatable(op, block) ||
        axesOf(op->getResult(0)) != ArrayRef(gather.rowAxis))
      return std::nullopt;
    llvm::append_range(inputs, op->getOperands());
  }
  for (Tail &tail : tails) {
    if (tail.positions == strip->positions && !gather.columnStrip.limit)
      gather.columnStrip.limit = tail.limit;
    else if (tail.positions.getAxis() == gather.rowAxis && !gather.rowTail)
      gather.rowTail = tail;
    else
      return std::nullopt;
    inputs.append({tail.limit, tail.positions.getStart()});
  }
  inputs.push_back(strip->positions.getStart());
  inputs.append(strip->added);
  inputs.append(strip->subtracted);
  llvm::erase_if(inputs, [](Value input) { return !input.getType().isIntOrFloat(); });
  return isPlannable(value.getDefiningOp(), inputs) ? std::optional(gather) : std::nullopt;
}

std::optional<Gather::Pages> Gather::findPages() {
  const tile::TensorType type = load.getTensor().getType();
  // A map must end where the columns do.
  const bool endsOnHost =
      !columnStrip.limit ||
      (integerOf(columnStrip.limit) && columnStrip.subtracted.empty() &&
       llvm::all_of(columnStrip.added, [](Value it) { return integerOf(it) >= 0; }));
  if (!type.getNarrow() || type.getRank() > kMostMapDims || !endsOnHost ||
      rowAxis.getSize() > kFewestBoxRows * warp::kWarpThreads)
    return std::nullopt;
  for (auto [dim, subscript] : llvm::enumerate(load.getSubscripts())) {
    // The row in the page may be added to the page's own first row.
    SmallVector<Value> others = {subscript};
    if (MapOp sum = mapOf(subscript, Function::Add))
      others = sum.getInputs();
    auto *found = llvm::find_if(others, [](Value it) { return mapOf(it, Function::Mod); });
    if (found == others.end() || axesOf(*found) != ArrayRef(rowAxis))
      continue;
    const ValueRange division = mapOf(*found, Function::Mod).getInputs();
    others.erase(found);
    for (auto [otherDim, other] : llvm::enumerate(load.getSubscripts()))
      if (otherDim != dim && std::cmp_not_equal(otherDim, unitDim))
        others.push_back(other);
    const SetVector<Operation *> changing = sliceOf(others, [&](Operation *op) {
      return makesTile(op) && !(mapOf(op->getResult(0), Function::FloorDiv) &&
                                llvm::equal(op->getOperands(), division));
    });
    const std::optional<Strip> position = Strip::match(division[0]);
    if (position && !position->limit && axesOf(division[1]).empty() &&
        llvm::none_of(changing, llvm::IsaPred<PositionsOp>))
      return Pages{*position, division[1], static_cast<int64_t>(dim)};
  }
  return std::nullopt;
}

SmallVector<Value> Gather::dealt(tile::Builder &b, AxisAttr lanes, int64_t step) {
  Value offsets = b.mul(b.positions(b.i64(0), lanes), step);
  SmallVector<Value> subscripts = load.getSubscripts();
  subscripts[unitDim] = columnStrip.offset(b, columnStrip.positions.getStart());
  IRMapping copies;
  for (Operation *op : sliceOf(subscripts, makesTile)) {
    const auto inputs = llvm::map_to_vector(op->getOperands(),
                                            [&](Value it) { return copies.lookupOrDefault(it); });
    copies.map(op->getResult(0),
               isa<PositionsOp>(op) ? b.add(inputs[0], offsets) : rebuild(b, op, inputs));
  }
  Value exists = rowTail ? b.lt(b.add(rowTail->positions.getStart(), offsets), rowTail->limit)
                         : b.boolean(true);
  for (Value &subscript : subscripts)
    if (!axesOf(subscript).empty()) {
      subscript = b.select(exists, copies.lookup(subscript), -1);
      subscript = b.broadcast(subscript, lanes);
      exists = b.boolean(true);
    }
  return subscripts;
}

static AxisAttr lanesFor(AxisAttr rows, StringRef suffix, int64_t count) {
  return AxisAttr::get(StringAttr::get(rows.getContext(), rows.getName().getValue() + suffix),
                       llvm::alignTo(count, warp::kWarpThreads));
}

void Gather::fillRows(tile::Builder &b, warp::RingOp ring) {
  const SmallVector<Value> subscripts = dealt(b, lanesFor(rowAxis, ".lane", rowAxis.getSize()), 1);
  Value count =
      b.sub(b.createOrFold<DimOp>(b.getI64Type(), load.getTensor(), unitDim), subscripts[unitDim]);
  if (columnStrip.limit)
    count = b.min(count, b.sub(columnStrip.limit, columnStrip.positions.getStart()));
  count = b.cast(b.min(b.max(count, 0), columns().getSize()), b.getI32Type());
  warp::GatherOp::create(b, ring, load.getTensor(), subscripts, count);
  ring.setGathered(true);
}

void Gather::fillPages(tile::Builder &b, warp::RingOp ring, int64_t rowDim, int64_t boxRows) {
  const SmallVector<Value> subscripts =
      dealt(b, lanesFor(rowAxis, ".page", rowAxis.getSize() / boxRows), boxRows);
  const warp::BufferType buffer = ring.getType().getBuffer();
  tile::Builder host(ring->getParentOp());
  SmallVector<Value> extents, coordinates;
  SmallVector<int64_t> shape;
  const SmallVector<int64_t> dims = mapDimsOf(load.getTensor().getType());
  for (const int64_t dim : dims) {
    extents.push_back(host.createOrFold<DimOp>(host.getI64Type(), load.getTensor(), dim));
    shape.push_back(dim == unitDim ? buffer.getPanelColumns() : dim == rowDim ? boxRows : 1);
    coordinates.push_back(asCoordinate(b, subscripts[dim]));
  }
  if (columnStrip.limit) {
    int64_t end = *integerOf(columnStrip.limit);
    for (Value term : columnStrip.added)
      end += *integerOf(term);
    extents.front() = host.min(extents.front(), std::max<int64_t>(end, 1));
  }
  Value map = warp::TensorMapOp::create(host, host.getType<warp::TensorMapType>(), load.getTensor(),
                                        extents, dims, shape, buffer.getSwizzle());
  warp::FillPagesOp::create(b, ring, map, coordinates, boxRows);
}

Value Gather::fill(tile::Builder &b, warp::RingOp ring) {
  std::optional<Pages> pages = findPages();
  // The largest power of 2 that divides the tile and the page.
  const int64_t size = pages ? integerOf(pages->size).value_or(kLikelyBoxRows) : 1;
  const int64_t both = size > 0 ? rowAxis.getSize() | size : 1;
  int64_t boxRows = both & -both;
  if (boxRows < kFewestBoxRows) {
    fillRows(b, ring);
    return {};
  }

  Strip &position = pages->position;
  Value fits = b.boolean(true);
  if (!position.startsAtMultipleOf(boxRows)) {
    boxRows = std::min(boxRows, kLikelyBoxRows);
    fits = b.eq(b.mod(position.offset(b, position.positions.getStart()), boxRows), 0);
  }
  fits = b.both(fits, b.both(b.lt(0, pages->size), b.eq(b.mod(pages->size, boxRows), 0)));
  if (integerOf(fits) == 1) {
    fillPages(b, ring, pages->rowDim, boxRows);
  } else {
    const OpBuilder::InsertionGuard guard(b);
    auto branch = scf::IfOp::create(b, fits, /*withElseRegion=*/true);
    b.setInsertionPointToStart(branch.thenBlock());
    fillPages(b, ring, pages->rowDim, boxRows);
    b.setInsertionPointToStart(branch.elseBlock());
    fillRows(b, ring);
  }
  return rowTail ? countBelow(b, rowTail->positions, rowTail->limit) : Value();
}

} // namespace attile
