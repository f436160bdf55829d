#include "compiler/schedule/Boxes.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Slices.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

constexpr int64_t kMostBoxRows = 256, kAlignment = 16;
/// Coordinates are 32-bit. Clamped to this, they stay outside every narrow tensor.
constexpr int64_t kFarCoordinate = 4 * kNarrowLimit;

SmallVector<int64_t> mapDimsOf(tile::TensorType type) {
  SmallVector<int64_t> dims = {type.getUnitDim()};
  for (int64_t dim = type.getRank(); dim-- > 0;)
    if (dim != type.getUnitDim())
      dims.push_back(dim);
  return dims;
}

Value asCoordinate(tile::Builder &b, Value subscript) {
  return b.cast(b.min(b.max(subscript, -kFarCoordinate), kFarCoordinate), b.getI32Type());
}

Value countBelow(tile::Builder &b, PositionsOp positions, Value limit) {
  Value start = positions.getStart(), end = b.add(start, positions.getAxis().getSize());
  return b.cast(b.sub(b.min(b.max(limit, start), end), start), b.getI32Type());
}

bool isPlannable(Operation *op, ArrayRef<Value> values) {
  auto block = op->getParentOfType<warp::BlockOp>();
  SmallVector<Value> needed(values);
  for (Operation *control = op->getParentOp(); control != block; control = control->getParentOp()) {
    auto loop = dyn_cast<LoopLikeOpInterface>(control);
    llvm::append_range(needed, control->getOperands().drop_back(loop ? loop.getInits().size() : 0));
  }
  const SetVector<Operation *> slice =
      sliceOf(needed, [&](Operation *source) { return block->isProperAncestor(source); });
  for (Operation *source : slice) {
    if (!isScalarOnly(source) || !isRepeatable(source, block))
      return false;
    llvm::append_range(needed, inputsOf(source));
  }
  // A loop's index is known to every warp; what the loop carries is not.
  return llvm::none_of(needed, [&](Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument && argument.getArgNumber() > 0 &&
           block->isProperAncestor(argument.getOwner()->getParentOp());
  });
}

std::optional<Box> Box::match(Operation *op, Value tensor, ValueRange subscripts, StringRef &why) {
  auto type = cast<tile::TensorType>(tensor.getType());
  auto decline = [&](StringRef reason) {
    why = reason;
    return std::nullopt;
  };
  if (!type.getAligned())
    return decline(
        "its address and strides are not all multiples of 16 bytes, with one stride of 1");
  if (!type.getNarrow() || type.getRank() > kMostMapDims)
    return decline("its tensor has more than 5 dimensions, or a size of 2^28 or more");

  Box box;
  box.block = op->getParentOfType<warp::BlockOp>();
  box.tensor = tensor;
  box.subscripts = subscripts;
  box.dims = mapDimsOf(type);
  for (int64_t dim = type.getRank(); dim-- > 0;) {
    const bool isUnit = dim == type.getUnitDim();
    if (axesOf(subscripts[dim]).empty())
      continue;
    Strip &slot = isUnit ? box.columnStrip : box.rowStrip;
    std::optional<Strip> strip = Strip::match(subscripts[dim]);
    if (!strip || slot.positions)
      return decline("its subscripts are not two axes, each plus a scalar");
    slot = *strip;
    box.rowDim = isUnit ? box.rowDim : dim;
  }
  if (!box.columnStrip.positions || (box.rowStrip.positions && box.rows() == box.columns()))
    return decline("neither of its axes runs along the stride of 1");
  if (!box.columnStrip.startsAtMultipleOf(8 * kAlignment /
                                          type.getElementType().getIntOrFloatBitWidth()))
    return decline("its rows may not start at a multiple of 16 bytes");
  return box;
}

bool Box::isOnHost(Value value) const {
  return !block->getRegion(0).isAncestor(value.getParentRegion());
}

bool Box::endsInMap(Strip &strip, IntegerRanges &ranges) const {
  // A map cannot be empty, so it keeps element 0; only a negative position could reach that.
  auto isSafe = [&](Value term) {
    return isOnHost(term) && ranges.get(term).lo >= 0 && ranges.get(term).fitsI32();
  };
  return !strip.limit || (isOnHost(strip.limit) && ranges.get(strip.limit).fitsI32() &&
                          ranges.get(strip.positions.getStart()).lo >= 0 &&
                          strip.subtracted.empty() && llvm::all_of(strip.added, isSafe));
}

