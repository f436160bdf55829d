#include "compiler/analysis/Matchers.h"
#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Interleave.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Schedule.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_OVERLAPPRODUCTS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// The longest line whose registers can be spared during vector work.
constexpr int64_t kShortLine = 96;

Operation *later(Operation *a, Operation *b) { return a->isBeforeInBlock(b) ? b : a; }

Operation *waitOf(Operation *product) { return *product->user_begin(); }

/// Whether `op` acquires what the warps that hold tiles have put into a ring.
bool awaitsPut(Operation *op) {
  return isa<warp::AcquireOp>(op) &&
         llvm::any_of(op->getOperand(0).getUsers(), llvm::IsaPred<warp::PutOp>);
}

/// Moves `product` up to its operands, but no further than `earliest`. The ops that only make its
/// buffers ready go with it.
void startEarly(warp::MmaOp product, Operation *earliest) {
  Block *body = product->getBlock();
  auto follows = [&](Operation *op) {
    return op->getBlock() == body && earliest->isBeforeInBlock(op) && !awaitsPut(op) &&
           (isa<warp::AcquireOp>(op) || (isScalarOnly(op) && isPure(op)));
  };
  SetVector<Operation *> movers;
  for (Value operand : product->getOperands()) {
    movers.insert_range(sliceOf(operand, follows));
    for (Operation *user : operand.getUsers())
      if (auto clear = dyn_cast<warp::ClearOp>(user);
          clear && movers.contains(operand.getDefiningOp())) {
        movers.insert_range(sliceOf(clear.getRow(), follows));
        movers.insert(clear);
      }
  }
  movers.insert(product);

  Operation *last = earliest;
  for (Operation *op : movers)
    for (Value input : inputsOf(op))
      if (Operation *source = input.getDefiningOp();
          source && source->getBlock() == body && !movers.contains(source))
        last = later(last, source);
  // What already stands before that place stays there.
  for (Operation *op : movers)
    if (last->isBeforeInBlock(op)) {
      op->moveAfter(last);
      last = op;
    }
}

/// Moves each wait down to the first user of its own tiles, or of those of a later product.
void waitLate(Block *body) {
  const auto products = llvm::to_vector(body->getOps<warp::MmaOp>());
  Operation *next = body->getTerminator();
  for (warp::MmaOp product : llvm::reverse(products)) {
    Operation *wait = waitOf(product);
    wait->moveBefore(firstUser(wait->getResults(), next));
    next = wait;
  }
  for (auto release : llvm::to_vector(body->getOps<warp::ReleaseOp>())) {
    Operation *last = release.getBuffer().getDefiningOp();
    for (Operation *user : release.getBuffer().getUsers())
      if (user != release)
        last = later(last,
                     body->findAncestorOpInBlock(isa<warp::MmaOp>(user) ? *waitOf(user) : *user));
    release->moveAfter(last);
  }
  countRunningProducts(body);
}

/// Other warpgroups get a tile as soon as it is made, and are waited for only when it is needed.
void loosenPuts(Block *body) {
  for (auto put : llvm::to_vector(body->getOps<warp::PutOp>()))
    if (Operation *source = put.getInput().getDefiningOp(); source && source->getBlock() == body)
      put->moveAfter(source);
  for (auto acquire : llvm::to_vector(body->getOps<warp::AcquireOp>()))
    if (awaitsPut(acquire))
      acquire->moveBefore(firstUser(acquire->getResults(), body->getTerminator()));
}

/// Shared memory answers slowly while products read it. So each line is read well before it is
/// needed: the first before the opening products, and the others once the one before is used up.
void readLinesEarly(Block *body, Operation *opening) {
  Operation *place = opening;
  if (!place)
    return;
  for (auto read : llvm::to_vector(body->getOps<warp::ReadOp>())) {
    auto acquire = read.getBuffer().getDefiningOp<warp::AcquireOp>();
    if (axesOf(read.getType()).size() != 1 || !acquire)
      continue;
    const bool hasRoom = place == opening || axesOf(read.getType())[0].getSize() <= kShortLine;
    if (hasRoom && place->isBeforeInBlock(acquire)) {
      acquire->moveAfter(place);
      read->moveAfter(acquire);
    }
    SetVector<Operation *> users(read->user_begin(), read->user_end());
    for (size_t next = 0; next < users.size(); ++next)
      if (Operation *user = users[next]; makesTile(user) && user->getNumResults() == 1 &&
                                         user->getResult(0).getType() == read.getType())
        users.insert_range(user->getUsers());
    for (Operation *user : users)
      place = later(place, body->findAncestorOpInBlock(*user));
  }
}

