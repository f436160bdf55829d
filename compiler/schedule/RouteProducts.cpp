#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Feeds.h"
#include "compiler/schedule/GridAxes.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Sends.h"
#include "compiler/transforms/DeadOps.h"

#include <mlir/IR/Dominance.h>

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_ROUTEPRODUCTS
#include "compiler/schedule/Passes.h.inc"

namespace {

bool isOnes(const Product &product) {
  return floatOf(product.rhs) == 1.F &&
         findAxis(product.rhs.getType(), product.columns).getSize() == warp::kMmaColumnStep;
}

bool isInLoop(Operation *op) {
  auto range = op->getParentOfType<scf::ForOp>();
  return op->getParentOfType<ForOp>() || (range && topGridOf(range));
}

class Router {
public:
  explicit Router(warp::BlockOp block)
      : block(block), schedule(scheduleOf(block)), axes(block), ranges(block->getParentOp()) {}

  void run() {
    if (schedule.send && !schedule.across)
      sendAccumulators(block, axes, ranges);
    block.walk([&](LoadOp load) { streamSideTile(load); });
    for (const Product &product : axes.products())
      if (!replaced.contains(product.op))
        route(product);
    for (auto [source, buffer] : buffers)
      if (buffer.getDefiningOp<warp::AcquireOp>())
        release(buffer);
    for (Operation *op : replaced)
      op->erase();
    eraseDeadOps(block);
  }

private:
  /// Operands are looked up afresh, since an earlier product's result may have been replaced.
  static Value current(const Product &product, Value operand) {
    MmaOp op = product.op;
    return operand.getType() == op.getLhs().getType() ? op.getLhs() : op.getRhs();
  }

  std::optional<Feed> feedOf(Value value, StringAttr depth = {}, bool mayTranspose = false) {
    StringRef why;
    std::optional<Feed> feed = schedule.stages
                                   ? Feed::of(value, schedule, ranges, why, depth, mayTranspose)
                                   : std::nullopt;
    if (!why.empty())
      emitRemark(value.getLoc(), "the copy engine cannot fetch this tile: ") << why;
    return feed;
  }

  /// Just before the first op of `value`'s block that leads to `user`.
  static tile::Builder lateBuilder(Value value, Operation *user) {
    tile::Builder b(value.getParentBlock()->findAncestorOpInBlock(*user));
    b.setLoc(value.getLoc());
    return b;
  }

  /// `value` in shared memory, for a product over `depth`.
  Value share(Value value, std::optional<Feed> feed, const Product &product, bool ones = false) {
    AxisAttr columns = feed ? feed->columns() : stagedColumns(value, product);
    auto type = operandBuffer(withoutAxis(axesOf(value), columns.getName())[0], columns,
                              elementOf(value), onlySums(value, columns), ones);
    Value &buffer = buffers[{value, type}];
    if (!buffer) {
      tile::Builder b = lateBuilder(value, product.op);
      const bool repeats = value.getDefiningOp() && isInLoop(value.getDefiningOp());
      if (feed)
        buffer = feed->stream(b, type, repeats);
      else if (repeats && schedule.hasProducers() && isComputedHere(value))
        buffer = passAround(b, value, type);
      else
        buffer = warp::StageOp::create(b, type, value);
    }
    return buffer;
  }

  /// Whether `value` comes from a product of its own block.
  static bool isComputedHere(Value value) {
    auto isBeside = [&](Operation *op) { return op->getBlock() == value.getParentBlock(); };
    return llvm::any_of(sliceOf(value, isBeside), llvm::IsaPred<warp::MmaOp>);
  }

  /// Whether every product of `value` is a sum over `axis`.
  static bool onlySums(Value value, AxisAttr axis) {
    return llvm::all_of(value.getUsers(), [&](Operation *user) {
      return !isa<MmaOp>(user) || cast<MmaOp>(user).getAxisAttr() == axis.getName();
    });
  }

  void streamSideTile(LoadOp load) {
    auto isMasked = [](Operation *user) {
      return user->getNumResults() == 1 && Tail::match(user->getResult(0), 0.F);
    };
    std::optional<Feed> feed = axes.isSideTile(load) && llvm::none_of(load->getUsers(), isMasked)
                                   ? feedOf(load)
                                   : std::nullopt;
    if (!feed)
      return;
    tile::Builder b(load);
    AxisAttr columns = feed->columns(), rows = withoutAxis(axesOf(load), columns.getName())[0];
    auto type = operandBuffer(rows, columns, elementOf(load.getType()), false);
    Value buffer = buffers[{load, type}] = feed->stream(b, type, /*repeats=*/true);
    load.replaceAllUsesWith(warp::ReadOp::create(b, load.getType(), buffer, Value()).getResult());
  }

