#include "compiler/analysis/Slices.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Schedule.h"
#include "compiler/transforms/DeadOps.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_SPLITROLES
#include "compiler/schedule/Passes.h.inc"

namespace {

constexpr auto kIsFetch = llvm::IsaPred<warp::FillOp, warp::FillPagesOp, warp::GatherOp>;

/// Copies an item's fills that `wants` accepts, with the scalar code and the control around them.
class FillCopier {
public:
  FillCopier(warp::ItemOp item, function_ref<bool(Operation *)> wants) {
    SmallVector<Value> inputs;
    item.walk([&](Operation *fill) {
      if (!wants(fill))
        return;
      whole.insert(fill);
      llvm::append_range(inputs, fill->getOperands());
      for (Operation *op = fill->getParentOp(); op != item; op = op->getParentOp()) {
        control.insert(op);
        auto loop = dyn_cast<scf::ForOp>(op);
        llvm::append_range(inputs,
                           op->getOperands().take_front(loop ? loop.getNumControlOperands() : 1));
      }
    });
    whole.insert_range(sliceOf(inputs, [&](Operation *op) { return item->isProperAncestor(op); }));
  }

  void copy(Block &block, tile::Builder b, IRMapping &map) const {
    auto into = [&](Block *body) {
      return tile::Builder(b.getLoc(), OpBuilder::atBlockBegin(body));
    };
    for (Operation &op : block) {
      if (whole.contains(&op)) {
        b.clone(op, map);
      } else if (!control.contains(&op)) {
        continue;
      } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
        auto bare = scf::ForOp::create(b, map.lookupOrDefault(loop.getLowerBound()),
                                       map.lookupOrDefault(loop.getUpperBound()),
                                       map.lookupOrDefault(loop.getStep()));
        map.map(loop.getInductionVar(), bare.getInductionVar());
        copy(*loop.getBody(), into(bare.getBody()), map);
      } else {
        auto branch = cast<scf::IfOp>(op);
        auto bare = scf::IfOp::create(b, map.lookupOrDefault(branch.getCondition()),
                                      /*withElseRegion=*/branch.elseBlock() != nullptr);
        copy(*branch.thenBlock(), into(bare.thenBlock()), map);
        if (branch.elseBlock())
          copy(*branch.elseBlock(), into(bare.elseBlock()), map);
      }
    }
  }

private:
  DenseSet<Operation *> whole, control;
};

class Splitter {
public:
  Splitter(warp::BlockOp block, warp::ItemOp item)
      : block(block), item(item), schedule(scheduleOf(block)), b(block) {
    for (Value value : inputsOf(item))
      if (value.getType().isIntOrFloat() && block.getRegion().isAncestor(value.getParentRegion()))
        message.push_back(value);
  }

  void run() {
    const int64_t workers = schedule.warpgroups * warp::kWarpgroupWarps;
    const FillCopier own(item, [&](Operation *op) { return kIsFetch(op) && !isInLoop(op); });
    const SmallVector<Helper, 3> helpers = assignHelpers(workers + 1);
    const int64_t producerWarps = schedule.producerGroups() * warp::kWarpgroupWarps;
    int64_t listeners = 0;
    for (const Helper &helper : helpers)
      listeners += helper.warps;
    createMailbox(listeners);
    // Two warpgroups have all the registers that they can address already.
    const bool movesRegisters = workers + producerWarps > 2 * warp::kWarpgroupWarps;

    Block &body = *block.getBody();
    const Block::iterator plan = std::next((*body.getOps<warp::FollowOp>().begin())->getIterator());
    b.setInsertionPoint(&body, plan);
    Block *producers = createRole(workers, producerWarps);
    Block *consumers = createRole(0, workers);

    b.setInsertionPointToStart(producers);
    if (movesRegisters)
      warp::RegistersOp::create(b, schedule.producerRegisters());
    Block *planner = createRole(workers, 1);
    planner->getOperations().splice(planner->end(), body.getOperations(), plan, body.end());
    for (const Helper &helper : helpers) {
      const OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(createRole(helper.first, helper.warps));
      forEachMessage([&](IRMapping &map) { helper.work.copy(*item.getBody(), b, map); });
    }

    b.setInsertionPoint(item);
    post(/*isWork=*/true);
    IRMapping same;
    own.copy(*item.getBody(), b, same);
    // A point claimed early would wait here while other blocks fall idle.
    planner->walk([&](warp::ClaimOp claim) {
      b.setInsertionPoint(claim);
      warp::PostOp::create(b, mailbox, ValueRange());
    });
    b.setInsertionPointToEnd(planner);
    post(/*isWork=*/false);
    // `compute-sanitizer` takes a message for a race if its writer ends before it is read.
    warp::PostOp::create(b, mailbox, ValueRange());

    b.setInsertionPointToStart(consumers);
    if (movesRegisters)
      warp::RegistersOp::create(b, llvm::alignTo(schedule.registers(), 8), /*claim=*/true);
    item.walk([](Operation *op) {
      if (kIsFetch(op) || isa<warp::ConvertOp>(op))
        op->erase();
    });
    forEachMessage([&](IRMapping &map) {
      for (Operation &op : *item.getBody())
        b.clone(op, map);
    });
    item.erase();
    planner->walk([&](warp::DrainOp drain) { drain->moveBefore(consumers, consumers->end()); });
    eraseDeadOps(block);
  }

private:
  /// Producer warps beside the planner.
  struct Helper {
    int64_t first, warps;
    FillCopier work;
  };

