#include "runtime/inspect/TileCensus.h"

#include "compiler/analysis/Masks.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::runtime {
namespace {

/// How many rows to look at in each plane, and how many indices of the first two other levels.
constexpr uint64_t kRowsOfOnePlane = 128, kRowsOfManyPlanes = 32, kPlanes[] = {8, 2};
/// Tiles and grid points in all: a few seconds.
constexpr uint64_t kMostSteps = 1 << 22;

SmallVector<Operation *> masksOf(ForOp loop) {
  SmallVector<Operation *> masks;
  loop.getBody()->walk([&](Operation *op) {
    // What a speculation repeats says nothing new, and only the scores tell when it does.
    if (matchMask(op, loop) && !op->getParentOfType<SpeculateOp>())
      masks.push_back(op);
  });
  return masks;
}

AxisAttr axisOf(Operation *op) { return op->getAttrOfType<AxisAttr>("axis"); }

} // namespace

TileCensus::TileCensus(ForOp loop) : masks(masksOf(loop)), slice(loop, masks), loop(loop) {
  SmallVector<Operation *> deciding;
  for (Operation *op = loop->getParentOp(); op; op = op->getParentOp())
    if (isa<GridOp, LoopLikeOpInterface>(op)) {
      levels[op] = {};
      if (slice.contains(op->getRegion(0).getArgument(0)))
        deciding.push_back(op);
    }
  if (!deciding.empty()) {
    auto *tiled = llvm::find_if(deciding, axisOf);
    rowLevel = tiled == deciding.end() ? deciding.front() : *tiled;
    rowAxis = axisOf(rowLevel);
    llvm::erase(deciding, rowLevel);
    levels[rowLevel].most = deciding.empty() ? kRowsOfOnePlane : kRowsOfManyPlanes;
  }
  for (auto [op, most] : llvm::zip(llvm::reverse(deciding), kPlanes))
    levels[op].most = most;
  // A loop that carries something of the slice cannot miss a turn.
  for (auto &[op, level] : levels)
    if (llvm::any_of(op->getRegion(0).getArguments().drop_front(),
                     [&](Value variable) { return slice.contains(variable); }))
      level.most = kMostSteps;
}

bool TileCensus::runs(Operation *op) {
  if (llvm::is_contained(masks, op))
    row->tiles[tile] = kPartial;
  return !gaveUp && slice.contains(op);
}

bool TileCensus::begins(Operation *op, uint64_t count) {
  auto *found = levels.find(op);
  if (found != levels.end()) {
    Level &level = found->second;
    level = {level.most, count, std::max<uint64_t>(llvm::divideCeil(count, level.most), 1)};
    isSampled |= level.stride > 1 && slice.contains(op->getRegion(0).getArgument(0));
  }
  // The launch limits bound the grids around the loop.
  gaveUp |= count > kMostSteps && (found == levels.end() || !isa<GridOp>(op));
  if (op == loop && !gaveUp)
    beginRow(count);
  return !gaveUp;
}

void TileCensus::beginRow(uint64_t count) {
  std::vector<uint64_t> plane;
  double weight = 1;
  for (const auto &[op, level] : levels) {
    if (op != rowLevel)
      plane.push_back(level.number);
    weight *= static_cast<double>(level.count) /
              static_cast<double>(llvm::divideCeil(level.count - level.stride / 2, level.stride));
  }
  row = &planes[plane].emplace_back(Row{std::string(count, kSkipped), weight});
}

bool TileCensus::enters(Operation *op, uint64_t number) {
  if (auto *found = levels.find(op); found != levels.end()) {
    Level &level = found->second;
    if (level.most == 1 ? level.entered > 0 : number % level.stride != level.stride / 2)
      return false;
    level.number = number;
    ++level.entered;
  } else if (op == loop) {
    tile = number;
    row->tiles[tile] = kFull;
  }
  gaveUp |= ++steps > kMostSteps;
  return !gaveUp;
}

} // namespace attile::runtime
