#include "compiler/schedule/CostModel.h"

#include "compiler/analysis/BlockTables.h"
#include "compiler/analysis/Scores.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Feeds.h"
#include "dialects/tile/Scalar.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

// What one multiprocessor of an H100 does in a cycle.
constexpr int64_t kFlopsPerCycle = 4096, kSharedBytesPerCycle = 128, kExponentsPerCycle = 14;
constexpr int64_t kFetchedBytesPerCycle = 48;
// The rest is fitted to timings of head sizes from 32 to 256 under some twenty schedules.
/// The waits in a warpgroup's turn of a loop; starting a grid point; waiting for its own tiles.
constexpr double kLatencyCycles = 270, kPointCycles = 100, kFetchCycles = 1500;
/// For each element of a result, with and without the copy engine.
constexpr double kSendCycles = 0.14, kStoreCycles = 0.45;
/// For one warp and each byte, with its share of the waits around a tile.
constexpr double kWidenCycles = 0.42;
constexpr int64_t kSparseExtent = 2048;
/// Addresses, counters and the state of rows.
constexpr int64_t kSpareRegisters = 26;
/// Those of them that an 8-bit softmax does without, having no sums of ones.
constexpr int64_t kUnusedSpares = 2;
/// A mask of more ops than this, as that of dropout, is kept rather than computed again.
constexpr int64_t kMostRepeatedOps = 10;
/// For one element of a costly function; and a tile that is not worth narrowing for its code.
constexpr int64_t kCostlyInstructions = 12, kNarrowTile = 32;
/// Barriers and messages.
constexpr int64_t kSmallBytes = 512;

bool isCostly(Operation *op) {
  using enum Function;
  auto map = dyn_cast<MapOp>(op);
  return isa<LoadOp>(op) || (map && (isTranscendental(map.getFunction()) ||
                                     llvm::is_contained({FloorDiv, Mod}, map.getFunction())));
}

static bool isFetchable(Value value) {
  auto load = beforeWidening(value).getDefiningOp<LoadOp>();
  return load && load.getTensor().getType().getAligned();
}

static bool readsTile(Operation *op) {
  return isa<LoadOp>(op) && axesOf(op->getResult(0)).size() > 1;
}

static bool dependsOn(Value value, ForOp loop) {
  return loop && findAxis(value.getType(), loop.getAxis().getName());
}

/// How many tests of two axes, or loaded tables, the masks of `loop` have. A causal one has one.
static int64_t countMaskTests(ForOp loop) {
  SmallVector<Value> conditions;
  loop.walk([&](MapOp op) {
    if (op.getFunction() == Function::Select && axesOf(op.getInputs()[0]).size() > 1 &&
        llvm::is_contained({-INFINITY, 0.F}, floatOf(op.getInputs()[2]).value_or(1)))
      conditions.push_back(op.getInputs()[0]);
  });
  return llvm::count_if(sliceOf(conditions, makesTile), [](Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    return isa<LoadOp>(op) ||
           (map && isComparison(map.getFunction()) && axesOf(map.getType()).size() > 1);
  });
}

/// How many tiles like its result are computed before `product`, at some cost, and used
/// after it. A backward pass keeps the weights so, and whatever their derivatives need.
static int64_t countTilesKeptAcross(MmaOp product) {
  Block *body = product->getBlock();
  auto isLater = [&](Operation *user) {
    return product->isBeforeInBlock(body->findAncestorOpInBlock(*user));
  };
  auto isInBody = [&](Operation *op) { return op->getBlock() == body; };
  auto isAlike = [&](Operation *op) {
    return isa<MapOp, MmaOp>(op) && axesOf(op->getResult(0)) == axesOf(product.getType());
  };
  return llvm::count_if(body->getOperations(), [&](Operation &op) {
    if (!isAlike(&op) || !op.isBeforeInBlock(product) || llvm::none_of(op.getUsers(), isLater))
      return false;
    const SetVector<Operation *> slice = sliceOf(op.getResult(0), isInBody);
    return llvm::any_of(slice, llvm::IsaPred<MmaOp>) ||
           llvm::count_if(slice, isAlike) > kMostRepeatedOps;
  });
}

