// Verifiers and interfaces of the warp dialect's ops.
#include "dialects/warp/Layout.h"

using namespace mlir;
using attile::tile::AxisAttr;

namespace attile::warp {

SmallVector<Region *> BlockOp::getLoopRegions() { return {&getRegion()}; }

/// How many axes of `buffer` the tile lacks, or -1 if the tile does not fit the buffer.
static int64_t missingAxes(BufferType buffer, Type tile) {
  const bool fits = tile::elementOf(tile) == buffer.getElementType() &&
                    llvm::all_of(tile::axesOf(tile), [&](AxisAttr axis) {
                      return llvm::is_contained(buffer.getAxes(), withoutLayout(axis));
                    });
  return fits ? std::ssize(buffer.getAxes()) - std::ssize(tile::axesOf(tile)) : -1;
}

LogicalResult StageOp::verify() {
  if (missingAxes(getType(), getInput().getType()) != 0)
    return emitOpError("needs a buffer with the tile's axes and element type");
  return success();
}

LogicalResult ReadOp::verify() {
  if (missingAxes(getBuffer().getType(), getType()) != (getPosition() ? 1 : 0))
    return emitOpError("must give the buffer's axes, less the one that it has a position for");
  return success();
}

BufferType SpreadOp::getBuffer() {
  // A line is longer than the warps are many.
  tile::Axes axes = llvm::map_to_vector<4>(tile::axesOf(getLine()), withoutLayout);
  std::ranges::sort(axes, {}, &AxisAttr::getSize);
  return BufferType::get(getContext(), axes, tile::elementOf(getLine()), /*swizzle=*/0, false);
}

LogicalResult MmaOp::verify() {
  BufferType rhs = getRhs().getType();
  ArrayRef<Type> accumulators = getType().getTiles();
  if (!rhs.getSwizzle() || rhs.getElementBytes() > 2)
    return emitOpError("needs a swizzled 16-bit or 8-bit buffer on the right");
  auto buffer = dyn_cast<BufferType>(getLhs().getType());
  ArrayRef<AxisAttr> left = buffer ? buffer.getAxes() : tile::axesOf(getLhs());
  for (ArrayRef<AxisAttr> axes : {left, rhs.getAxes()})
    if (axes.size() != 2 ||
        !llvm::is_contained({axes[0].getName(), axes[1].getName()}, getAxisAttr()))
      return emitOpError("needs the axis ") << getAxisAttr() << " in both operands, and one other";
  Type element = buffer ? buffer.getElementType() : tile::elementOf(getLhs());
  const bool isNarrow = element.isFloat(8) && rhs.getElementType().isFloat(8);
  if (element != rhs.getElementType() && !isNarrow)
    return emitOpError("needs operands of one element type");
  for (BufferType side : {buffer, rhs})
    if (isNarrow && side && side.getAxes().back().getName() != getAxisAttr())
      return emitOpError("needs 8-bit buffers that are contiguous along the summed axis");
  if (accumulators.size() != (rhs.getOnes() ? 2 : 1))
    return emitOpError("needs one accumulator, and another if the buffer has ones");
  if (rhs.getOnes() && (rhs.getAxes().front().getName() != getAxisAttr() ||
                        rhs.getAxes().back().getSize() % rhs.getPanelColumns() != 0))
    return emitOpError("needs the ones to follow the last column of the product");
  if (!getInits().empty() && !llvm::equal(getInits().getTypes(), accumulators))
    return emitOpError("needs one initial value for each accumulator, or none");
  return success();
}

} // namespace attile::warp
