// Lowers rings to mbarriers and the copy engine (TMA).
#include "compiler/lowering/Rings.h"
#include "compiler/lowering/Scalars.h"

using namespace mlir;
using namespace attile::warp;

namespace attile::lowering {

enum RingPart : uint8_t { kFillCursor, kAcquireCursor };

Slot::Slot(Emitter &b, RingOp ring, Value slot)
    : address(b.add(b.add(b.thread.shared, ring.getOffset()),
                    b.mul(slot, ring.getType().getBuffer().getBytes()))),
      full(b.add(b.add(b.thread.shared, ring.getBarriers()), b.mul(slot, kSlotBarrierBytes))),
      empty(b.add(full, kSlotBarrierBytes / 2)) {}

/// Gives the slot at a cursor and the parity of the lap that it is on, and moves the cursor on
/// unless this is a `peek`.
static std::pair<Slot, Value> advance(Emitter &b, Value ring, Value cursor, bool peek = false) {
  auto op = ring.getDefiningOp<RingOp>();
  const int64_t slots = op.getType().getSlots();
  // The slot is in the low bits, and the parity in the bit above them.
  const auto lap = static_cast<int64_t>(llvm::PowerOf2Ceil(slots));
  Value count = LLVM::LoadOp::create(b, b.getI32Type(), cursor), next = b.add(count, 1);
  Value slot = b.rem(count, lap), parity = b.rem(b.div(count, lap), 2);
  if (slots != lap)
    next = LLVM::SelectOp::create(b, b.equals(slot, slots - 1), b.add(next, lap - slots), next);
  next = b.rem(next, 2 * lap);
  if (!peek)
    LLVM::StoreOp::create(b, next, cursor);
  return {Slot(b, op, slot), parity};
}

/// Waits until the barrier's phase of this parity has ended.
static void await(Emitter &b, Value barrier, Value parity) {
  Value pointer = b.sharedPointer(barrier);
  scf::WhileOp::create(
      b, TypeRange(), ValueRange(),
      [&](OpBuilder &inside, Location loc, ValueRange) {
        ImplicitLocOpBuilder test(loc, inside);
        Value done = NVVM::MBarrierTryWaitOp::create(test, b.getI1Type(), pointer, parity, Value());
        Value truth = LLVM::ConstantOp::create(test, b.getI1Type(), 1);
        scf::ConditionOp::create(test, LLVM::XOrOp::create(test, done, truth), ValueRange());
      },
      [](OpBuilder &inside, Location loc, ValueRange) { scf::YieldOp::create(inside, loc); });
}

/// A team writes `word` over a panel from byte `first` on.
static void fillPanel(Emitter &b, BufferType buffer, Value panel, Value first, Team team,
                      Value word) {
  Value chunk = b.pack({word, word, word, word});
  b.forEach(b.add(first, b.mul(team.index, kChunkBytes)), buffer.getPanelBytes(),
            team.threads * kChunkBytes, [&](Value offset) {
              LLVM::StoreOp::create(b, chunk, b.sharedPointer(b.add(panel, offset)), kChunkBytes);
            });
}

static Values lowerRing(Emitter &b, RingOp op, Operands<RingOp>) {
  BufferType buffer = op.getType().getBuffer();
  SmallVector<Slot> slots;
  for (const int64_t slot : llvm::seq(op.getType().getSlots()))
    slots.emplace_back(b, op, b.i32(slot));
  b.when(b.equals(b.thread.index, 0), [&] {
    for (const Slot &slot : slots) {
      NVVM::MBarrierInitOp::create(b, b.sharedPointer(slot.full),
                                   b.i32(op.getFillers().value_or(1)), Value());
      NVVM::MBarrierInitOp::create(
          b, b.sharedPointer(slot.empty),
          b.i32(op.getReaders().value_or(b.thread.workers / kWarpThreads + op.getListeners())),
          Value());
    }
  });
  if (buffer.getOnes()) {
    Value one = LLVM::ConstantOp::create(b, b.getFloatAttr(buffer.getElementType(), 1));
    for (const Slot &slot : slots)
      fillPanel(b, buffer, b.add(slot.address, buffer.getPanels() * buffer.getPanelBytes()),
                b.i32(0), {b.thread.index, b.thread.blockThreads, kBlockBarrier},
                b.bitcast(b.pack({one, one}), b.getI32Type()));
  }

  // LLVM turns variables of the entry block into registers.
  b.setInsertionPointToStart(b.thread.shared.getParentBlock());
  auto newCursor = [&]() -> Value {
    Value cursor = LLVM::AllocaOp::create(b, LLVM::LLVMPointerType::get(b.getContext()),
                                          b.getI32Type(), b.i32(1));
    LLVM::StoreOp::create(b, b.i32(0), cursor);
    return cursor;
  };
  return {newCursor(), newCursor()};
}

Slot awaitEmpty(Emitter &b, Value ring, ValueRange cursors, bool peek) {
  const auto [slot, parity] = advance(b, ring, cursors[kFillCursor], peek);
  // On the first lap this waits for the phase before the first, which counts as ended.
  await(b, slot.empty, LLVM::XOrOp::create(b, parity, b.i32(1)));
  return slot;
}

Slot awaitFull(Emitter &b, Value ring, ValueRange cursors) {
  const auto [slot, parity] = advance(b, ring, cursors[kAcquireCursor]);
  await(b, slot.full, parity);
  return slot;
}

static void arrive(Emitter &b, Value barrier) {
  NVVM::MBarrierArriveOp::create(b, Type(), b.sharedPointer(barrier), Value());
}

void arriveOnce(Emitter &b, Value barrier) {
  b.syncWarp();
  b.when(b.elect(), [&] { arrive(b, barrier); });
}

void expectBuffer(Emitter &b, const Slot &slot, BufferType buffer) {
  NVVM::MBarrierArriveExpectTxOp::create(b, Type(), b.sharedPointer(slot.full),
                                         b.i32(buffer.getPanels() * buffer.getPanelBytes()),
                                         NVVM::MemScopeKind::CTA, /*relaxed=*/false, Value());
}

void copyBox(Emitter &b, const Slot &slot, Value address, Value map, ValueRange coordinates) {
  // A block's own shared addresses are also valid as addresses in its cluster.
  auto cluster = LLVM::LLVMPointerType::get(
      b.getContext(), static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster));
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, LLVM::IntToPtrOp::create(b, cluster, address), map, coordinates,
      b.sharedPointer(slot.full), ValueRange(), Value(), Value(), NVVM::TMALoadMode::TILE,
      /*isCTAOnly=*/false, nullptr, Value());
}

