#include "compiler/schedule/CostModel.h"

#include "compiler/analysis/Slices.h"
#include "dialects/tile/Scalar.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

// What one multiprocessor of an H100 does in a cycle.
constexpr int64_t kFlopsPerCycle = 4096, kSharedBytesPerCycle = 128, kExponentsPerCycle = 14;
constexpr int64_t kFetchedBytesPerCycle = 48;
// Waits and barriers in a turn of a loop, and the start and end of a grid point.
constexpr double kTurnCycles = 60, kLatencyCycles = 200, kPointCycles = 700;
/// Addresses, counters and the state of rows.
constexpr int64_t kSpareRegisters = 26;
/// Barriers and messages.
constexpr int64_t kSmallBytes = 512;
/// One warp's line of diagonals.
constexpr int64_t kLineBytes = 768;

static bool isFetchable(Value value) {
  auto load = value.getDefiningOp<LoadOp>();
  return load && load.getTensor().getType().getAligned();
}

static bool dependsOn(Value value, ForOp loop) {
  return loop && findAxis(value.getType(), loop.getAxis().getName());
}

CostModel::CostModel(GridOp grid, const GridAxes &axes, const GridSchedule &schedule)
    : grid(grid), axes(axes), schedule(schedule),
      threads(schedule.warpgroups * warp::kWarpgroupThreads), shared(kSmallBytes) {
  if (schedule.cores)
    for (const Product &product : axes.products()) {
      addProduct(product);
      counted.insert(MmaOp(product.op).getResult());
    }
  grid.walk([&](Operation *op) {
    if (auto softmax = dyn_cast<OnlineSoftmaxOp>(op))
      steps[op->getParentOp()].vectorCycles +=
          elementsOf(softmax.getScores().getType()) / kExponentsPerCycle;
    if (auto product = dyn_cast<MmaOp>(op); product && !counted.contains(product))
      for (Value operand : {product.getLhs(), product.getRhs()})
        shared += elementsOf(operand.getType()) * elementOf(operand).getIntOrFloatBitWidth() / 8;
    if (auto load = dyn_cast<LoadOp>(op);
        load && schedule.cores && axes.isSideTile(load) &&
        llvm::all_of(load.getSubscripts(), [](Value it) { return axesOf(it).size() < 2; })) {
      const int64_t bytes =
          elementsOf(load.getType()) * elementOf(load.getType()).getIntOrFloatBitWidth() / 8;
      shared += isFetchable(load) ? schedule.stages * bytes : 0;
      steps[op->getParentOp()].registers += bytes / 8 / threads;
    }
    // Floats made from integers over both axes are most likely shared along diagonals.
    if (isa<CastOp, LoadOp>(op) && schedule.cores &&
        axes.isLikeAccumulator(op->getResult(0).getType()) &&
        llvm::any_of(op->getOperandTypes(),
                     [](Type it) { return isIndex(elementOf(it)) && axesOf(it).size() == 2; }))
      shared += kLineBytes * threads / warp::kWarpThreads;
    if (isa<StoreOp>(op) && schedule.send) {
      const Axes stored = unionOfAxes(op->getOperandTypes());
      if (stored.size() == 2)
        shared += 2 * std::min(elementsOf(op->getOperand(0).getType()),
                               schedule.send * 64 * warp::kMmaRows * schedule.warpgroups);
    }
  });
}

int64_t CostModel::sizeOf(StringAttr axis) const {
  auto given = schedule.sizes.find(axis.getValue());
  const int64_t size = given == schedule.sizes.end() ? axes[axis].attr.getSize() : given->second;
  return llvm::alignTo(size, axes.granuleOf(axis, size, schedule));
}

int64_t CostModel::elementsOf(Type type) const {
  int64_t elements = 1;
  for (AxisAttr axis : axesOf(type))
    elements = llvm::SaturatingMultiply<uint32_t>(elements, sizeOf(axis.getName()));
  return elements;
}

int64_t CostModel::largestTile() const {
  int64_t largest = 1;
  GridOp(grid).walk([&](Operation *op) {
    for (Type type : op->getResultTypes())
      largest = std::max(largest, elementsOf(type));
    if (isa<StoreOp>(op))
      largest = std::max(largest, elementsOf(typeOver(unionOfAxes(op->getOperandTypes()),
                                                      op->getOperand(0).getType())));
  });
  return largest;
}

void CostModel::addOperand(Value operand, StringAttr depth, bool ones, ForOp loop) {
  if (!counted.insert(operand).second)
    return;
  auto sized = [&](StringAttr axis) { return AxisAttr::get(axis, sizeOf(axis)); };
  // The axis that the loop steps along is taken to be the rows of a buffer, as it nearly always is.
  StringAttr kept = withoutAxis(axesOf(operand), depth)[0].getName();
  const bool sumsColumns = axes.precedes(kept, depth) && (dependsOn(operand, loop) || !ones);
  const int64_t bytes =
      operandBuffer(sized(sumsColumns ? kept : depth), sized(sumsColumns ? depth : kept),
                    elementOf(operand), sumsColumns, ones)
          .getBytes();
  const bool streams = schedule.hasProducers() && isFetchable(operand);
  shared += bytes * (!streams ? 1 : dependsOn(operand, loop) ? schedule.stages : schedule.prefetch);
  if (dependsOn(operand, loop))
    steps[loop].fetchedBytes += 2 * elementsOf(operand.getType());
}

