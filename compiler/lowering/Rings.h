// What the lowerings of the ops on rings and buffers share.
#pragma once

#include "compiler/lowering/Patterns.h"

namespace attile::lowering {

/// The widest access, and the unit that a swizzle moves.
constexpr int64_t kChunkBytes = 16;

/// The addresses of one slot of a ring, and of its two barriers.
struct Slot {
  Slot(Emitter &b, warp::RingOp ring, mlir::Value slot);

  mlir::Value address, full, empty;
};

/// These wait for this thread's next slot, and move on from it unless this is a `peek`.
Slot awaitEmpty(Emitter &b, mlir::Value ring, mlir::ValueRange cursors, bool peek = false);
Slot awaitFull(Emitter &b, mlir::Value ring, mlir::ValueRange cursors);
/// One lane arrives for all, after their accesses.
void arriveOnce(Emitter &b, mlir::Value barrier);
/// Arrives at a slot's `full` barrier, which then also waits for the copy engine to fill `buffer`.
void expectBuffer(Emitter &b, const Slot &slot, warp::BufferType buffer);
/// Starts the copy of one box to `address`, which counts toward the slot's `full` barrier.
void copyBox(Emitter &b, const Slot &slot, mlir::Value address, mlir::Value map,
             mlir::ValueRange coordinates);

/// Some threads, numbered from 0 by `index`, with a barrier of their own.
struct Team {
  mlir::Value index;
  int64_t threads;
  int64_t barrier;
};
/// Zeroes a swizzled buffer from `row` on, if there is such a row.
void clearRows(Emitter &b, warp::BufferType buffer, mlir::Value address, mlir::Value row,
               Team team);

/// The byte offset of an element, given its position on each axis of the buffer.
mlir::Value offsetIn(Emitter &b, warp::BufferType buffer, mlir::ValueRange positions);

} // namespace attile::lowering