/// Whether `op` makes floats of many steps of integer work on two axes, as random numbers take.
static bool isLongIndexWork(Operation *op) {
  auto isWideIndex = [](Operation *it) {
    return makesTile(it) && axesOf(it->getResult(0)).size() > 1 &&
           isIndex(elementOf(it->getResult(0)));
  };
  return isa<CastOp>(op) && isa<FloatType>(elementOf(op->getResult(0))) &&
         std::ssize(sliceOf(op->getOperand(0), isWideIndex)) > kMostRepeatedOps;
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
    auto map = dyn_cast<MapOp>(op);
    // A function of positions alone is most likely computed once for each line.
    if (isa<OnlineSoftmaxOp>(op) || (map && isTranscendental(map.getFunction()) &&
                                     llvm::any_of(sliceOf(map.getResult(), makesTile), readsTile)))
      steps[op->getParentOfType<ForOp>()].vectorCycles +=
          elementsOf(op->getResult(0).getType()) / kExponentsPerCycle;
    if (map)
      addInstructions(map);
    if (auto product = dyn_cast<MmaOp>(op); product && !counted.contains(product))
      for (Value operand : {product.getLhs(), product.getRhs()})
        shared += bytesOf(operand.getType());
    if (schedule.cores && isa<LoadOp, CastOp, MapOp>(op))
      addSideValue(op);
    if (auto store = dyn_cast<StoreOp>(op); store && schedule.cores)
      addStore(store);
  });
  shared += sendBytes;
  grid.walk([&](ForOp loop) { maskTests[loop] = countMaskTests(loop); });
}

void CostModel::addInstructions(MapOp map) {
  auto loop = map->getParentOfType<ForOp>();
  if (dependsOn(map, loop) && !loop.getAxis().isSized() &&
      sizeOf(loop.getAxis().getName()) > kNarrowTile)
    unrolled += (isCostly(map) ? kCostlyInstructions : 1) * elementsOf(map.getType()) / threads;
}

void CostModel::addSideValue(Operation *op) {
  Type type = op->getResult(0).getType();
  auto load = dyn_cast<LoadOp>(op);
  auto loop = op->getParentOfType<ForOp>();
  const bool mixesAxes = llvm::any_of(op->getOperandTypes(), [](Type it) {
    return isIndex(elementOf(it)) && axesOf(it).size() == 2;
  });
  if (const auto blocks = load ? blockSubscriptsOf(load) : SmallVector<BlockSubscript>();
      !blocks.empty()) {
    // If tiles straddle the blocks both ways, each element has an entry of its own.
    if (llvm::none_of(blocks, [&](BlockSubscript it) {
          return it.isSameThroughout(sizeOf(it.positions.getAxis().getName()));
        }))
      steps[loop].opening += elementsOf(type) / threads;
  } else if (load && !mixesAxes && axes.isSideTile(load)) {
    shared += isFetchable(load) ? schedule.stages * bytesOf(type) : 0;
    steps[loop].opening += bytesOf(type) / 8 / threads;
  } else if (isLongIndexWork(op) ||
             (load && elementOf(type).isInteger(1) && axes.isLikeAccumulator(type))) {
    // The assembler starts these early, since they need no product.
    steps[loop].opening += elementsOf(type) / 2 / threads;
  } else if (dependsOn(op->getResult(0), loop) &&
             (mixesAxes ? axes.isLikeAccumulator(type) && !isa<MapOp>(op)
                        : isCostly(op) && axesOf(type).size() == 1 && !schedule.across)) {
    // Each warp most likely shares a line of it.
    const int64_t length = sizeOf(loop.getAxis().getName()) + (mixesAxes ? warp::kWarpThreads : 0);
    const int64_t bytes = 4 * length * threads / warp::kWarpThreads;
    const bool isSeldomUsed = op->hasOneUse() && op->user_begin()->hasAttr(kSeldomAttr);
    if (load && !mixesAxes && !isSeldomUsed && isFetchable(load) &&
        bytesOf(type) % kBoxAlignment == 0)
      shared += schedule.stages * (bytesOf(type) + warp::kSlotBarrierBytes);
    else if (lineBytes.insert(bytes).second)
      shared += bytes;
  }
}

