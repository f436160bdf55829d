// Shortens loops to the tiles that their masks may keep.
#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Masks.h"
#include "compiler/analysis/Slices.h"
#include "compiler/analysis/Spans.h"
#include "compiler/transforms/DeadOps.h"
#include "compiler/transforms/MaskBranches.h"
#include "compiler/transforms/Passes.h"

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile {

#define GEN_PASS_DEF_SKIPTILES
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Bounds are computed before the loop, from scalars that the user may have written inside it. No
/// scalar op can fail, and a reduction loop loads nothing that it writes.
void hoistScalars(ForOp loop, bool withLoads) {
  loop.getBody()->walk([&](Operation *op) {
    const bool isMovable =
        isa<arith::ConstantOp, DimOp, MapOp, CastOp>(op) || (withLoads && isa<LoadOp>(op));
    auto isOutside = [&](Value operand) { return loop.isDefinedOutsideOfLoop(operand); };
    if (isMovable && axesOf(op->getResult(0)).empty() && llvm::all_of(op->getOperands(), isOutside))
      op->moveBefore(loop);
  });
}

/// Makes the loop visit only the tiles that meet `span`. Fails if counting them may wrap.
LogicalResult visitOnly(Span span, HoistingBuilder b) {
  ForOp loop = b.getLoop();
  Value lower = b.widen(loop.getLower()), upper = b.widen(loop.getUpper());
  Value zero = b.i64(0), size = b.i64(loop.getAxis().getSize());
  auto offsetOf = [&](Value position) {
    return b.exact(Max, {b.exact(Sub, {position, lower}), zero});
  };
  Value to = offsetOf(span.end ? b.map(Min, {span.end, upper}) : upper);
  Value from = span.begin ? offsetOf(span.begin) : zero;
  Value end = b.exact(FloorDiv, {b.exact(Add, {to, b.map(Sub, {size, b.i64(1)})}), size});
  if (!from || !end)
    return failure();
  if (span.begin)
    end = b.select(b.map(Lt, {from, to}), end, zero);
  Value first = b.map(Min, {b.map(FloorDiv, {from, size}), end});
  Type index = loop.getIndex().getType();
  loop.getVisitingMutable().assign({b.cast(first, index), b.cast(end, index)});
  return success();
}

/// Roughly how fast each scalar grows with a grid's index, away from the clamps at the edges. A
/// factor that is not constant counts as 1. It only orders work, so it may be wrong.
DenseMap<Value, double> estimateSlopes(GridOp grid) {
  DenseMap<Value, double> slopes{{grid.getIndex(), 1}};
  grid.walk([&](Operation *op) {
    if (!isa<MapOp, CastOp>(op) || !isIndex(op->getResult(0).getType()))
      return;
    auto map = dyn_cast<MapOp>(op);
    const Function f = map ? map.getFunction() : Detach;
    Value left = op->getOperand(f == Select), right = op->getOperands().back();
    const double x = slopes.lookup(left), y = slopes.lookup(right);
    auto factor = [](Value value) { return static_cast<double>(integerOf(value).value_or(1)); };
    double &slope = slopes[op->getResult(0)];
    switch (f) {
    case Add: slope = x + y; break;
    case Sub: slope = x - y; break;
    case Neg: slope = -x; break;
    case Mul: slope = x * factor(right) + y * factor(left); break;
    case FloorDiv: slope = factor(right) == 0 ? 0 : x / factor(right); break;
    case Shl: slope = x * std::exp2(factor(right)); break;
    case Shr: slope = x / std::exp2(factor(right)); break;
    case Mod: break;
    default: slope = std::abs(x) >= std::abs(y) ? x : y;
    }
  });
  return slopes;
}

void orderWork(ForOp loop, Span span) {
  constexpr double kRounding = 1e-9;
  for (auto grid = loop->getParentOfType<GridOp>(); grid; grid = grid->getParentOfType<GridOp>()) {
    if (!grid.getAxis())
      continue;
    const DenseMap<Value, double> slopes = estimateSlopes(grid);
    const double growth = slopes.lookup(span.end) - slopes.lookup(span.begin);
    if (slopes.lookup(span.end) != 0)
      loop.setBackward(true);
    if (std::abs(growth) > kRounding)
      grid->setAttr(kWorkAttr,
                    StringAttr::get(loop.getContext(), growth > 0 ? "rising" : "falling"));
  }
}

std::nullopt_t decline(ForOp loop, const Twine &reason) {
  loop.getBody()->walk([&](Operation *op) {
    if (matchMask(op, loop))
      emitRemark(op->getLoc()) << "this mask skips no tiles: " << reason;
  });
  return std::nullopt;
}

/// Plans a summary where that may skip tiles which the bounds of `solution` do not.
std::optional<Summary> summarize(ForOp loop, Value needed, const Solution &solution,
                                 IntegerRanges &ranges) {
  std::optional<Summary> summary;
  StringRef obstacle;
  // Without a product, a tile costs little more than its test.
  if ((solution.hasGaps || !solution.unsolved.empty()) && contains<MmaOp>(loop) &&
      topGridOf(loop)) {
    summary.emplace(loop, ranges);
    if (!summary->isPossible())
      obstacle = "the loop's bounds are not known before the launch, so its tiles cannot be listed";
    if (!obstacle.empty() || !summary->canRuleOut(needed, true))
      summary.reset();
  }
  if (solution.hasGaps && !obstacle.empty())
    emitRemark(loop.getLoc()) << "this loop also visits the gaps in its mask: " << obstacle;

  bool helps = summary && solution.hasGaps;
  for (const auto &[condition, truth, reason] : solution.unsolved) {
    if (summary && summary->canRuleOut(condition, truth))
      helps = true;
    else if (!reason.empty())
      emitRemark(condition.getLoc())
          << "this condition skips no tiles: " << (obstacle.empty() ? reason : obstacle);
  }
  if (!helps)
    return std::nullopt;
  summary->listOnly(needed);
  return summary;
}

/// Gives the loop its bounds, and the plan of a summary if it needs one too.
std::optional<Summary> shorten(ForOp loop, const LoopInfo &info, IntegerRanges &ranges) {
  if (!info.isReduction())
    return decline(loop, "the loop is a scan, because it " + info.scanReason);
  const HoistingBuilder b(loop, loop.getBody()->getTerminator(), ranges);
  const NeededPositions needed = findNeededPositions(info, b);
  if (integerOf(needed.condition) == 1)
    return decline(loop, needed.obstacle);
  const Solution solution = solveForPosition(needed.condition, b);
  if (solution.span.begin || solution.span.end) {
    if (failed(visitOnly(solution.span, b)))
      return decline(loop, "counting the loop's tiles may wrap around in 64 bits");
    orderWork(loop, solution.span);
  }
  return summarize(loop, needed.condition, solution, ranges);
}

struct SkipTiles : impl::SkipTilesBase<SkipTiles> {
  void runOnOperation() override {
    SmallVector<ForOp> loops;
    getOperation().walk([&](ForOp loop) {
      if (loop.getAxis().isSized())
        loops.push_back(loop);
    });
    for (ForOp loop : loops) {
      const LoopInfo info = classifyLoop(loop);
      hoistScalars(loop, info.isReduction());
      IntegerRanges ranges(getOperation());
      std::optional<Summary> summary =
          loop.getVisiting().empty() ? shorten(loop, info, ranges) : std::nullopt;
      branchAroundMasks(loop, ranges, summary ? &*summary : nullptr);
      if (summary)
        summary->emit();
      // Leftovers would look like readers and masks to the loops around this one.
      eraseDeadOps(loop);
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace attile