  /// The axis along which threads hold neighbouring elements of `value`, or else the summed one.
  AxisAttr stagedColumns(Value value, const Product &product) const {
    SmallVector<Tail, 2> tails;
    auto load = Tail::peel(value, tails).getDefiningOp<LoadOp>();
    const int64_t unit = load ? load.getTensor().getType().getUnitDim() : -1;
    Axes along(unit >= 0 ? axesOf(load.getSubscripts()[unit]) : ArrayRef<AxisAttr>());
    for (const Product &other : axes.products())
      if (findAxis(value.getType(), other.rows) && findAxis(value.getType(), other.columns))
        along = {findAxis(value.getType(), other.columns)};
    return along.size() == 1 && !product.isNarrow() && along[0].getSize() % 16 == 0
               ? along[0]
               : findAxis(value.getType(), product.depth);
  }

  /// Whether the left operand can have the layout that the tensor cores take from registers.
  bool mayHold(const Product &product) const {
    const int64_t depth =
        findAxis(current(product, product.lhs).getType(), product.depth).getSize();
    return axes.precedes(product.rows, product.depth) && schedule.sharersOf(depth) == 1;
  }

  /// An 8-bit operand in registers goes only with a transposed one, whose order matches it.
  Value leftOperand(const Product &product, bool meetsTransposed) {
    Value value = current(product, product.lhs);
    const std::optional<Feed> feed = feedOf(value, product.depth);
    const bool isReused = value.getParentBlock() != product.op->getBlock();
    const bool inRegisters = product.isNarrow()
                                 ? meetsTransposed
                                 : mayHold(product) && (isReused ? schedule.hold != 0 : !feed);
    if (!inRegisters)
      return share(value, feed, product);
    if (!feed)
      return value;
    if (Value held = buffers.lookup({value, nullptr}))
      return held;
    tile::Builder b = lateBuilder(value, product.op);
    Value buffer = share(value, feed, product);
    Value held = warp::ReadOp::create(b, value.getType(), buffer, Value());
    return buffers[{value, nullptr}] = held;
  }

  /// A later product of the same left operand by ones, which can share `product`'s instructions.
  MmaOp rowSumBeside(const Product &product, Feed &feed) {
    if (feed.columns().getName() != product.columns || feed.columns().getSize() % 16 != 0)
      return {};
    MmaOp op = product.op;
    for (const Product &other : axes.products()) {
      MmaOp sum = other.op;
      if (isOnes(other) && !replaced.contains(sum) && sum->getBlock() == op->getBlock() &&
          current(other, other.lhs) == current(product, product.lhs) && op.getAcc() &&
          sum.getAcc() && DominanceInfo().properlyDominates(sum.getAcc(), op))
        return sum;
    }
    return {};
  }

  void route(const Product &product) {
    Value value = current(product, product.rhs);
    std::optional<Feed> feed = feedOf(value, product.depth, mayHold(product));
    Value lhs = leftOperand(product, feed && feed->transposes());
    SmallVector<MmaOp, 2> ops = {product.op};
    if (MmaOp sum = feed ? rowSumBeside(product, *feed) : nullptr)
      ops.push_back(sum);
    Value rhs = share(value, feed, product, ops.size() == 2);

    SmallVector<Type> tiles;
    SmallVector<Value> inits;
    for (MmaOp op : ops) {
      tiles.push_back(op.getType());
      if (op.getAcc())
        inits.push_back(op.getAcc());
    }
    tile::Builder b(ops[0]);
    Value pending = warp::MmaOp::create(b, warp::PendingType::get(b.getContext(), tiles), lhs, rhs,
                                        product.depth, inits);
    for (auto [op, result] : llvm::zip_equal(ops, warp::WaitOp::create(b, pending).getResults())) {
      op.replaceAllUsesWith(result);
      replaced.insert(op);
    }
  }

  static void release(Value buffer) {
    Operation *last = buffer.getDefiningOp();
    for (Operation *user : buffer.getUsers()) {
      if (isa<warp::MmaOp>(user))
        user = *user->user_begin();
      user = last->getBlock()->findAncestorOpInBlock(*user);
      last = last->isBeforeInBlock(user) ? user : last;
    }
    OpBuilder b(last->getBlock(), std::next(last->getIterator()));
    warp::ReleaseOp::create(b, buffer.getLoc(), buffer);
  }

  warp::BlockOp block;
  GridSchedule schedule;
  GridAxes axes;
  IntegerRanges ranges;
  /// Each operand's buffer of a type, or with no type its copy in registers.
  llvm::MapVector<std::pair<Value, Type>, Value> buffers;
  SetVector<Operation *> replaced;
};

struct RouteProducts : impl::RouteProductsBase<RouteProducts> {
  void runOnOperation() override {
    SmallVector<warp::BlockOp> blocks;
    getOperation().walk([&](warp::BlockOp block) { blocks.push_back(block); });
    for (warp::BlockOp block : blocks)
      if (scheduleOf(block).cores)
        Router(block).run();
  }
};

} // namespace
} // namespace attile
