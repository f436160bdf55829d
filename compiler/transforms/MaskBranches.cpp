#include "compiler/transforms/MaskBranches.h"

#include "compiler/analysis/Masks.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {
namespace {

/// A score is kept only where `condition` equals `truth`.
struct Requirement {
  Value condition;
  bool truth;
};

/// Splits conjunctions, so that one part that intervals cannot decide does not spoil the others.
void split(Requirement whole, SmallVectorImpl<Requirement> &parts, unsigned &steps) {
  auto map = whole.condition.getDefiningOp<MapOp>();
  if (map && ++steps < kDeepestMask) {
    if (map.getFunction() == Function::Not)
      return split({map.getOperand(0), !whole.truth}, parts, steps);
    if (map.getFunction() == (whole.truth ? Function::And : Function::Or)) {
      for (Value operand : map.getInputs())
        split({operand, whole.truth}, parts, steps);
      return;
    }
  }
  parts.push_back(whole);
}

Value applyMask(tile::Builder &b, ArrayRef<Requirement> requirements, Value kept, float fill,
                Type type) {
  Value all = b.boolean(true);
  for (auto [condition, truth] : requirements)
    all = b.both(all, truth ? condition : b.invert(condition));
  if (!requirements.empty())
    kept = b.select(all, kept, b.constant(fill, elementOf(type)));
  return b.broadcast(kept, axesOf(type));
}

/// Integer arithmetic on tiles is cheap to repeat, and costs registers to keep.
bool isIndexArithmetic(Operation *op) {
  return isa<MapOp, CastOp, BroadcastOp, PositionsOp>(op) && !axesOf(op->getResult(0)).empty() &&
         isa<IntegerType>(elementOf(op->getResult(0)));
}

class Brancher {
public:
  Brancher(ForOp loop, IntegerRanges &ranges, Summary *summary)
      : loop(loop), ranges(ranges), summary(summary) {}

  void run() {
    for (OnlineSoftmaxOp softmax : loop.getOps<OnlineSoftmaxOp>())
      maskTail(softmax);
    SmallVector<Operation *> masks;
    loop.getBody()->walk([&](Operation *op) {
      if (matchMask(op, loop))
        masks.push_back(op);
    });
    // Last first, so that each run of masks is met at its end.
    for (Operation *mask : llvm::reverse(masks))
      if (!merged.contains(mask) && !mask->use_empty())
        branchAround(mask);
  }

private:
  void maskTail(OnlineSoftmaxOp softmax) {
    tile::Builder b(softmax);
    Value index = loop.getIndex(), upper = loop.getUpper();
    Value positions = b.positions(index, loop.getAxis());
    // Differences are right even where the positions themselves wrap.
    Value exists = ranges.mayWrap(positions.getDefiningOp()) ? b.lt(b.sub(positions, upper), 0)
                                                             : b.lt(positions, upper);
    isWholeTile[exists] = b.le(loop.getAxis().getSize(), b.sub(upper, index));
    softmax.getScoresMutable().assign(b.select(exists, softmax.getScores(), -INFINITY));
  }

  /// The requirements of `mask` and of the like masks that feed only it, which `kept` then skips.
  SmallVector<Requirement> mergeRun(Mask &mask) {
    SmallVector<Requirement> parts;
    unsigned steps = 0;
    split({mask.condition, mask.keptIf}, parts, steps);
    while (mask.kept.hasOneUse()) {
      const std::optional<Mask> inner = matchMask(mask.kept.getDefiningOp(), loop);
      if (!inner || inner->fill != mask.fill)
        break;
      merged.insert(mask.kept.getDefiningOp());
      split({inner->condition, inner->keptIf}, parts, steps);
      mask.kept = inner->kept;
    }
    return parts;
  }

  void branchAround(Operation *select) {
    Mask mask = *matchMask(select, loop);
    HoistingBuilder scalars(loop, select, ranges);
    Intervals closedForms(scalars);
    std::optional<TableIntervals> tables;
    if (summary && summary->hasRoomForFlag())
      tables.emplace(summary->intervalsAt(select));
    SmallVector<Requirement> decided, undecided;
    Value keepsAll = scalars.boolean(true), flagged = keepsAll;
    for (const Requirement part : mergeRun(mask)) {
      Value holds = isWholeTile.lookup(part.condition);
      const bool isFlagged = !holds && tables && summary->covers(part.condition);
      if (!holds) {
        const Interval value = (isFlagged ? *tables : closedForms).get(part.condition);
        holds = part.truth ? value.lo : scalars.invert(value.hi);
      }
      if (integerOf(holds) == 0) {
        emitRemark(part.condition.getLoc())
            << "this condition is evaluated in every tile: the bounds of a tile cannot show that "
               "it holds throughout";
        undecided.push_back(part);
      } else {
        Value &all = isFlagged ? flagged : keepsAll;
        all = scalars.both(all, holds);
        decided.push_back(part);
      }
    }
    if (decided.empty())
      return;
    if (!integerOf(flagged))
      keepsAll = scalars.both(keepsAll, summary->addFlag(flagged));

    tile::Builder b(select);
    Type type = select->getResult(0).getType();
    Value kept = applyMask(b, undecided, mask.kept, mask.fill, type);
    auto branch = scf::IfOp::create(b, type, keepsAll, /*withElseRegion=*/true);
    b.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(b, kept);
    b.setInsertionPointToStart(branch.elseBlock());
    IRMapping copies;
    auto sinks = [&](Operation *op) {
      return isIndexArithmetic(op) || (summary && summary->readsTable(op));
    };
    for (Requirement &part : decided)
      part.condition = cloneSlice(b, part.condition, copies, sinks);
    scf::YieldOp::create(b, applyMask(b, decided, kept, mask.fill, type));
    select->replaceAllUsesWith(branch);
  }

  ForOp loop;
  IntegerRanges &ranges;
  Summary *summary;
  /// For the condition of each tail mask, whether it keeps all.
  DenseMap<Value, Value> isWholeTile;
  DenseSet<Operation *> merged;
};

} // namespace

void branchAroundMasks(ForOp loop, IntegerRanges &ranges, Summary *summary) {
  Brancher(loop, ranges, summary).run();
}

} // namespace attile
