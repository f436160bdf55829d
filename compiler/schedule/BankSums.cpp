#include "compiler/schedule/Feeds.h"
#include "compiler/schedule/GridAxes.h"
#include "compiler/schedule/Passes.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_BANKSUMS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// The positions of a loop between two visits to the vault. A sum of this many equal terms comes
/// out 2% short, which is about what rounding one weight to e4m3 does.
constexpr int64_t kPeriod = 1024;

/// Makes `product` start from zero, and adds it to a total in the next turn, by when it has ended.
/// Its variable went through `rescale`.
void addLater(ForOp loop, MapOp rescale, MmaOp product) {
  auto last = cast<BlockArgument>(rescale.getInputs()[0]);
  Value change = rescale.getInputs()[1];
  tile::Builder b(loop);
  IRRewriter rewriter(loop);
  // The total of the earlier products, and what puts it in the units of the last one.
  loop = loop.carryAlso(rewriter,
                        {b.constant(0.F, last.getType()), b.constant(0.F, change.getType())});
  const auto carried = loop.getRegionIterArgs().take_back(2);
  b.setInsertionPoint(rescale);
  Operation *yield = loop.getBody()->getTerminator();
  yield->setOperands(yield->getNumOperands() - 2, 2,
                     {b.map(Function::Fma, {carried[0], carried[1], last}), change});
  product.getAccMutable().clear();
  rescale.erase();

  b.setInsertionPointAfter(loop);
  const ValueRange results = loop.getResults().take_back(2);
  Value sum = loop.getTiedLoopResult(last),
        total = b.map(Function::Fma, {results[0], results[1], sum});
  sum.replaceAllUsesExcept(total, total.getDefiningOp());
}

/// `rescale` takes a variable of `loop`, and its product goes on from there.
void bank(ForOp loop, MapOp rescale, Value vault) {
  auto variable = cast<BlockArgument>(rescale.getInputs()[0]);
  Value change = rescale.getInputs()[1];
  tile::Builder b(loop);
  IRRewriter rewriter(loop);
  // What the vault must be multiplied by, the last tile's period, and whether the vault is in use.
  loop = loop.carryAlso(rewriter, {b.constant(0.F, change.getType()), b.i32(-1), b.boolean(false)});
  const auto carried = loop.getRegionIterArgs().take_back(3);
  Value factor = carried[0], last = carried[1], isUsed = carried[2];

  // Periods go by position, so that a row's bits do not depend on where its tile starts.
  b.setInsertionPoint(rescale);
  Value period = b.floorDiv(b.sub(loop.getIndex(), loop.getLower()), kPeriod);
  period = b.cast(b.map(Function::And, {period, INT32_MAX}), b.getI32Type());
  Value isDue = b.both(b.le(0, last), b.map(Function::Ne, {period, last}));
  auto visit = scf::IfOp::create(b, isDue, /*withElseRegion=*/false);
  tile::Builder inside(visit.thenYield());
  warp::BankOp::create(inside, variable.getType(), vault, variable, factor);
  rescale.setOperand(1, b.select(isDue, 0.F, change));
  Operation *yield = loop.getBody()->getTerminator();
  yield->setOperands(
      yield->getNumOperands() - 3, 3,
      {b.mul(b.select(isDue, 1.F, factor), change), period, b.either(isUsed, isDue)});

  b.setInsertionPointAfter(loop);
  Value sum = loop.getTiedLoopResult(variable);
  const ValueRange results = loop.getResults().take_back(3);
  auto total = scf::IfOp::create(b, sum.getType(), results[2], /*withElseRegion=*/true);
  sum.replaceAllUsesWith(total.getResult(0));
  b.setInsertionPointToStart(total.thenBlock());
  scf::YieldOp::create(b,
                       warp::BankOp::create(b, sum.getType(), vault, sum, results[0]).getResult());
  b.setInsertionPointToStart(total.elseBlock());
  scf::YieldOp::create(b, sum);
}

void bankSums(warp::BlockOp block) {
  const GridSchedule schedule = scheduleOf(block);
  const GridAxes axes(block);
  for (const Product &product : schedule.cores ? axes.products() : ArrayRef<Product>()) {
    MmaOp op = product.op;
    auto loop = dyn_cast<ForOp>(op->getParentOp());
    auto rescale = op.getAcc() ? op.getAcc().getDefiningOp<MapOp>() : nullptr;
    if (!product.isNarrow() || !loop || !rescale || rescale.getFunction() != Function::Rescale ||
        !llvm::is_contained(loop.getRegionIterArgs(), rescale.getInputs()[0]))
      continue;
    const int64_t columns = findAxis(op.getType(), product.columns).getSize();
    const int64_t elements = findAxis(op.getType(), product.rows).getSize() * columns;
    const int64_t warpgroups = schedule.warpgroupsDown() * schedule.sharersOf(columns);
    const int64_t words = elements / (warpgroups * warp::kWarpgroupThreads);
    tile::Builder top(op.getLoc(), OpBuilder::atBlockBegin(block.getBody()));
    if (words <= kMostUnbanked && rescale->hasOneUse())
      addLater(loop, rescale, op);
    else
      bank(loop, rescale, warp::VaultOp::create(top, top.getType<warp::VaultType>(), words));
  }
}

struct BankSums : impl::BankSumsBase<BankSums> {
  void runOnOperation() override { getOperation().walk(bankSums); }
};

} // namespace
} // namespace attile
