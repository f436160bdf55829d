#include "compiler/schedule/Boxes.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Schedule.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_ALLOCATESHARED
#include "compiler/schedule/Passes.h.inc"

namespace {

/// A swizzle pattern starts at a multiple of 1024 bytes; a widest access at a multiple of 16.
int64_t alignmentOf(int64_t swizzle) { return swizzle ? 1024 : 16; }

/// A staged buffer, and the span of ops during which it holds its tile.
struct Stay {
  warp::StageOp op;
  int64_t first, last;

  int64_t end() { return static_cast<int64_t>(op.getOffset()) + op.getType().getBytes(); }
};

SmallVector<Stay> findStays(warp::BlockOp block) {
  // An op's number comes after those of the ops inside it.
  DenseMap<Operation *, int64_t> numbers;
  block.walk([&](Operation *op) { numbers.try_emplace(op, numbers.size()); });
  SmallVector<Stay> stays;
  block.walk([&](warp::StageOp op) {
    Stay stay = {op, numbers[op], numbers[op]};
    for (Operation *user : op->getUsers()) {
      if (isa<warp::MmaOp>(user))
        user = *user->user_begin();
      stay.last = std::max(stay.last, numbers[op->getBlock()->findAncestorOpInBlock(*user)]);
    }
    stays.push_back(stay);
  });
  return stays;
}

/// Gives the bytes that the block needs.
int64_t allocate(warp::BlockOp block) {
  int64_t top = 0;
  auto reserve = [&](int64_t bytes, int64_t alignment) {
    const int64_t offset = llvm::alignTo(top, alignment);
    top = offset + bytes;
    return offset;
  };
  auto placeRings = [&](bool swizzled) {
    block.walk([&](warp::RingOp ring) {
      warp::BufferType buffer = ring.getType().getBuffer();
      if ((buffer.getSwizzle() != 0) == swizzled)
        ring.setOffset(reserve(ring.getType().getSlots() * buffer.getBytes(),
                               std::max(alignmentOf(swizzled), kBoxAlignment)));
    });
  };

  placeRings(/*swizzled=*/true);
  const int64_t warps = scheduleOf(block).warpgroups * warp::kWarpgroupWarps;
  // A warp waits for its last send to be read before it starts another, so all share one place.
  int64_t stride = 0;
  block.walk([&](warp::SendOp send) { stride = std::max(stride, send.getBytesPerWarp()); });
  stride = llvm::alignTo(stride, alignmentOf(1));
  const int64_t sends = stride ? reserve(warps * stride, alignmentOf(1)) : 0;
  block.walk([&](warp::SendOp send) {
    send.setOffset(sends);
    if (stride > send.getBytesPerWarp())
      send.setStride(stride);
  });

  // A warp reads a line back at once, so lines of one size take turns in one place.
  DenseMap<int64_t, int64_t> lines;
  block.walk([&](warp::SpreadOp op) {
    const int64_t bytes = op.getBuffer().getBytes();
    if (!lines.contains(bytes))
      lines[bytes] = reserve(bytes, alignmentOf(0));
    op.setOffset(lines[bytes]);
  });

  // Staging starts with a barrier, so it may reuse the place of any buffer that was last read
  // before.
  const int64_t base = top;
  SmallVector<Stay> live;
  for (Stay stay : findStays(block)) {
    llvm::erase_if(live, [&](const Stay &other) { return other.last < stay.first; });
    std::ranges::sort(live, {}, [](Stay other) { return other.op.getOffset(); });
    const int64_t alignment = alignmentOf(stay.op.getType().getSwizzle());
    stay.op.setOffset(llvm::alignTo(base, alignment));
    for (Stay other : live)
      if (std::cmp_greater(stay.end(), other.op.getOffset()) &&
          std::cmp_less(stay.op.getOffset(), other.end()))
        stay.op.setOffset(llvm::alignTo(other.end(), alignment));
    top = std::max(top, stay.end());
    live.push_back(stay);
  }

  placeRings(/*swizzled=*/false);
  block.walk([&](warp::RingOp ring) {
    ring.setBarriers(reserve(ring.getType().getSlots() * warp::kSlotBarrierBytes, alignmentOf(0)));
  });
  return top;
}

struct AllocateShared : impl::AllocateSharedBase<AllocateShared> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](warp::BlockOp block) {
      const int64_t bytes = allocate(block);
      block->setAttr(kSharedBytesAttr, mlir::Builder(&getContext()).getI64IntegerAttr(bytes));
      if (bytes <= limit)
        return;
      InFlightDiagnostic error = block.emitError("the tiles of this grid need ")
                                 << bytes << " bytes of shared memory, and the GPU has "
                                 << limit.getValue();
      error.attachNote() << "use a smaller `arange` or `size=`, or a `tiles` loop in its place";
      signalPassFailure();
    });
  }
};

} // namespace
} // namespace attile