void CostModel::addStore(StoreOp store) {
  Type type = store.getValue().getType();
  if (!axes.isLikeAccumulator(type))
    return;
  const int64_t panels = schedule.send * 128 * warp::kMmaRows * schedule.warpgroups;
  sendBytes = std::max(sendBytes,
                       store.getAdd() && panels ? bytesOf(type) : std::min(bytesOf(type), panels));
  steps[store->getParentOfType<ForOp>()].storedElements += elementsOf(type);
}

int64_t CostModel::bytesOf(Type type) const {
  return elementsOf(type) * llvm::divideCeil(elementOf(type).getIntOrFloatBitWidth(), 8);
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
  const int64_t fetched = bytesOf(beforeWidening(operand).getType());
  const bool repeats = dependsOn(operand, loop);
  const int64_t slots = repeats ? schedule.stages : schedule.prefetch;
  const bool widens = beforeWidening(operand) != operand;
  if (streams && (widens || GridAxes::needsTransposing(operand, depth))) {
    shared += fetched * slots + bytes * (repeats ? kConvertedSlots : 1);
    const auto warps =
        static_cast<double>(std::max<int64_t>(4 * (schedule.producerGroups() - 1), 2));
    if (repeats && widens)
      steps[loop].convertCycles += static_cast<double>(fetched) * kWidenCycles / warps;
  } else {
    shared += bytes * (streams ? slots : 1);
  }
  if (repeats)
    steps[loop].fetchedBytes += fetched;
}

void CostModel::addProduct(const Product &product) {
  MmaOp op = product.op;
  auto loop = op->getParentOfType<ForOp>();
  const bool isWeights = llvm::any_of(sliceOf(product.lhs, llvm::IsaPred<CastOp, OnlineSoftmaxOp>),
                                      llvm::IsaPred<OnlineSoftmaxOp>);
  const bool ones = schedule.tensorize && isWeights && !product.isNarrow();
  const int64_t columns = sizeOf(product.columns) + (ones ? warp::kMmaColumnStep : 0);
  const int64_t rows = sizeOf(product.rows), depth = sizeOf(product.depth);

  const bool reused = loop && !dependsOn(product.lhs, loop);
  const bool held = axes.precedes(product.rows, product.depth) && schedule.sharersOf(depth) == 1 &&
                    (product.isNarrow() ? GridAxes::needsTransposing(product.rhs, product.depth)
                     : reused           ? schedule.hold != 0
                                        : !isFetchable(product.lhs));
  // Warpgroups that share out neither rows nor columns each compute the whole product.
  const int64_t sharers = schedule.sharersOf(columns), bytes = product.isNarrow() ? 1 : 2;
  const int64_t down = schedule.warpgroupsDown() * warp::kWarpgroupThreads;
  const int64_t repeats = threads / down / sharers, results = rows * columns / down / sharers;
  if (!held || isFetchable(product.lhs))
    addOperand(product.lhs, product.depth, /*ones=*/false, loop);
  addOperand(product.rhs, product.depth, ones, loop);

  widest =
      std::max(widest, std::min(columns / sharers,
                                warp::kMmaMaxColumns / (schedule.producerGroups() > 1 ? 2 : 1)));
  Step &step = steps[loop];
  const bool joinsAnother = llvm::any_of(op->getUsers(), [&](Operation *user) {
    return isa<MapOp>(user) && cast<MapOp>(user).getFunction() == Function::Add &&
           user->getOperand(1) == op && user->getOperand(0).getDefiningOp<MmaOp>();
  });
  const bool follows = llvm::any_of(
      sliceOf({product.lhs, product.rhs}, [&](Operation *it) { return it->getParentOp() == loop; }),
      llvm::IsaPred<MmaOp>);
  if (!joinsAnother)
    (!dependsOn(op, loop) ? heldRegisters : follows ? step.following : step.opening) += results;
  if (dependsOn(op, loop) && !follows && !joinsAnother)
    step.crowded = std::max(step.crowded, (countTilesKeptAcross(op) + 1) * results);
  // An 8-bit product is added to its sum afterwards, unless that is a softmax's and has a vault.
  if (product.isNarrow() && loop && !dependsOn(op, loop) &&
      (!isWeights || results <= kMostUnbanked))
    step.opening += results - (isWeights ? kUnusedSpares : 0);
  if (held)
    (reused ? heldRegisters : step.operands) += rows * depth * bytes / down / 4;
  step.keepsAll |= isWeights || (loop && schedule.overlap && axes.mayRotate(loop));
  waitsForOwnTiles |= reused && !held && schedule.prefetch == 1;
  const int64_t read = bytes * depth * (columns * rows / warp::kMmaRows + (held ? 0 : rows));
  step.tensorCycles += repeats * std::max(bytes * rows * columns * depth / kFlopsPerCycle,
                                          read / kSharedBytesPerCycle);
}

