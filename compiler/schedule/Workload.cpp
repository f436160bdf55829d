#include "compiler/schedule/Workload.h"

#include "compiler/analysis/Nests.h"
#include "compiler/analysis/Slices.h"
#include "dialects/warp/Warp.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

/// The rows of a usual tile, and the length of a loop of which nothing is known.
constexpr int64_t kUsualRows = 128, kUsualLength = 8192;
/// A ragged batch with fewer rows than this in each sequence may hold some that are decoding.
constexpr int64_t kFewRaggedRows = 1024;
/// Fewer turns than this are not worth a merge.
constexpr int64_t kFewestTurns = 6;

static int64_t guessLength(Operation *range, HostValues &values) {
  auto ofHost = [&](Value it) { return std::get<int64_t>(values.get(it).value_or(int64_t{0})); };
  const int64_t end =
      guessMost<int64_t>(range->getOperand(1),
                         isa<GridOp>(range) ? storedLengthOf(cast<GridOp>(range)) : Value(), ofHost,
                         [](Function f, int64_t x, int64_t y) { return applyToIntegers(f, x, y); })
          .value_or(kUsualLength);
  return std::clamp<int64_t>(applyToIntegers(Function::Sub, end, ofHost(range->getOperand(0))), 1,
                             2 * kNarrowLimit);
}

/// Whether a mask of `loop` compares its positions with a loaded scalar, such as a length.
static bool hasLoadedMask(ForOp loop) {
  return anyInside(loop, [&](Operation *op) {
    auto test = dyn_cast<MapOp>(op);
    return test && isComparison(test.getFunction()) && isIndex(elementOf(op->getOperand(0))) &&
           findAxis(test.getType(), loop.getAxis().getName()) &&
           llvm::any_of(sliceOf(test.getResult(), [](Operation *) { return true; }),
                        [](Operation *it) { return isa<LoadOp>(it) && !makesTile(it); });
  });
}

Workload::Workload(GridOp top, HostValues &values) {
  const SmallVector<GridOp> nest = nestOf(top);
  DenseSet<Value> picking;
  for (GridOp grid : nest)
    for (Operation *op : sliceOf(grid.getUpper(), [](Operation *) { return true; }))
      picking.insert_range(op->getOperands());
  int64_t sequences = 1;
  for (GridOp grid : nest) {
    int64_t length = guessLength(grid, values);
    if (!grid.getAxis()) {
      points *= static_cast<double>(length);
      if (picking.contains(grid.getIndex()))
        sequences = std::min(sequences * length, kNarrowLimit);
      continue;
    }
    if (tiled.empty()) {
      mostRows = length;
      hasRaggedRows = !hasHostBounds(grid);
      if (hasRaggedRows)
        length = std::min(length, 2 * llvm::divideCeilSigned(length, sequences));
      rows = length;
    }
    tiled.push_back({grid.getAxisAttr().getName().getValue(), length});
  }
  if (nest.empty())
    return;
  for (ForOp op : GridOp(nest.back()).getOps<ForOp>()) {
    if (const int64_t length = guessLength(op, values); length > loop.length)
      loop = {op.getAxis().getName().getValue(), length};
    hasRaggedStart |= !isHostValue(op.getLower());
    hasLoadedEnd |= !isHostValue(op.getUpper()) || hasLoadedMask(op);
  }
}

bool Workload::gainsFrom(const Workload &packed) const {
  if (tiled.empty())
    return true;
  const int64_t group = groupOf(packed);
  if (hasRaggedRows)
    return group > 1 && rows < kFewRaggedRows;
  // Packed rows are gathered and scattered, which costs about a tenth.
  return 11 * llvm::divideCeilSigned(packed.rows, kUsualRows) <
         10 * group * llvm::divideCeilSigned(rows, kUsualRows);
}

bool Workload::isThin() const {
  return tiled.size() == 1 && rows <= warp::kMmaRows && loop.length > 0;
}

bool Workload::needsSplit(const GridSchedule &schedule, int64_t places) const {
  auto tilesOf = [&](Tiled range) {
    auto size = schedule.sizes.find(range.axis);
    return size == schedule.sizes.end() ? 1 : llvm::divideCeilSigned(range.length, size->second);
  };
  // Where the loop is not much longer than the rows are many, there are rows to share out instead.
  if (tilesOf(loop) < kFewestTurns || loop.length < 4 * rows || (hasRaggedStart && !isThin()))
    return false;
  if (hasLoadedEnd && (isThin() || (hasRaggedRows && rows < kFewRaggedRows)))
    return true;
  double all = points;
  for (const Tiled range : tiled)
    all *= static_cast<double>(tilesOf(range));
  const double rounds = all / static_cast<double>(places);
  return rounds < 0.75 * std::ceil(rounds);
}

} // namespace attile
