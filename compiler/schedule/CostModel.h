// Estimates what a schedule of one grid needs, and how long it takes. The figures only rank
// schedules: the passes and the assembler have the last word on what fits.
#pragma once

#include "compiler/schedule/GridAxes.h"

namespace attile {

/// Whether an element of the op's result costs more than a read of shared memory.
bool isCostly(mlir::Operation *op);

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

  /// Roughly, for one thread and one turn of each loop whose tiles could be narrower.
  int64_t instructions() const { return unrolled; }
  /// The elements of the largest tile.
  int64_t largestTile() const;

private:
  /// What one turn of a loop does, or with no loop what a grid point does once.
  struct Step {
    /// Registers: results of the products that need no other, left operands, and later results.
    int64_t opening = 0, operands = 0, following = 0;
    /// Registers of an opening product's result, with what is still needed of the earlier ones.
    int64_t crowded = 0;
    /// Whether all three are in use at once.
    bool keepsAll = false;
    int64_t tensorCycles = 0, vectorCycles = 0, fetchedBytes = 0, storedElements = 0;
    /// Of the producers that widen or transpose tiles.
    double convertCycles = 0;
  };

  /// For one grid point.
  struct Turns {
    double all = 1, masked = 0;
  };

  int64_t sizeOf(mlir::StringAttr axis) const;
  int64_t elementsOf(mlir::Type type) const;
  int64_t bytesOf(mlir::Type type) const;
  void addProduct(const Product &product);
  void addOperand(mlir::Value operand, mlir::StringAttr depth, bool ones, tile::ForOp loop);
  void addInstructions(tile::MapOp map);
  void addSideValue(mlir::Operation *op);
  void addStore(tile::StoreOp store);
  Turns turnsOf(mlir::Operation *loop, Extents extents) const;

  tile::GridOp grid;
  const GridAxes &axes;
  const GridSchedule &schedule;
  int64_t threads, heldRegisters = 0, shared = 0, sendBytes = 0, unrolled = 0;
  llvm::SmallDenseSet<int64_t> lineBytes;
  bool waitsForOwnTiles = false;
  /// The columns of the widest tensor-core instruction.
  int64_t widest = 0;
  llvm::MapVector<mlir::Operation *, Step> steps;
  llvm::DenseMap<mlir::Operation *, int64_t> maskTests;
  llvm::DenseSet<mlir::Value> counted;
};

} // namespace attile
