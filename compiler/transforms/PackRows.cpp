#include "compiler/transforms/PackRows.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Dependence.h"
#include "compiler/analysis/Linearity.h"
#include "compiler/analysis/Matchers.h"
#include "compiler/analysis/Nests.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Schedule.h"
#include "compiler/transforms/DeadOps.h"
#include "compiler/transforms/Passes.h"
#include "dialects/tile/Builder.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_PACKROWS
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Numbers of packed rows stay below this, so that 32 bits can divide them.
constexpr int64_t kMostRows = 2 * kNarrowLimit;

/// `index * factor // divisor`, with a factor and a divisor that the host knows. It is the same for
/// each run of `divisor / factor` indices.
struct Quotient {
  /// Where the index enters.
  OpOperand *use;
  /// The factor is null for 1.
  Value factor, divisor;

  static std::optional<Quotient> match(OpOperand &use) {
    Value dividend = use.get(), factor;
    Operation *user = use.getOwner();
    if (MapOp product = mapOf(user, Function::Mul); product && product->hasOneUse()) {
      factor = product.getOperand(1 - use.getOperandNumber());
      dividend = product;
      user = *product->user_begin();
    }
    if (!mapOf(user, Function::FloorDiv) || user->getOperand(0) != dividend ||
        !isHostValue(user->getOperand(1)) || (factor && !isHostValue(factor)))
      return std::nullopt;
    return Quotient{&use, factor, user->getOperand(1)};
  }
};

/// One way to pack: runs of the index of `heads` that `quotient` does not tell apart, or with no
/// quotient all its values.
class Packing {
public:
  Packing(ArrayRef<GridOp> nest, GridOp heads, GridOp rows, std::optional<Quotient> quotient)
      : nest(nest), heads(heads), rows(rows), quotient(quotient) {
    for (OpOperand &use : heads.getIndex().getUses()) {
      const std::optional<Quotient> other = Quotient::match(use);
      const bool isShared = quotient && other && other->factor == quotient->factor &&
                            other->divisor == quotient->divisor;
      (isShared ? sharedUses : ownUses).push_back(&use);
    }
    for (OpOperand *use : ownUses)
      varying.insert_range(resultsOf(*use));
    varying = dependentsOf(varying.getArrayRef(), nest.front());
  }

  /// Whether the grid would mean the same, and all its products would share an operand.
  bool applies() const {
    return !anyInside(nest.front(), [&](Operation *op) {
      if (nest.back()->isProperAncestor(op))
        return !survives(op);
      if (isa<GridOp, AssertOp>(op))
        return llvm::any_of(op->getOpOperands(), [&](OpOperand &use) { return hasRows(use); });
      return !isRepeatable(op, nest.front()) || !survives(op);
    });
  }

  void apply();

private:
  bool differs(OpOperand &use) const {
    return varying.contains(use.get()) || llvm::is_contained(ownUses, &use);
  }

  bool dependsOnRows(Value value) const {
    return findAxis(value.getType(), GridOp(rows).getAxisAttr().getName()) != nullptr;
  }

  /// Whether the operand will have the axis of rows.
  bool hasRows(OpOperand &use) const { return differs(use) || (rows && dependsOnRows(use.get())); }

  bool survives(Operation *op) const {
    if (rows && combinedAxisOf(op) == GridOp(rows).getAxisAttr().getName())
      return false;
    auto withRows = [&](OpOperand &use) { return hasRows(use); };
    auto differing = [&](OpOperand &use) { return differs(use); };
    return TypeSwitch<Operation *, bool>(op)
        .Case([&](StoreOp store) { return llvm::any_of(store.getSubscriptsMutable(), withRows); })
        .Case([&](MmaOp product) {
          OpOperand *own = &product.getLhsMutable(), *shared = &product.getRhsMutable();
          if (hasRows(*shared))
            std::swap(own, shared);
          const bool gainsAxis = differs(*own) && !(rows && dependsOnRows(own->get()));
          return !hasRows(*shared) && axesOf(own->get()).size() + gainsAxis <= 2;
        })
        .Case<ForOp, scf::ForOp>([&](auto loop) {
          return llvm::none_of(op->getOpOperands().drop_back(loop.getInits().size()), differing);
        })
        // Both sides of such a branch will run.
        .Case([&](scf::IfOp branch) {
          return !differs(branch.getConditionMutable()) ||
                 (isRepeatable(op, nest.front()) && !contains<ForOp, scf::ForOp>(op) &&
                  llvm::all_of(op->getResultTypes(),
                               [](Type type) { return !isa<tile::TensorType>(type); }));
        })
        .Default(true);
  }

