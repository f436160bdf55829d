// Runs ops one after another on one thread. A copy of an interpreter continues on another.
#pragma once

#include "dialects/tile/Tile.h"
#include "runtime/evaluator/Array.h"
#include "runtime/evaluator/Call.h"

namespace attile::evaluator {

/// The points of a grid or the tiles of a loop, numbered from 0.
struct Range {
  int64_t lower, upper, step;

  uint64_t count() const {
    return upper <= lower || step <= 0 ? 0 : llvm::divideCeil(remaining(0), step);
  }
  int64_t start(uint64_t number) const { return static_cast<int64_t>(lower + number * step); }
  /// How many positions of that tile exist.
  int64_t width(uint64_t number) const {
    return static_cast<int64_t>(std::min<uint64_t>(step, remaining(number)));
  }

private:
  uint64_t remaining(uint64_t number) const { return static_cast<uint64_t>(upper) - start(number); }
};

class Interpreter {
public:
  explicit Interpreter(Call &call) : call(call) {}

  void bind(mlir::Value value, Array array) { values[value] = std::move(array); }
  void bind(mlir::Value value, Tensor tensor);
  Tensor &tensorOf(mlir::Value value) const { return call.tensors[integerOf(value)]; }

  /// Runs all but the terminator. After a failure, `error` says what went wrong.
  mlir::LogicalResult run(mlir::Block &block);
  std::optional<EvaluationError> error;

private:
  using Arrays = llvm::SmallVector<Array, 4>;

  // Interpreter.cpp: values and memory.
  Array get(mlir::Value value) const;
  Arrays get(mlir::ValueRange range) const;
  void bind(mlir::ValueRange range, const Arrays &arrays);
  int64_t integerOf(mlir::Value value) const { return *values.at(value).data<int64_t>(); }
  int64_t sizeOf(tile::AxisAttr axis) const;
  Shape shapeOf(llvm::ArrayRef<tile::AxisAttr> axes) const;
  mlir::LogicalResult fail(mlir::Operation *op, std::string text);
  /// Counts an op's work, and refuses a tile too large to hold.
  mlir::LogicalResult reserve(mlir::Operation *op, const Shape &shape);
  mlir::LogicalResult execute(mlir::Operation *op);
  Array compute(mlir::Operation *op, const Shape &shape);
  Array convert(tile::CastOp op, const Shape &shape) const;
  mlir::LogicalResult execute(tile::AllocOp op);
  mlir::LogicalResult execute(tile::StoreOp op);
  mlir::LogicalResult execute(tile::AssertOp op);

  // Control.cpp: branches, loops and softmaxes.
  /// Runs a region of `op`, and makes what it yields the results of `op`.
  mlir::LogicalResult runBranch(mlir::Operation *op, mlir::Region &region);
  /// Binds the index of `body` to tile `number`, and calls `use` while only its positions exist.
  mlir::LogicalResult enter(mlir::Block &body, tile::AxisAttr axis, const Range &range,
                            uint64_t number, llvm::function_ref<mlir::LogicalResult()> use);
  mlir::LogicalResult forEachStep(mlir::LoopLikeOpInterface loop,
                                  llvm::function_ref<mlir::LogicalResult()> use);
  mlir::LogicalResult runLoop(mlir::LoopLikeOpInterface loop);
  mlir::LogicalResult gatherStatistics(tile::ForOp loop);
  mlir::LogicalResult execute(tile::OnlineSoftmaxOp op);
  mlir::LogicalResult execute(tile::StatisticsOp op);
  mlir::LogicalResult execute(tile::SpeculateOp op);
  mlir::LogicalResult execute(mlir::scf::IfOp op);

  // Grids.cpp: threads and samples.
  mlir::LogicalResult execute(tile::GridOp grid);
  mlir::LogicalResult runTopLevel(tile::GridOp grid);
  mlir::LogicalResult runPoint(tile::GridOp grid, const Range &range, uint64_t number);
  mlir::LogicalResult runAllPoints(tile::GridOp grid);
  mlir::LogicalResult runOnThreads(tile::GridOp grid, const Range &range, uint64_t first);
  mlir::LogicalResult runSomePoints(tile::GridOp grid);

  /// Of a softmax, for each row over the whole loop: its weights are `exp(s - top) / total`.
  struct Statistics {
    Array top, total;
    /// `top` before the scale that a `tile.statistics` names.
    Array unscaledTop;
    /// `total`, which is at least 1 unless the row is empty.
    Array divisor() const;
  };

  /// The state of a top-level grid that is being sampled, at one level of its nest.
  struct Sample {
    uint64_t seed;
    /// The value of `work` at which this level stops.
    int64_t deadline;
    /// Whether every enclosing grid is at its first point, or at its last.
    bool atFirst = true, atLast = true;
    bool skippedPoints = false;
  };

  Call &call;
  llvm::DenseMap<mlir::Value, Array> values;
  /// For the axis of each enclosing loop and grid: how many positions of this tile exist.
  llvm::SmallDenseMap<mlir::StringAttr, int64_t> existing;
  llvm::DenseMap<mlir::Operation *, Statistics> statistics;
  std::optional<Sample> sample;
  /// Elements computed so far: a measure of time that repeats exactly.
  int64_t work = 0;
  bool hasEffects = true, mayUseThreads = false;
};

} // namespace attile::evaluator