int64_t CostModel::registers() const {
  int64_t passing = 0;
  for (const auto &[loop, step] : steps)
    // Otherwise the opening products' results turn into operands, which take half the room.
    passing =
        std::max({passing, step.operands + step.following + (step.keepsAll ? step.opening : 0),
                  std::max(step.opening, step.crowded) + (schedule.eager ? step.operands / 2 : 0)});
  // The assembler fits each instruction into the registers that a thread starts with.
  const int64_t atLaunch = (schedule.registers() * schedule.warpgroups +
                            schedule.producerRegisters() * schedule.producerGroups()) /
                           (schedule.warpgroups + schedule.producerGroups());
  if (schedule.hasProducers() && widest / 2 + kSpareRegisters > atLaunch)
    return INT64_MAX;
  return heldRegisters + passing + kSpareRegisters;
}

int64_t CostModel::sharedBytes() const { return shared; }

CostModel::Turns CostModel::turnsOf(Operation *op, Extents extents) const {
  auto loop = dyn_cast_if_present<ForOp>(op);
  if (!loop)
    return {};
  const int64_t tests = maskTests.lookup(loop), size = sizeOf(loop.getAxis().getName());
  // What a richer mask keeps is not known, and assuming little costs less than assuming much.
  const int64_t extent = tests > 1 ? std::min(extents(loop), kSparseExtent) : extents(loop);
  Turns turns = {static_cast<double>(llvm::divideCeil(extent, size)), extent % size ? 1. : 0.};
  if (tests > 0) {
    const int64_t rows = warp::kMmaRows * schedule.warpgroupsDown();
    const auto inTiles = [&](int64_t length) {
      return static_cast<double>(length) / static_cast<double>(size);
    };
    const double straddled = 1 - inTiles(std::gcd(rows, size));
    turns.all = std::min(turns.all, (inTiles(llvm::alignTo(extent, rows) + rows) + straddled) / 2);
    turns.masked = inTiles(rows) + straddled;
  }
  const double outer = turnsOf(loop->getParentOfType<ForOp>(), extents).all;
  return {turns.all * outer, turns.masked * outer};
}

double CostModel::cycles(Extents extents, int64_t multiprocessors) const {
  double points = 1, point = kPointCycles + (waitsForOwnTiles ? kFetchCycles : 0);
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
        (tensor + 1.33 * vector) / static_cast<double>(schedule.warpgroups) + kLatencyCycles;
    const double fetch = static_cast<double>(step.fetchedBytes) / kFetchedBytesPerCycle;
    // The units never overlap perfectly, and what is fetched costs power.
    const double turn = std::max({tensor, vector, chain, fetch, step.convertCycles}) + fetch / 15 +
                        vector / 5 + kLatencyCycles / 4;
    const double stores =
        static_cast<double>(step.storedElements) * (schedule.send ? kSendCycles : kStoreCycles);
    const Turns turns = turnsOf(loop, extents);
    point += turns.all * (turn + stores) + turns.masked * vector / 2;
  }
  // While some multiprocessors idle in the last round, the others get their power.
  const double rounds = points / static_cast<double>(multiprocessors);
  return (rounds + std::ceil(rounds)) / 2 * point;
}

} // namespace attile
