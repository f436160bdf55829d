// Estimates what a schedule of one grid needs, and how long it takes. The figures only rank
// schedules: the passes and the assembler have the last word on what fits.
#pragma once

#include "compiler/schedule/GridAxes.h"

namespace attile {

/// How many indices each grid and loop has on one call.
using Extents = llvm::function_ref<int64_t(mlir::Operation *)>;

class CostModel {
public:
  CostModel(tile::GridOp grid, const GridAxes &axes, const GridSchedule &schedule);

  /// For each thread that holds tiles.
  int64_t registers() const;
  int64_t sharedBytes() const;
  /// Of a schedule that uses the tensor cores.
  double cycles(Extents extents, int64_t multiprocessors) const;

  /// The elements of the largest tile.
  int64_t largestTile() const;

private:
  /// What one turn of a loop does, or with no loop what a grid point does once.
  struct Step {
    int64_t registers = 0, tensorCycles = 0, vectorCycles = 0, fetchedBytes = 0;
  };

  int64_t sizeOf(mlir::StringAttr axis) const;
  int64_t elementsOf(mlir::Type type) const;
  void addProduct(const Product &product);
  void addOperand(mlir::Value operand, mlir::StringAttr depth, bool ones, tile::ForOp loop);
  double turnsOf(mlir::Operation *loop, Extents extents) const;

  tile::GridOp grid;
  const GridAxes &axes;
  const GridSchedule &schedule;
  int64_t threads, heldRegisters = 0, shared = 0;
  /// The columns of the widest tensor-core instruction.
  int64_t widest = 0;
  llvm::MapVector<mlir::Operation *, Step> steps;
  llvm::DenseSet<mlir::Value> counted;
};

} // namespace attile