std::optional<Box> Box::ofLoad(Value value, IntegerRanges &ranges, StringRef &why) {
  SmallVector<Tail, 2> tails;
  auto load = Tail::peel(value, tails).getDefiningOp<LoadOp>();
  if (!load)
    return std::nullopt;
  std::optional<Box> box = match(load, load.getTensor(), load.getSubscripts(), why);
  if (!box)
    return std::nullopt;
  auto decline = [&](StringRef reason) {
    why = reason;
    return std::nullopt;
  };
  if (box->rowStrip.limit || box->columnStrip.limit)
    return decline("its subscripts are masked");
  for (const Tail &tail : tails) {
    Strip &strip = tail.positions == box->rowStrip.positions ? box->rowStrip : box->columnStrip;
    if (tail.positions != strip.positions || strip.limit)
      return decline("its mask is on other positions than its subscripts");
    strip.limit = tail.limit;
  }
  if (!box->endsInMap(box->columnStrip, ranges))
    return decline("the length of its rows is not known before the launch");
  if (box->rowStrip.positions && box->rows().getSize() > kMostBoxRows)
    return decline("its tiles have more than 256 rows");
  if (mayWrite(box->block, box->tensor))
    return decline("the grid may write to its tensor");

  SmallVector<Value> scalars;
  llvm::copy_if(box->subscripts, std::back_inserter(scalars),
                [](Value subscript) { return axesOf(subscript).empty(); });
  for (Strip *strip : {&box->rowStrip, &box->columnStrip}) {
    if (!strip->positions)
      continue;
    scalars.push_back(strip->positions.getStart());
    scalars.append(strip->added);
    scalars.append(strip->subtracted);
  }
  if (!isPlannable(value.getDefiningOp(), scalars))
    return decline("its place depends on computed tiles");
  box->rowsEndInMap = box->endsInMap(box->rowStrip, ranges);
  return box;
}

std::optional<Box> Box::ofLine(LoadOp load, IntegerRanges &ranges) {
  const int64_t length = axesOf(load).front().getSize();
  const int64_t bytes = length * elementOf(load.getType()).getIntOrFloatBitWidth() / 8;
  StringRef why;
  if (length > kMostBoxRows || elementOf(load.getType()).isInteger(1) || bytes % kBoxAlignment != 0)
    return std::nullopt;
  return ofLoad(load, ranges, why);
}

std::optional<Box> Box::ofStore(StoreOp store, IntegerRanges &ranges) {
  StringRef why;
  std::optional<Box> box = match(store, store.getTensor(), store.getSubscripts(), why);
  auto alloc = store.getTensor().getDefiningOp<AllocOp>();
  if (!box || !alloc || !box->endsInMap(box->columnStrip, ranges))
    return std::nullopt;
  box->rowsEndInMap = box->endsInMap(box->rowStrip, ranges);
  // The copy engine writes whole 16-byte chunks, and traps on a negative coordinate.
  Strip &columns = box->columnStrip;
  if (columns.limit && (columns.limit != alloc.getSizes().back() || !columns.added.empty()))
    return std::nullopt;
  for (Value subscript : store.getSubscripts()) {
    const std::optional<Tail> tail = Tail::match(subscript, int64_t{-1});
    if (ranges.get(tail ? tail->input : subscript).lo < 0)
      return std::nullopt;
  }
  return box;
}

Value Box::createMap(int64_t boxRows, int64_t swizzle) {
  tile::Builder b(block);
  const int64_t bytes =
      cast<tile::TensorType>(tensor.getType()).getElementType().getIntOrFloatBitWidth() / 8;
  const int64_t width = swizzle ? swizzle / bytes : columns().getSize();
  SmallVector<Value> extents;
  SmallVector<int64_t> shape;
  for (const int64_t dim : dims) {
    const bool isRows = dim == rowDim, isColumns = dim == dims.front();
    const Strip *strip = isColumns ? &columnStrip : isRows && rowsEndInMap ? &rowStrip : nullptr;
    Value extent = b.createOrFold<DimOp>(b.getI64Type(), tensor, dim);
    if (strip && strip->limit)
      extent = b.min(extent, b.max(strip->offset(b, strip->limit), 1));
    extents.push_back(extent);
    shape.push_back(isColumns ? width : isRows ? boxRows : 1);
  }
  return warp::TensorMapOp::create(b, b.getType<warp::TensorMapType>(), tensor, extents, dims,
                                   shape, swizzle);
}

SmallVector<Value> Box::coordinates(tile::Builder &b) {
  return llvm::map_to_vector(dims, [&](int64_t dim) {
    Strip *strip = dim == dims.front() ? &columnStrip : dim == rowDim ? &rowStrip : nullptr;
    return asCoordinate(b, strip ? strip->offset(b, strip->positions.getStart()) : subscripts[dim]);
  });
}

Value Box::firstStrayRow(tile::Builder &b) {
  return rowsEndInMap ? Value() : countBelow(b, rowStrip.positions, rowStrip.limit);
}

} // namespace attile