  bool isInLoop(Operation *op) {
    auto loop = op->getParentOfType<scf::ForOp>();
    return loop && item->isAncestor(loop);
  }

  /// One warp streams the tiles of loops. Further warpgroups convert tiles, or else the spare warps
  /// do. If those are left, they share in gathering.
  SmallVector<Helper, 3> assignHelpers(int64_t first) {
    constexpr int64_t kSpareWarps = 2;
    SmallVector<warp::ConvertOp> converts;
    item.walk([&](warp::ConvertOp op) { converts.push_back(op); });
    const bool usesSpares = schedule.producerGroups() == 1 && !converts.empty();
    SetVector<Value> rings;
    bool gathers = false;
    item.walk([&](Operation *op) {
      if (kIsFetch(op) && isInLoop(op)) {
        rings.insert(op->getOperand(0));
        gathers |= !isa<warp::FillOp>(op);
      }
    });
    SmallVector<Helper, 3> helpers;
    const int64_t streamers =
        std::min<int64_t>(std::ssize(rings), gathers && !usesSpares ? 1 + kSpareWarps : 1);
    for (const int64_t number : llvm::seq(streamers))
      helpers.push_back(
          {first + number, 1, FillCopier(item, [&](Operation *op) {
             return kIsFetch(op) && isInLoop(op) &&
                    (llvm::find(rings, op->getOperand(0)) - rings.begin()) % streamers == number;
           })});

    const int64_t warps = usesSpares ? kSpareWarps : warp::kWarpgroupWarps;
    const int64_t teams =
        std::min<int64_t>(std::ssize(converts), usesSpares ? 1 : schedule.producerGroups() - 1);
    first += usesSpares ? 1 : 1 + kSpareWarps;
    for (auto [number, op] : llvm::enumerate(converts)) {
      op.setFirst(first + static_cast<int64_t>(number) % teams * warps);
      op.getRing().getDefiningOp<warp::RingOp>().setFillers(warps);
      op.getSource().getDefiningOp<warp::RingOp>().setReaders(warps);
    }
    for (int64_t team = 0; team < teams; ++team, first += warps)
      helpers.push_back({first, warps, FillCopier(item, [&](Operation *op) {
                           auto convert = dyn_cast<warp::ConvertOp>(op);
                           return convert && std::cmp_equal(convert.getFirst(), first);
                         })});
    return helpers;
  }

  void createMailbox(int64_t listeners) {
    b.setInsertionPointToStart(block.getBody());
    auto words = AxisAttr::get(b.getStringAttr("word"), std::ssize(message) + 1);
    auto buffer =
        warp::BufferType::get(b.getContext(), words, b.getI64Type(), /*swizzle=*/0, false);
    mailbox = warp::RingOp::create(b, warp::RingType::get(b.getContext(), buffer, 1), listeners);
  }

  Block *createRole(int64_t first, int64_t warps) {
    return &warp::RoleOp::create(b, first, warps).getRegion().emplaceBlock();
  }

  /// A message says whether there is more work, and then where it is.
  void post(bool isWork) {
    SmallVector<Value> values = {b.boolean(isWork)};
    if (isWork)
      values.append(message);
    warp::PostOp::create(b, mailbox, values);
  }

  void forEachMessage(function_ref<void(IRMapping &)> emitBody) {
    const OpBuilder::InsertionGuard guard(b);
    SmallVector<Type> types = llvm::to_vector(ValueRange(message).getTypes());
    auto loop = scf::WhileOp::create(b, types, ValueRange());
    Block *body = b.createBlock(&loop.getAfter(), {}, types, SmallVector(types.size(), b.getLoc()));
    IRMapping map;
    map.map(message, body->getArguments());
    emitBody(map);
    scf::YieldOp::create(b);

    b.createBlock(&loop.getBefore());
    types.insert(types.begin(), b.getI1Type());
    ValueRange received = warp::ReceiveOp::create(b, types, mailbox).getResults();
    scf::ConditionOp::create(b, received.front(), received.drop_front());
  }

  warp::BlockOp block;
  warp::ItemOp item;
  GridSchedule schedule;
  tile::Builder b;
  /// What the planner computes and the item uses.
  SmallVector<Value> message;
  Value mailbox;
};

struct SplitRoles : impl::SplitRolesBase<SplitRoles> {
  void runOnOperation() override {
    SmallVector<warp::ItemOp> items;
    getOperation().walk([&](warp::ItemOp item) { items.push_back(item); });
    for (warp::ItemOp item : items) {
      if (anyInside(item, kIsFetch)) {
        Splitter(item->getParentOfType<warp::BlockOp>(), item).run();
        continue;
      }
      IRRewriter rewriter(item);
      rewriter.inlineBlockBefore(item.getBody(), item);
      item.erase();
    }
  }
};

} // namespace
} // namespace attile
