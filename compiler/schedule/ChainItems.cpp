#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Interleave.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Schedule.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_CHAINITEMS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// The body of a role's loop over grid points, cut around its one rotated loop.
struct Parts {
  SmallVector<Operation *> opening, middle, closing, ending;

  static std::optional<Parts> of(Block &body) {
    auto loops = llvm::filter_to_vector(
        body.getOps<scf::ForOp>(), [](scf::ForOp loop) { return loop->hasAttr(kOverlapAttr); });
    if (loops.size() != 1)
      return std::nullopt;
    Parts parts;
    Operation *op = &body.front();
    auto take = [&](SmallVector<Operation *> &part, auto belongs) {
      for (; op != body.getTerminator() && belongs(op); op = op->getNextNode())
        part.push_back(op);
    };
    take(parts.opening, [&](Operation *it) { return it != loops[0]; });
    take(parts.middle, [&](Operation *it) { return it == loops[0] || isa<warp::ReleaseOp>(it); });
    take(parts.closing,
         llvm::IsaPred<warp::AcquireOp, warp::ClearOp, warp::MmaOp, warp::WaitOp, warp::ReleaseOp>);
    take(parts.ending, [](Operation *) { return true; });

    // A staged buffer has one place, and a ring's slots are taken in order.
    auto usesShared = contains<warp::StageOp, warp::AcquireOp, warp::MmaOp, warp::ReleaseOp>;
    auto feedsProduct = [](Operation *it) {
      return isa<warp::WaitOp>(it) && llvm::any_of(it->getUsers(), llvm::IsaPred<warp::MmaOp>);
    };
    if (llvm::any_of(parts.opening, contains<warp::StageOp, warp::SyncOp, scf::ForOp>) ||
        llvm::count_if(parts.opening, llvm::IsaPred<warp::TakeTurnOp>) > 1 ||
        llvm::any_of(parts.closing, feedsProduct) || llvm::any_of(parts.ending, usesShared) ||
        !opensWithProduct(parts.opening, {})) {
      emitRemark(loops[0].getLoc(), "this loop does not overlap the next grid point's: other "
                                    "products, or uses of shared memory, stand between them");
      return std::nullopt;
    }
    return parts;
  }
};

/// Turns `while (receive) { opening; middle; closing; ending }` into
///
///     if (receive) {
///       opening
///       do { middle; if (receive) closing beside opening, else closing; ending } while (received)
///     }
void chain(scf::WhileOp loop, Parts parts) {
  Block *body = loop.getAfterBody();
  Operation *receive = &loop.getBeforeBody()->front();
  const bool takesTurns = llvm::any_of(parts.opening, llvm::IsaPred<warp::TakeTurnOp>);
  const auto later =
      llvm::to_vector(llvm::concat<Operation *>(parts.middle, parts.closing, parts.ending));
  SmallVector<Value> state = crossingValues(body->getArguments(), parts.opening, later);
  // Zeroed accumulators take no registers until their loop starts.
  llvm::erase_if(state, [&](Value value) {
    if (constantOf(value))
      parts.middle.insert(parts.middle.begin(), value.getDefiningOp());
    return constantOf(value).has_value();
  });
  const SmallVector<Value> closed = crossingValues({}, parts.closing, parts.ending);

  tile::Builder b(loop);
  auto receiveInto = [&](Piece &opening) {
    Operation *received = b.clone(*receive, opening.map);
    // The loop passes on only those parts of the message that this role reads.
    opening.map.map(body->getArguments(), opening.copiesOf(loop.getConditionOp().getArgs()));
    return received->getResult(0);
  };
  Piece first{parts.opening}, nothing;
  auto start = scf::IfOp::create(b, receiveInto(first), /*withElseRegion=*/false);
  b.setInsertionPointToStart(start.thenBlock());
  interleave(b, first, nothing, {}, takesTurns);

  const SmallVector<Type> types = llvm::to_vector(ValueRange(state).getTypes());
  const SmallVector places(types.size(), b.getLoc());
  auto chained = scf::WhileOp::create(b, types, first.copiesOf(state));
  scf::YieldOp::create(b, b.createBlock(&chained.getAfter(), {}, types, places)->getArguments());

  Piece current{parts.middle}, next{parts.opening};
  current.map.map(state, b.createBlock(&chained.getBefore(), {}, types, places)->getArguments());
  current.copy(b);
  Value more = receiveInto(next);
  auto handover = scf::IfOp::create(
      b, ValueRange(llvm::to_vector(llvm::concat<const Value>(closed, state))).getTypes(), more,
      /*withElseRegion=*/true);
  for (Block *side : {handover.thenBlock(), handover.elseBlock()}) {
    b.setInsertionPointToStart(side);
    Piece closing{parts.closing, current.map};
    if (side == handover.thenBlock()) {
      interleave(b, next, closing, {}, takesTurns);
    } else {
      closing.copy(b);
      for (Value value : state)
        next.map.map(value, ub::PoisonOp::create(b, value.getType()));
    }
    SmallVector<Value> results = closing.copiesOf(closed);
    results.append(next.copiesOf(state));
    scf::YieldOp::create(b, results);
  }

  b.setInsertionPointAfter(handover);
  current.ops = parts.ending;
  current.map.map(closed, handover.getResults().take_front(closed.size()));
  current.copy(b);
  scf::ConditionOp::create(b, more, handover.getResults().drop_front(closed.size()));
  loop.erase();
}

struct ChainItems : impl::ChainItemsBase<ChainItems> {
  void runOnOperation() override {
    getOperation().walk([](scf::WhileOp loop) {
      if (!isa<warp::ReceiveOp>(loop.getBeforeBody()->front()) || scheduleOf(loop).overlap < 2)
        return;
      if (std::optional<Parts> parts = Parts::of(*loop.getAfterBody()))
        chain(loop, *parts);
    });
  }
};

} // namespace
} // namespace attile
