// Lowers the fills of a ring from rows and pages that lie apart.
#include "compiler/lowering/Access.h"
#include "compiler/lowering/Rings.h"

using namespace mlir;
using namespace attile::warp;
using attile::tile::Function;

namespace attile::lowering {

static void lowerFillPages(Emitter &b, FillPagesOp op, Operands<FillPagesOp> operands) {
  BufferType buffer = op.getRing().getType().getBuffer();
  const Slot slot = awaitEmpty(b, op.getRing(), operands.getRing());
  b.when(b.elect(), [&] { expectBuffer(b, slot, buffer); });
  const auto rows = static_cast<int64_t>(op.getRows());
  b.forEach(b.i32(0), buffer.getRows() / rows, 1, [&](Value box) {
    Values corner = scalars(operands.getCoordinates());
    for (auto [coordinate, value] : llvm::zip_equal(op.getCoordinates(), corner))
      if (!tile::axesOf(coordinate).empty())
        value = b.fromLane(value, box);
    Value address = b.add(slot.address, b.mul(box, rows * buffer.getSwizzle()));
    b.when(b.elect(), [&] {
      for (const int64_t panel : llvm::seq(buffer.getPanels())) {
        copyBox(b, slot, b.add(address, panel * buffer.getPanelBytes()), operands.getMap().front(),
                corner);
        corner[0] = b.add(corner[0], buffer.getPanelColumns());
      }
    });
  });
}

/// Each run of eight lanes copies the rows whose addresses it holds, 128 bytes at a time.
static void lowerGather(Emitter &b, GatherOp op, Operands<GatherOp> operands) {
  constexpr int64_t kRun = 8, kLineBytes = kRun * kChunkBytes;
  auto apply = [&](Function f, Value x, Value y) { return emitFunction(b, f, {x, y}); };
  BufferType buffer = op.getRing().getType().getBuffer();
  const int64_t rowBytes = buffer.getPanels() * buffer.getSwizzle();
  Type wide = b.getI64Type();

  // A row outside the tensor has the address 0.
  const Access access(b, op, operands);
  SmallVector<Values> halves;
  for (const int64_t element : access.registers.all()) {
    Value address = LLVM::PtrToIntOp::create(b, wide, access.address(element));
    address = LLVM::SelectOp::create(b, access.isInside(element), address, b.zero(wide));
    halves.push_back(b.unpack(b.bitcast(address, VectorType::get(2, b.getI32Type()))));
  }
  Value chunk = b.rem(b.thread.lane, kRun), within = b.mul(chunk, kChunkBytes);
  Value firstRow = apply(Function::Sub, b.thread.lane, chunk);
  Value left = apply(Function::Sub, b.mul(operands.getColumns().front(), access.bytes()), within);

  const Slot slot = awaitEmpty(b, op.getRing(), operands.getRing());
  b.forEach(b.i32(0), kRun, 1, [&](Value step) {
    Value place = b.add(
        slot.address, offsetIn(b, buffer, {b.add(firstRow, step), b.div(within, access.bytes())}));
    for (auto [group, half] : llvm::enumerate(halves)) {
      const int64_t row = static_cast<int64_t>(group) * kWarpThreads;
      Value from = b.bitcast(
          b.pack({b.fromLane(half[0], step, kRun), b.fromLane(half[1], step, kRun)}), wide);
      Value available = LLVM::SelectOp::create(b, b.equals(from, 0), b.i32(0), left);
      from = b.add(from, LLVM::ZExtOp::create(b, wide, within));
      for (int64_t line = 0; line < rowBytes; line += kLineBytes) {
        Value fits = b.both(apply(Function::Lt, firstRow, b.i32(buffer.getRows() - row)),
                            apply(Function::Lt, within, b.i32(rowBytes - line)));
        Value bytes = apply(Function::Min, apply(Function::Max, b.add(available, -line), b.i32(0)),
                            b.i32(kChunkBytes));
        const int64_t offset =
            row * buffer.getSwizzle() + line / buffer.getSwizzle() * buffer.getPanelBytes();
        // NVVM's own op has no predicate.
        b.inlinePtx("@$0 cp.async.cg.shared.global.L2::128B [$1], [$2], 16, $3;",
                    {"b", "r", "l", "r"}, {},
                    {fits, b.add(place, offset), b.add(from, line), bytes});
      }
    }
  });
  // Each lane adds an arrival to those that the barrier expects, and makes it when its copies end.
  NVVM::CpAsyncMBarrierArriveOp::create(b, b.sharedPointer(slot.full), /*noinc=*/false);
  b.syncWarp();
  arriveOnce(b, slot.full);
}

void addGatherPatterns(Patterns &patterns) {
  patterns.add(lowerFillPages);
  patterns.add(lowerGather);
}

} // namespace attile::lowering
