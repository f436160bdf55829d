#include "compiler/analysis/Foresight.h"

#include "compiler/analysis/Aliasing.h"

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile {

/// The guess for a loaded subscript, and for a quotient by a run-time divisor.
constexpr int64_t kFewValues = 8;
constexpr int64_t kManyValues = 1 << 12;
constexpr unsigned kDeepestSubscript = 8;

static int64_t guessExtent(Value value, unsigned depth = 0) {
  Operation *op = value.getDefiningOp();
  if (axesOf(value).empty())
    return 1;
  if (auto positions = dyn_cast_if_present<PositionsOp>(op))
    return positions.getAxis().getSize();
  if (isa_and_present<LoadOp>(op))
    return kFewValues;
  if (!isa_and_present<MapOp, CastOp, BroadcastOp>(op) || depth == kDeepestSubscript)
    return kManyValues;
  const int64_t first = guessExtent(op->getOperand(0), depth + 1);
  if (op->getNumOperands() == 1)
    return first;
  Value last = op->getOperands().back();
  const int64_t number = integerOf(last).value_or(0);
  switch (cast<MapOp>(op).getFunction()) {
  case Add:
  case Sub: return std::min(first + guessExtent(last, depth + 1) - 1, kManyValues);
  case Min:
  case Max: return std::max(first, guessExtent(last, depth + 1));
  case FloorDiv: return number > 0 ? llvm::divideCeilSigned(first - 1, number) + 1 : kFewValues;
  case Shr: return number > 0 && number < 63 ? ((first - 1) >> number) + 2 : kFewValues;
  default: return kManyValues;
  }
}

SmallVector<int64_t> guessExtents(LoadOp load) {
  SmallVector<int64_t> extents;
  double share = 1;
  for (Value subscript : load.getSubscripts()) {
    extents.push_back(static_cast<int64_t>(llvm::PowerOf2Ceil(guessExtent(subscript))));
    share *= static_cast<double>(extents.back());
  }
  for (AxisAttr axis : axesOf(load.getType()))
    share /= static_cast<double>(axis.getSize());
  return share < 1 ? extents : SmallVector<int64_t>();
}

Foresight::Foresight(ForOp loop, IntegerRanges &ranges) : top(topGridOf(loop)) {
  // Counting tiles between such bounds cannot wrap.
  auto isPlain = [&](Value bound) {
    return isOnHost(bound) && bound.getType().isInteger(64) &&
           kModerateRange.contains(ranges.get(bound));
  };
  top.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op != loop && !(isa<GridOp>(op) && op->isAncestor(loop)))
      return visit(op);
    if (llvm::all_of(op->getOperands().take_front(2), isPlain))
      known[op->getRegion(0).getArgument(0)] = Reads::Nothing;
  });
}

bool Foresight::isOutside(Value value) const {
  return axesOf(value).empty() && !top->getRegion(0).isAncestor(value.getParentRegion());
}

void Foresight::visit(Operation *op) {
  if (!isa<arith::ConstantOp, DimOp, MapOp, CastOp, BroadcastOp, PositionsOp, LoadOp>(op) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) { return knows(operand); }))
    return;
  Value result = op->getResult(0);
  const ArrayRef<AxisAttr> axes = axesOf(result);
  if (!llvm::all_of(axes, [](AxisAttr axis) { return axis.isSized(); }))
    return;
  Reads reads = Reads::Nothing;
  for (Value operand : op->getOperands())
    reads = std::max(reads, readsOf(operand));

  if (auto load = dyn_cast<LoadOp>(op)) {
    const bool isDense = axes.size() > 1 && guessExtents(load).empty();
    // Floats for every pair are data, too dear to read twice.
    if (mayWrite(top, load.getTensor()) || (isDense && isa<FloatType>(elementOf(result))))
      return;
    if (!axes.empty())
      reads = std::max(reads, isDense ? Reads::Pairs : Reads::Tables);
  } else if (axes.empty() &&
             llvm::all_of(op->getOperands(), [&](Value operand) { return isOnHost(operand); })) {
    onHost.insert(result);
  }
  known[result] = reads;
}

} // namespace attile