static void lowerFill(Emitter &b, FillOp op, Operands<FillOp> operands) {
  BufferType buffer = op.getRing().getType().getBuffer();
  const Slot slot = awaitEmpty(b, op.getRing(), operands.getRing());
  // With no producers, every warp comes here.
  Value issues = b.thread.blockThreads == b.thread.workers
                     ? b.both(b.elect(), b.equals(b.thread.warp, 0))
                     : b.elect();
  b.when(issues, [&] {
    expectBuffer(b, slot, buffer);
    for (const int64_t panel : llvm::seq(buffer.getPanels())) {
      Values corner = scalars(operands.getCoordinates());
      corner[0] = b.add(corner[0], panel * buffer.getPanelColumns());
      copyBox(b, slot, b.add(slot.address, panel * buffer.getPanelBytes()),
              operands.getMap().front(), corner);
    }
  });
}

static Values lowerAcquire(Emitter &b, AcquireOp op, Operands<AcquireOp> operands) {
  const Slot slot = awaitFull(b, op.getRing(), operands.getRing());
  if (op.getRing().getDefiningOp<RingOp>().getGathered())
    b.fenceAsync();
  return {slot.address, slot.empty};
}

void clearRows(Emitter &b, BufferType buffer, Value address, Value row, Team team) {
  b.when(LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::slt, row, b.i32(buffer.getRows())), [&] {
    for (const int64_t panel : llvm::seq(buffer.getPanels()))
      fillPanel(b, buffer, b.add(address, panel * buffer.getPanelBytes()),
                b.mul(row, buffer.getSwizzle()), team, b.i32(0));
    b.fenceAsync();
    NVVM::BarrierOp::create(b, Type(), b.i32(team.barrier), b.i32(team.threads), nullptr, Value());
  });
}

static void lowerClear(Emitter &b, ClearOp op, Operands<ClearOp> operands) {
  clearRows(b, op.getBuffer().getType(), operands.getBuffer()[kAddress], operands.getRow().front(),
            {b.thread.index, b.thread.workers, kWorkerBarrier});
}

static void lowerRelease(Emitter &b, ReleaseOp op, Operands<ReleaseOp> operands) {
  arriveOnce(b, operands.getBuffer()[kEmptyBarrier]);
}

static Value messageWord(Emitter &b, const Slot &slot, size_t index) {
  return b.sharedPointer(b.add(slot.address, static_cast<int64_t>(index * sizeof(int64_t))));
}

static void lowerPost(Emitter &b, PostOp op, Operands<PostOp> operands) {
  const Slot slot = awaitEmpty(b, op.getRing(), operands.getRing(), op.getValues().empty());
  if (op.getValues().empty())
    return;
  b.when(b.elect(), [&] {
    for (auto [index, value] : llvm::enumerate(scalars(operands.getValues())))
      LLVM::StoreOp::create(b, value, messageWord(b, slot, index));
    arrive(b, slot.full);
  });
}

static Values lowerReceive(Emitter &b, ReceiveOp op, Operands<ReceiveOp> operands) {
  const Slot slot = awaitFull(b, op.getRing(), operands.getRing());
  Values values;
  for (auto [index, type] : llvm::enumerate(op.getResultTypes()))
    values.push_back(LLVM::LoadOp::create(b, registerType(type), messageWord(b, slot, index)));
  for (Value &value : values)
    value = b.uniform(value);
  arriveOnce(b, slot.empty);
  return values;
}

void addRingPatterns(Patterns &patterns) {
  patterns.add(lowerRing);
  patterns.add(lowerFill);
  patterns.add(lowerAcquire);
  patterns.add(lowerClear);
  patterns.add(lowerRelease);
  patterns.add(lowerPost);
  patterns.add(lowerReceive);
}

} // namespace attile::lowering