void CostModel::addProduct(const Product &product) {
  MmaOp op = product.op;
  auto loop = op->getParentOfType<ForOp>();
  const bool isWeights = llvm::any_of(sliceOf(product.lhs, llvm::IsaPred<CastOp, OnlineSoftmaxOp>),
                                      llvm::IsaPred<OnlineSoftmaxOp>);
  const bool ones = schedule.tensorize && isWeights;
  const int64_t columns = sizeOf(product.columns) + (ones ? warp::kMmaColumnStep : 0);
  const int64_t rows = sizeOf(product.rows), depth = sizeOf(product.depth);

  const bool reused = loop && !dependsOn(product.lhs, loop);
  const bool held = reused ? schedule.hold != 0 : !isFetchable(product.lhs);
  if (!held || isFetchable(product.lhs))
    addOperand(product.lhs, product.depth, /*ones=*/false, loop);
  addOperand(product.rhs, product.depth, ones, loop);

  widest = std::max(widest, std::min(columns, warp::kMmaMaxColumns));
  Step &step = steps[loop];
  const bool joinsAnother = llvm::any_of(op->getUsers(), [&](Operation *user) {
    return isa<MapOp>(user) && cast<MapOp>(user).getFunction() == Function::Add &&
           user->getOperand(1) == op && user->getOperand(0).getDefiningOp<MmaOp>();
  });
  if (!joinsAnother)
    (dependsOn(op, loop) ? step.registers : heldRegisters) += rows * columns / threads;
  if (held)
    (reused ? heldRegisters : step.registers) += rows * depth / threads / 2;
  const int64_t read = 2 * depth * (columns * rows / warp::kMmaRows + (held ? 0 : rows));
  step.tensorCycles +=
      std::max(2 * rows * columns * depth / kFlopsPerCycle, read / kSharedBytesPerCycle);
}

int64_t CostModel::registers() const {
  int64_t passing = 0;
  for (const auto &[loop, step] : steps)
    passing = std::max(passing, step.registers);
  // The assembler fits each instruction into the registers that a thread starts with.
  const int64_t atLaunch =
      (schedule.registers() * schedule.warpgroups + schedule.producerRegisters()) /
      (schedule.warpgroups + 1);
  if (schedule.hasProducers() && widest / 2 + kSpareRegisters > atLaunch)
    return INT64_MAX;
  return heldRegisters + passing + kSpareRegisters;
}

int64_t CostModel::sharedBytes() const { return shared; }

/// Whether a mask in `loop` compares its positions with those of another axis, as a causal one
/// does.
static bool hasMask(ForOp loop) {
  return anyInside(loop, [&](Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    return map && map.getFunction() == Function::Select && axesOf(map.getInputs()[0]).size() > 1 &&
           floatOf(map.getInputs()[2]) == -INFINITY;
  });
}

double CostModel::turnsOf(Operation *op, Extents extents) const {
  auto loop = dyn_cast_if_present<ForOp>(op);
  if (!loop)
    return 1;
  const auto size = static_cast<double>(sizeOf(loop.getAxis().getName()));
  double turns = std::ceil(static_cast<double>(extents(loop)) / size);
  if (hasMask(loop))
    turns = std::min(turns, (turns + static_cast<double>(threads) / 2 / size + 0.5) / 2);
  return turns * turnsOf(loop->getParentOfType<ForOp>(), extents);
}

double CostModel::cycles(Extents extents, int64_t multiprocessors) const {
  double points = 1, point = kPointCycles;
  GridOp(grid).walk([&](GridOp dim) {
    const int64_t size = dim.getAxisAttr() ? sizeOf(dim.getAxisAttr().getName()) : 1;
    points *= std::ceil(static_cast<double>(extents(dim)) / static_cast<double>(size));
  });
  for (auto [axis, binder] : axes.all())
    if (!binder)
      points *= static_cast<double>(llvm::divideCeil(axis.getSize(), sizeOf(axis.getName())));

  for (const auto &[loop, step] : steps) {
    const auto tensor = static_cast<double>(step.tensorCycles),
               vector = static_cast<double>(step.vectorCycles);
    // One warpgroup's products and vector work follow one another; other warpgroups fill the gaps.
    const double chain =
        (tensor + vector) / static_cast<double>(schedule.warpgroups) + kLatencyCycles;
    const double fetch = static_cast<double>(step.fetchedBytes) / kFetchedBytesPerCycle;
    // The units never overlap perfectly, and what is fetched costs power.
    const double turn =
        std::max({tensor, vector, chain, fetch}) + (chain + fetch) / 8 + kTurnCycles;
    point += turnsOf(loop, extents) * turn;
  }
  return std::ceil(points / static_cast<double>(multiprocessors)) * point;
}

} // namespace attile
