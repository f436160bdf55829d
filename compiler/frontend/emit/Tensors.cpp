#include "compiler/frontend/emit/Tensors.h"

#include "compiler/analysis/Guards.h"
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/emit/Arithmetic.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::frontend {

Value indexOf(tile::Builder &builder, GridOp grid) {
  return grid.getAxis() ? builder.positions(grid.getIndex(), grid.getAxisAttr()) : grid.getIndex();
}

static tile::TensorType typeOfTensor(Value tensor) {
  return cast<tile::TensorType>(tensor.getType());
}

/// The type of the tensor that `size` is a dimension of, or null.
static tile::TensorType sourceOf(Value size) {
  auto dim = size.getDefiningOp<DimOp>();
  return dim ? dim.getTensor().getType() : nullptr;
}

static tile::TensorType allocatedType(Emitter &emitter, ArrayRef<Value> sizes, ElementType type) {
  tile::Builder &b = emitter.builder();
  Value narrow = b.boolean(true), aligned = b.boolean(!sizes.empty());
  for (Value size : sizes) {
    const tile::TensorType source = sourceOf(size);
    if (!source || !source.getNarrow())
      narrow = b.both(narrow, b.lt(size, kNarrowLimit));
    if (!source || !source.getAligned())
      aligned = b.both(aligned, b.lt(0, size));
  }
  // Every other stride is a multiple of the last size.
  if (sizes.size() > 1)
    aligned = b.both(aligned, b.eq(b.mod(sizes.back(), 16 / bytesOf(type)), 0));
  const bool isAligned = emitter.specialize(aligned, "alignment").as<bool>();
  const bool isNarrow = emitter.specialize(narrow, "a size").as<bool>();
  llvm::for_each(std::array{aligned, narrow}, markLayoutGuards);
  const auto rank = static_cast<int64_t>(sizes.size());
  return tile::TensorType::get(b.getContext(), rank, toMlirType(type, b.getContext()),
                               rank ? rank - 1 : tile::TensorType::kNoUnitDim, isAligned, isNarrow);
}

Value allocate(Emitter &emitter, const Object &shape, ElementType type) {
  if (emitter.inGrid())
    fail("a tensor cannot be allocated inside a grid",
         "allocate it before the grid, or before the 'if' or 'range' that depends on a load; to "
         "start a tile at zero, assign 0.0");
  if (std::ssize(itemsOf(shape)) > kMaxRank)
    fail(fmt::format("a tensor has at most {} dimensions", kMaxRank), "merge some dimensions");
  SmallVector<Value> sizes;
  for (const Object &item : itemsOf(shape)) {
    const Object size = expectInteger(emitter, item, "the size of a tensor");
    if (!emitter.isHost(size))
      fail("the size of a tensor cannot be loaded", "compute it from sizes and integer arguments");
    sizes.push_back(emitter.toValue(size));
    if (!sourceOf(sizes.back()))
      emitter.require(emitter.builder().le(0, sizes.back()), "the size of a tensor is negative",
                      "use maximum(size, 0) where it may be", sizes.back());
  }
  return AllocOp::create(emitter.builder(), allocatedType(emitter, sizes, type), sizes);
}

void fill(Emitter &emitter, Value tensor, const Object &scalar) {
  if (!scalar.isScalar())
    failKind("the value of full", "a scalar", scalar);
  tile::Builder &b = emitter.builder();
  const OpBuilder::InsertionGuard guard(b);
  const tile::TensorType type = typeOfTensor(tensor);
  const Value value = emitter.toValue(scalar, type.getElementType());
  SmallVector<GridOp> grids;
  for (int64_t dim = 0; dim < std::max<int64_t>(type.getRank(), 1); ++dim) {
    const int64_t after = type.getRank() - 1 - dim;
    const AxisAttr axis = after == 0 || after == 1
                              ? emitter.newAxis(after ? "row" : "column", AxisAttr::kUnsized)
                              : nullptr;
    const Value zero = b.i64(0), size = after < 0 ? b.i64(1) : emitter.dim(tensor, dim);
    emitter.enter(grids.emplace_back(GridOp::create(b, zero, size, axis)).getBody());
  }
  SmallVector<Value> subscripts;
  for (GridOp grid : ArrayRef(grids).take_front(type.getRank()))
    subscripts.push_back(indexOf(b, grid));
  StoreOp::create(b, value, tensor, subscripts, /*add=*/false);
}

static SmallVector<Value> subscriptsOf(Emitter &emitter, Value tensor, const Object &index) {
  const ArrayRef<Object> items = itemsOf(index);
  const int64_t rank = typeOfTensor(tensor).getRank();
  if (std::ssize(items) != rank)
    fail(fmt::format("the tensor has {}, but gets {}", counted(rank, "dimension"),
                     counted(items.size(), "subscript")),
         rank ? "write one subscript for each dimension" : "read a tensor of rank 0 as t[()]");
  return llvm::map_to_vector(items, [&](const Object &item) {
    if (item.is<None>())
      fail("a subscript cannot be None",
           "leave it out: tiles broadcast by the names of their axes");
    if (categoryOf(item, "a subscript") != Category::Integer)
      failKind("a subscript", "an integer", item, "divide with '//', or cast with .to(i64)");
    return emitter.toValue(item, emitter.builder().getI64Type());
  });
}

Value load(Emitter &emitter, Value tensor, const Object &index) {
  return LoadOp::create(emitter.builder(), tensor, subscriptsOf(emitter, tensor, index));
}

void store(Emitter &emitter, Value tensor, const Object &index, const Object &value, bool adds) {
  const SmallVector<Value> subscripts = subscriptsOf(emitter, tensor, index);
  const Type element = typeOfTensor(tensor).getElementType();
  if (!value.isNumeric())
    failKind("a stored value", "a number or a tile", value);
  if (adds && element.isInteger(1))
    fail("a tensor of bool cannot be added to", "store True, or count in a tensor of i32");
  const Axes axes = unionOfAxes(ValueRange(subscripts).getTypes());
  for (AxisAttr axis : value.axes())
    if (!llvm::is_contained(axes, axis))
      return emitter.failUnlessRetried(
          fmt::format("the stored value has the axis '{}', which the subscripts lack",
                      axis.getName().getValue()),
          fmt::format("subscript with '{0}', or reduce it away, as in sum(x, over={0})",
                      axis.getName().getValue()));
  const Value stored = emitter.toValue(value, element);
  emitter.withEffects(
      [&] { StoreOp::create(emitter.builder(), stored, tensor, subscripts, adds); });
}

} // namespace attile::frontend
