// Writes the code of one thread: integer arithmetic, its place in the block, and branches.
#pragma once

#include "dialects/warp/Layout.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Transforms/DialectConversion.h>

namespace attile::lowering {

using Values = llvm::SmallVector<mlir::Value>;

/// What every op of the device function being lowered may use. The values are i32, and are
/// computed once, on entry.
struct Thread {
  int64_t blockThreads = 0, workers = 0;
  mlir::Value index, lane;
  /// The assembler knows that these are the same across a warp.
  mlir::Value warp, warpgroup;
  /// The address of shared memory.
  mlir::Value shared;
};

class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  Emitter(mlir::Operation *op, mlir::ConversionPatternRewriter &rewriter, Thread &thread)
      : ImplicitLocOpBuilder(op->getLoc(), rewriter), rewriter(rewriter), thread(thread) {}

  mlir::Value integer(int64_t number, mlir::Type type);
  mlir::Value i32(int64_t number) { return integer(number, getI32Type()); }
  mlir::Value zero(mlir::Type type);

  /// Arithmetic on integers that neither wrap nor, for `div` and `rem`, are negative.
  mlir::Value add(mlir::Value a, mlir::Value b);
  mlir::Value add(mlir::Value a, int64_t b);
  mlir::Value mul(mlir::Value a, int64_t b);
  mlir::Value div(mlir::Value a, int64_t b);
  mlir::Value rem(mlir::Value a, int64_t b);
  mlir::Value equals(mlir::Value a, int64_t b);
  mlir::Value both(mlir::Value a, mlir::Value b);
  mlir::Value bitcast(mlir::Value value, mlir::Type type);

  /// A vector of `elements`. Elements taken in order from one vector give that vector back.
  mlir::Value pack(mlir::ValueRange elements);
  Values unpack(mlir::Value vector);
  /// The fields of a struct; any other value is its own only field.
  Values fields(mlir::Value value);

  /// The position along `axis` of this thread's first register.
  mlir::Value firstPosition(tile::AxisAttr axis);
  /// True in one of each set of threads that hold the same elements of a tile over `axes`.
  mlir::Value isOwner(llvm::ArrayRef<tile::AxisAttr> axes);
  /// True in one lane of the warp.
  mlir::Value elect();
  /// `value`, of any scalar type, as another lane has it. Lanes count within runs of `width`.
  mlir::Value shuffle(mlir::Value value, mlir::NVVM::ShflKind kind, mlir::Value lane,
                      int64_t width = warp::kWarpThreads);
  mlir::Value shuffle(mlir::Value value, mlir::NVVM::ShflKind kind, int64_t lane) {
    return shuffle(value, kind, i32(lane));
  }
  mlir::Value fromLane(mlir::Value value, mlir::Value lane, int64_t width = warp::kWarpThreads) {
    return shuffle(value, mlir::NVVM::ShflKind::idx, lane, width);
  }
  /// `value` as lane 0 has it, which the assembler may keep in a uniform register.
  mlir::Value uniform(mlir::Value value) { return shuffle(value, mlir::NVVM::ShflKind::idx, 0); }
  void syncWarp();
  /// A barrier among the threads that hold tiles.
  void syncWorkers();

  mlir::Value sharedPointer(mlir::Value address);
  /// Makes this thread's writes to shared memory visible to the tensor cores and the copy engine.
  void fenceAsync();

  /// One instruction that NVVM lacks. It is never moved or dropped.
  Values inlinePtx(llvm::StringRef instruction, llvm::ArrayRef<std::string> constraints,
                   mlir::TypeRange results, mlir::ValueRange operands);

  /// `values`, 32 bits each, which LLVM must have made by here and may not use before here.
  Values pin(mlir::ValueRange values);

  void when(mlir::Value condition, llvm::function_ref<void()> then);
  Values choose(mlir::Value condition, llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);
  /// Runs `body` on `first`, `first + step`, ... below `end`.
  void forEach(mlir::Value first, int64_t end, int64_t step,
               llvm::function_ref<void(mlir::Value)> body);

  mlir::ConversionPatternRewriter &rewriter;
  Thread &thread;
};

/// The hardware's named barriers.
enum Barrier : uint8_t { kBlockBarrier, kWorkerBarrier, kFirstTurnBarrier, kConverterBarrier = 8 };

} // namespace attile::lowering