  Value groupSize(tile::Builder &host, Value count) const;
  Value packBounds(tile::Builder &host, Value group);

  ArrayRef<GridOp> nest;
  GridOp heads, rows;
  std::optional<Quotient> quotient;
  SmallVector<OpOperand *> sharedUses, ownUses;
  /// What differs within a run.
  SetVector<Value> varying;
};

/// The length of a run, or 1 unless runs fill the `count` indices exactly.
Value Packing::groupSize(tile::Builder &host, Value count) const {
  if (!quotient)
    return host.min(host.max(count, 1), kNarrowLimit);
  Value divisor = copyToHost(quotient->divisor, nest.front());
  Value factor = quotient->factor ? copyToHost(quotient->factor, nest.front()) : host.i64(1);
  Value size = host.min(host.max(host.floorDiv(divisor, factor), 1), kNarrowLimit);
  Value isModest = host.both(host.lt(0, factor), host.lt(factor, kNarrowLimit));
  Value fills =
      host.both(host.eq(host.mul(size, factor), divisor), host.eq(host.mod(count, size), 0));
  return host.select(host.both(isModest, fills), size, 1);
}

void replaceBySelects(scf::IfOp branch) {
  tile::Builder b(branch);
  IRRewriter rewriter(branch);
  SmallVector<scf::YieldOp, 2> yields = {branch.thenYield()};
  if (branch.elseBlock())
    yields.push_back(branch.elseYield());
  for (scf::YieldOp yield : yields)
    rewriter.inlineBlockBefore(yield->getBlock(), branch);
  for (OpResult result : branch.getResults()) {
    const unsigned number = result.getResultNumber();
    auto select = MapOp::create(
        b, Function::Select,
        {branch.getCondition(), yields[0].getOperand(number), yields[1].getOperand(number)});
    result.replaceAllUsesWith(select);
  }
  for (scf::YieldOp yield : yields)
    yield.erase();
  branch.erase();
}

/// Gives `axis` to all that follows from `source`, which has just gained it.
void addAxis(GridOp body, Value source, AxisAttr axis) {
  body.walk([&](scf::IfOp branch) {
    if (dependentsOf(source, body).contains(branch.getCondition()))
      replaceBySelects(branch);
  });
  for (Value value : dependentsOf(source, body))
    if (!findAxis(value.getType(), axis.getName())) {
      Axes axes(axesOf(value));
      axes.push_back(axis);
      value.setType(typeOver(axes, elementOf(value)));
    }
  body.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      SmallVector<Value, 2> targets = forwardedTo(use);
      if (auto product = dyn_cast<MmaOp>(op); product && use.getOperandNumber() == 2)
        targets = {product.getResult()};
      if (!targets.empty())
        use.set(tile::Builder(op).broadcast(use.get(), axesOf(targets.front())));
    }
  });
}

/// Makes `rows` count packed rows from 0. Gives the position at which it started.
Value Packing::packBounds(tile::Builder &host, Value group) {
  GridOp top = nest.front();
  const bool isOnHost = hasHostBounds(rows);
  tile::Builder b(isOnHost ? top : rows);
  Value start = isOnHost ? copyToHost(rows.getLower(), top) : rows.getLower();
  Value end = isOnHost ? copyToHost(rows.getUpper(), top) : rows.getUpper();
  Value packed = b.mul(b.min(b.max(b.sub(b.max(end, start), start), 0), kMostRows + 1), group);
  AssertOp::create(b, b.le(packed, kMostRows),
                   "at most 2^29 rows can be packed; use the schedule pack=0", ValueRange());
  rows->setOperands({host.i64(0), b.min(packed, kMostRows)});
  return start;
}