/// The last of the products that start together with `first`. A clear waits for all warpgroups, so
/// it ends them.
Operation *lastOpening(warp::MmaOp first) {
  Operation *last = first;
  for (Operation *op = first; isa<warp::MmaOp, warp::AcquireOp>(op) && !awaitsPut(op);
       op = op->getNextNode())
    last = isa<warp::MmaOp>(op) ? op : last;
  return last;
}

/// Warpgroups start the products that open a turn one after another. That sets them apart, so that
/// one's vector work meets the other's products.
void takeTurns(scf::ForOp loop, const GridSchedule &schedule) {
  const bool rotates = loop->hasAttr(kOverlapAttr) && !contains<warp::PutOp>(loop);
  if (!schedule.turns || schedule.warpgroups == 1 || rotates || contains<warp::StageOp>(loop) ||
      !loop->getParentOfType<warp::RoleOp>() || loop.getOps<warp::MmaOp>().empty())
    return;
  warp::MmaOp first = *loop.getOps<warp::MmaOp>().begin();
  tile::Builder b(first);
  warp::TakeTurnOp::create(b);
  b.setInsertionPointAfter(lastOpening(first));
  warp::PassTurnOp::create(b);
}

void overlap(scf::ForOp loop, const GridSchedule &schedule) {
  Block *body = loop.getBody();
  // Nothing in this turn waits for a filler, so it can keep the tensor cores busy at any time.
  SmallVector<warp::MmaOp> fillers, awaited;
  for (auto product : body->getOps<warp::MmaOp>())
    (llvm::all_of(waitOf(product)->getUsers(), llvm::IsaPred<scf::YieldOp>) ? fillers : awaited)
        .push_back(product);
  if (awaited.empty() || awaited.size() + fillers.size() < 2)
    return;

  for (auto [before, product] : llvm::zip(awaited, llvm::drop_begin(awaited)))
    startEarly(product, before);
  if (!fillers.empty()) {
    // The last one covers whatever is done with the last result, if that does not feed it.
    auto moveTo = [](warp::MmaOp filler, Operation *place) {
      waitOf(filler)->moveBefore(filler->getBlock()->getTerminator());
      if (filler->isBeforeInBlock(place))
        filler->moveAfter(place);
    };
    for (warp::MmaOp filler : fillers)
      startEarly(filler, *llvm::find_if(awaited, [&](warp::MmaOp it) {
                   return it == awaited.back() ||
                          !isa<warp::MmaOp, warp::AcquireOp, warp::ClearOp>(it->getNextNode());
                 }));
    warp::MmaOp last = *std::ranges::max_element(
        fillers, [](warp::MmaOp a, warp::MmaOp b) { return a->isBeforeInBlock(b); });
    for (warp::MmaOp filler : fillers)
      if (!schedule.eager && filler != last)
        moveTo(filler, last->getPrevNode());
    moveTo(last, awaited.back());
  }
  loosenPuts(body);
  readLinesEarly(body, (*body->getOps<warp::MmaOp>().begin())->getPrevNode());
  waitLate(body);
  // Warpgroups that must meet again over a shared tile gain nothing from being set apart.
  if (schedule.across || !contains<warp::PutOp>(loop))
    takeTurns(loop, schedule);
}

struct OverlapProducts : impl::OverlapProductsBase<OverlapProducts> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) {
      const GridSchedule schedule = scheduleOf(loop);
      // A softmax may have to rescale its sums, so their products must have finished.
      auto rescales = [](Operation *op) { return isa<SpeculateOp>(op) && op->getNumResults() > 1; };
      if (!anyInside(loop, rescales))
        overlap(loop, schedule);
      else if (schedule.across)
        takeTurns(loop, schedule);
    });
  }
};

} // namespace
} // namespace attile
