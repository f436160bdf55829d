#include "compiler/schedule/GridAxes.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Loops.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Feeds.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

GridAxes::GridAxes(Operation *grid) : grid(grid) {
  auto add = [&](AxisAttr attr, Operation *binder) {
    if (attr)
      axes.insert({attr.getName(), {attr, binder}});
  };
  grid->walk<WalkOrder::PreOrder>([&](GridOp op) { add(op.getAxisAttr(), op); });
  grid->walk<WalkOrder::PreOrder>([&](ForOp op) { add(op.getAxis(), op); });
  grid->walk([&](Operation *op) {
    for (AxisAttr axis : unionOfAxes(op->getResultTypes()))
      add(axis, nullptr);
  });
  grid->walk([&](MmaOp op) {
    if (std::optional<Product> product = match(op))
      found.push_back(*product);
  });
}

std::optional<Product> GridAxes::match(MmaOp op) const {
  if (elementOf(op.getLhs()).isF32() || axesOf(op.getLhs()).size() != 2 ||
      axesOf(op.getRhs()).size() != 2 || axesOf(op.getType()).size() != 2)
    return std::nullopt;
  auto kept = [&](Value side) { return withoutAxis(axesOf(side), op.getAxisAttr())[0].getName(); };
  Value lhs = op.getLhs(), rhs = op.getRhs();
  if (precedes(kept(rhs), kept(lhs)))
    std::swap(lhs, rhs);
  // Rows are shared among the warpgroups. If the columns of an earlier product became rows here,
  // they would have to be that wide there too; a long whole axis can take their place.
  const Axis &other = (*this)[kept(rhs)];
  if (!other.binder && other.attr.getSize() > warp::kMmaRows &&
      llvm::any_of(found, [&](const Product &it) {
        return it.columns == kept(lhs) && it.rows == op.getAxisAttr();
      }))
    std::swap(lhs, rhs);
  return Product{op, lhs, rhs, kept(lhs), kept(rhs), op.getAxisAttr()};
}

bool GridAxes::needsTransposing(Value operand, StringAttr depth) {
  auto load = operand.getDefiningOp<LoadOp>();
  return load && elementOf(operand).isFloat(8) && load.getTensor().getType().getAligned() &&
         !findAxis(load.getSubscripts()[load.getTensor().getType().getUnitDim()].getType(), depth);
}

bool GridAxes::needsAssistance(Value operand, StringAttr depth) {
  auto load = beforeWidening(operand).getDefiningOp<LoadOp>();
  return load && load.getTensor().getType().getAligned() &&
         (load.getResult() != operand || needsTransposing(operand, depth) ||
          llvm::any_of(load.getSubscripts(),
                       [](Value it) { return !axesOf(it).empty() && !Strip::match(it); }));
}

bool GridAxes::needsAssistance() const {
  return llvm::any_of(products(), [&](const Product &it) {
    return needsAssistance(it.lhs, it.depth) || needsAssistance(it.rhs, it.depth);
  });
}

int64_t GridAxes::granuleOf(StringAttr name, int64_t size, const GridSchedule &schedule) const {
  int64_t granule = 0;
  for (const Product &product : schedule.cores ? products() : ArrayRef<Product>()) {
    if (product.rows == name)
      return warp::kMmaRows * schedule.warpgroupsDown();
    if (product.depth == name)
      granule = std::max(granule, warp::kMmaDepth * (product.isNarrow() ? 2 : 1));
    // Swizzled panels are at least 16 columns wide, unless 8 are all there is.
    if (product.columns == name)
      granule = std::max(
          granule, size > warp::kMmaColumnStep || product.isNarrow() ? 16 : warp::kMmaColumnStep);
    // Each warpgroup takes whole panels.
    if (product.columns == name && schedule.sharersOf(size) > 1)
      granule = 64 * schedule.sharersOf(size);
  }
  if (granule)
    return granule;
  const auto power = static_cast<int64_t>(llvm::PowerOf2Ceil(size));
  return std::min(power, std::max<int64_t>(16, power / 8));
}

bool GridAxes::hasRowsInQuads(OnlineSoftmaxOp softmax) const {
  ArrayRef<AxisAttr> rows = axesOf(softmax.getLse());
  return rows.size() == 1 && llvm::any_of(products(), [&](const Product &product) {
           return product.rows == rows[0].getName() && product.rows == axes.front().first &&
                  product.columns == softmax.getAxisAttr();
         });
}

bool GridAxes::isLikeAccumulator(Type type) const {
  return llvm::any_of(products(), [&](const Product &product) {
    return llvm::equal(axesOf(type), axesOf(MmaOp(product.op).getType()));
  });
}

bool GridAxes::isSideTile(LoadOp load) const {
  Type element = elementOf(load.getType());
  return (element.isF32() || element.isF16() || element.isBF16()) &&
         isa<ForOp>(load->getParentOp()) && isLikeAccumulator(load.getType()) &&
         llvm::none_of(load->getUsers(), llvm::IsaPred<MmaOp>);
}

bool GridAxes::mayRotate(ForOp loop) const {
  const auto inside = llvm::count_if(
      products(), [&](const Product &product) { return product.op->getParentOp() == loop; });
  // With a size of the user's, the loop may count its tiles.
  return inside >= 2 && !loop.getAxis().isSized() && classifyLoop(loop).isReduction() &&
         isRepeatable(loop, topGridOf(loop));
}

bool GridAxes::canCut(StringAttr name) const {
  GridOp innermost = innermostGridOf(grid);
  auto forbids = [&](Operation *op) {
    return TypeSwitch<Operation *, bool>(op)
        .Case<ReduceOp, MmaOp, CumsumOp>([&](auto sum) { return sum.getAxisAttr() == name; })
        .Case([&](LoadOp load) { return mayWrite(grid, load.getTensor()); })
        .Case([&](StoreOp store) {
          return !innermost->isAncestor(store) ||
                 (store.getAdd() && llvm::none_of(store.getSubscripts(), [&](Value subscript) {
                    return findAxis(subscript.getType(), name);
                  }));
        })
        .Case([&](AssertOp check) { return !axesOf(check.getCondition()).empty(); })
        .Default(false);
  };
  return !(*this)[name].binder && !anyInside(grid, forbids);
}

warp::BufferType operandBuffer(AxisAttr rows, AxisAttr columns, Type element, bool sumsColumns,
                               bool ones) {
  // A sum stops at the last column, so there a wider panel may be left partly unused.
  const int64_t width = columns.getSize();
  const int64_t rounded = sumsColumns && width > 16 ? llvm::alignTo(width, 32) : width;
  const int64_t bytes = rounded * element.getIntOrFloatBitWidth() / 8;
  const int64_t swizzle = std::max<int64_t>(std::gcd(bytes, 128), 32);
  return warp::BufferType::get(element.getContext(), {rows, columns}, element, swizzle, ones);
}

} // namespace attile