void Packing::apply() {
  GridOp top = nest.front(), body = nest.back();
  tile::Builder host(top);
  Value count = host.max(copyToHost(heads.getUpper(), top), 0), group = groupSize(host, count);
  heads.getUpperMutable().assign(host.floorDiv(count, group));
  Value start = rows ? packBounds(host, group) : host.i64(0);
  if (!rows)
    body = rows =
        wrapInGrid(&body.getBody()->front(), body.getBody()->getTerminator(), start, group,
                   AxisAttr::get(host.getStringAttr("packed.rows"), AxisAttr::kUnsized));

  tile::Builder b(top.getLoc(), OpBuilder::atBlockBegin(heads.getBody()));
  auto firstOfRun = [&] { return b.min(b.mul(heads.getIndex(), group), count); };
  Value first = firstOfRun();
  for (OpOperand *use : sharedUses)
    use->set(first);
  // What follows from the index or the rows is computed again in the innermost body.
  Value index = UnrealizedConversionCastOp::create(b, b.getI64Type(), ValueRange()).getResult(0);
  for (OpOperand *use : ownUses)
    use->set(index);
  sinkInto(body, [&](Operation *op) {
    return makesTile(op) ||
           llvm::any_of(op->getResults(), [&](Value it) { return varying.contains(it); });
  });

  SmallVector<PositionsOp> positions;
  body.walk([&](PositionsOp op) {
    if (op.getStart() == rows.getIndex())
      positions.push_back(op);
  });
  b.setInsertionPointToStart(body.getBody());
  Value number = b.positions(rows.getIndex(), rows.getAxisAttr());
  Value position = b.add(start, b.floorDiv(number, group));
  for (PositionsOp op : positions)
    op.replaceAllUsesWith(position);
  Value indices = b.add(firstOfRun(), b.mod(number, group));
  replaceAllUsesInRegionWith(index, indices, body.getRegion());
  addAxis(body, indices, rows.getAxisAttr());
  eraseDeadOps(top);
}

struct PackRows : impl::PackRowsBase<PackRows> {
  using Base::Base;

  void runOnOperation() override {
    const auto texts = llvm::to_vector(llvm::split(schedule, ';'));
    for (auto [grid, text] : llvm::zip(topGridsOf(getOperation()), texts)) {
      // `apply-schedule` reports a bad text.
      GridSchedule own;
      if (llvm::errorToBool(own.set(text)) || !own.pack)
        continue;
      if (const StringRef why = packRows(grid); !why.empty())
        emitRemark(grid.getLoc(), "the rows of this grid are not packed: ") << why;
    }
  }
};

} // namespace

StringRef packRows(GridOp top) {
  const SmallVector<GridOp> nest = nestOf(top);
  const auto tiled = llvm::filter_to_vector(nest, [](GridOp grid) { return grid.getAxisAttr(); });
  GridOp rows = tiled.empty() ? nullptr : tiled.front();
  if (nest.empty() || tiled.size() > 1 || (rows && rows.getAxisAttr().isSized()))
    return "it is not a nest with at most one `tiles` axis, whose size is the compiler's to pick";
  if (!contains<MmaOp>(top))
    return "it has no product";

  for (GridOp heads : llvm::reverse(nest)) {
    if (heads == rows || integerOf(heads.getLower()) != 0 || !isHostValue(heads.getUpper()))
      continue;
    SmallVector<std::optional<Quotient>> quotients = {std::nullopt};
    for (OpOperand &use : heads.getIndex().getUses())
      if (std::optional<Quotient> quotient = Quotient::match(use))
        quotients.push_back(quotient);
    for (const std::optional<Quotient> &quotient : quotients)
      if (Packing packing(nest, heads, rows, quotient); packing.applies()) {
        packing.apply();
        return "";
      }
  }
  return "no index of it leaves one operand of every product and the bounds of every loop the "
         "same, with each result kept apart by row";
}

} // namespace attile
