#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Terms.h"
#include "compiler/schedule/Feeds.h"
#include "compiler/schedule/GridAxes.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Retype.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_MASKTAILS
#include "compiler/schedule/Passes.h.inc"

namespace {

class Masker {
public:
  explicit Masker(GridOp grid) : grid(grid), axes(grid) {}

  void run() {
    const GridSchedule schedule = scheduleOf(grid);
    resizeTiles(grid, [&](AxisAttr axis) -> int64_t {
      auto asked = schedule.sizes.find(axis.getName().getValue());
      const int64_t size =
          std::max(axis.getSize(), asked == schedule.sizes.end() ? 0 : asked->second);
      return llvm::alignTo(size, axes.granuleOf(axis.getName(), size, schedule));
    });
    grid.walk([&](MmaOp op) {
      for (OpOperand &side : op->getOpOperands().take_front(2))
        if (isPromised(side.get(), findAxis(side.get().getType(), op.getAxisAttr())))
          promised.insert(&side);
    });
    grid.walk([&](Operation *op) {
      TypeSwitch<Operation *>(op).Case<ReduceOp, StoreOp, AssertOp>([&](auto it) { mask(it); });
    });
    grid.walk([&](MmaOp op) { mask(op); });
    grid.walk([](PaddedOp promise) {
      promise.replaceAllUsesWith(promise.getInput());
      promise.erase();
    });
  }

private:
  bool isPadded(AxisAttr axis) const {
    return axis.getSize() != axes[axis.getName()].attr.getSize();
  }

  /// Which positions of `axis` exist; null if all do.
  Value exists(tile::Builder &b, AxisAttr axis) const {
    const auto &[unpadded, binder] = axes[axis.getName()];
    if (!binder)
      return isPadded(axis) ? b.lt(b.positions(b.i64(0), axis), unpadded.getSize()) : Value();
    Value start = binder->getRegion(0).getArgument(0), upper = binder->getOperand(1);
    const std::optional<int64_t> from = integerOf(binder->getOperand(0)), to = integerOf(upper);
    if (isPadded(axis))
      upper = b.min(upper, b.add(start, unpadded.getSize()));
    else if (from && to && (*to - *from) % axis.getSize() == 0 && !binder->hasAttr(kOverlapAttr))
      return {};
    return b.lt(b.positions(start, axis), upper);
  }

  bool isPromised(Value value, AxisAttr axis) const {
    for (Operation *op = value.getDefiningOp(); isa_and_present<CastOp, PaddedOp>(op);
         op = op->getOperand(0).getDefiningOp())
      if (auto promise = dyn_cast<PaddedOp>(op); promise && promise.getAxisAttr() == axis.getName())
        return !isPadded(axis);
    return false;
  }

  /// Zeroes the tail for all users at once, so that the products that share `value` go on sharing
  /// its buffer or its registers.
  void zeroAtSource(Value value, AxisAttr axis) {
    // Before rounding, each element has a register of its own.
    if (auto cast = value.getDefiningOp<CastOp>();
        cast && elementOf(cast.getInput()).isF32() && !cast.getInput().getDefiningOp<LoadOp>())
      value = cast.getInput();
    // A tile that is widened on its way is cleared before that.
    if (Value narrow = beforeWidening(value);
        narrow.getDefiningOp<LoadOp>() || zeroed.contains(narrow))
      value = narrow;
    Zeroed done = zeroed.lookup_or(value, Zeroed{value.getDefiningOp<LoadOp>() != nullptr, {}});
    if (llvm::is_contained(done.axes, axis))
      return;
    tile::Builder b(value.getLoc(), value.getContext());
    b.setInsertionPointAfterValue(value);
    Value kept = exists(b, axis);
    if (!kept)
      return;
    const auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
    Operation *binder = axes[axis.getName()].binder;
    Value result;
    if (done.isLoaded || !binder || isPadded(axis)) {
      result = b.select(kept, value, 0.F);
    } else {
      Value left = b.sub(binder->getOperand(1), binder->getRegion(0).getArgument(0));
      auto branch = scf::IfOp::create(b, value.getType(), b.le(axis.getSize(), left), true);
      b.setInsertionPointToStart(branch.thenBlock());
      scf::YieldOp::create(b, value);
      b.setInsertionPointToStart(branch.elseBlock());
      scf::YieldOp::create(b, b.select(exists(b, axis), value, 0.F));
      result = branch.getResult(0);
    }
    for (OpOperand *use : uses)
      use->set(result);
    done.axes.push_back(axis);
    zeroed[result] = done;
  }

  void mask(OpOperand &operand, AxisAttr axis, Scalar fill) {
    Value value = operand.get();
    if (isPromised(value, axis))
      return;
    tile::Builder b(operand.getOwner());
    if (Value kept = exists(b, axis))
      operand.set(b.select(kept, value, b.constant(fill, elementOf(value))));
  }

  void mask(ReduceOp op) {
    mask(op.getInputMutable(), findAxis(op.getInput().getType(), op.getAxisAttr()),
         identityOf(op.getFunction(), elementOf(op.getType())));
  }

  void mask(MmaOp op) {
    AxisAttr axis = findAxis(op.getLhs().getType(), op.getAxisAttr());
    // Both sides, since 0 times NaN is NaN; but a finite constant may rely on the other's zeros.
    const bool constantRhs = std::isfinite(floatOf(op.getRhs()).value_or(NAN));
    for (OpOperand &side : op->getOpOperands().take_front(constantRhs ? 1 : 2))
      if (!isa<OpResult>(side.get()) || constantOf(side.get()))
        mask(side, axis, 0.F);
      else if (!promised.contains(&side))
        zeroAtSource(side.get(), axis);
  }

  /// Whether `op` adds a computed tile at subscripts that mix its axes. Those are costly to mask,
  /// and adding 0 changes nothing.
  static bool scattersSums(StoreOp op) {
    Value terms = termsOf(op).get();
    return op.getAdd() && elementOf(terms).isF32() &&
           isa_and_present<MapOp, scf::IfOp>(terms.getDefiningOp()) && !constantOf(terms) &&
           axesOf(terms).size() == 2 &&
           llvm::equal(axesOf(terms), unionOfAxes(op.getSubscripts().getTypes())) &&
           llvm::any_of(op.getSubscripts(), [](Value it) { return axesOf(it).size() == 2; });
  }

  void mask(StoreOp op) {
    if (scattersSums(op)) {
      for (AxisAttr axis : axesOf(op.getValue()))
        zeroAtSource(termsOf(op).get(), axis);
      return;
    }
    for (AxisAttr axis : unionOfAxes(op.getSubscripts().getTypes()))
      mask(*llvm::find_if(
               op.getSubscriptsMutable(),
               [&](OpOperand &it) { return findAxis(it.get().getType(), axis.getName()); }),
           axis, int64_t{-1});
  }

  void mask(AssertOp op) {
    for (AxisAttr axis : axesOf(op.getCondition()))
      mask(op.getConditionMutable(), axis, int64_t{1});
  }

  struct Zeroed {
    bool isLoaded = false;
    Axes axes;
  };

  GridOp grid;
  DenseMap<Value, Zeroed> zeroed;
  DenseSet<OpOperand *> promised;
  /// As they were before padding.
  GridAxes axes;
};

struct MaskTails : impl::MaskTailsBase<MaskTails> {
  void runOnOperation() override {
    for (GridOp grid : topGridsOf(getOperation()))
      Masker(grid).run();
  }
};

} // namespace
} // namespace attile
