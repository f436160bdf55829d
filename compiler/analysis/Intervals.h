// Symbolic interval evaluation: scalar IR for the least and greatest element of a tile. An interval
// may be too wide, never too narrow, at the positions that exist. It says nothing of the others.
#pragma once

#include "compiler/analysis/HoistingBuilder.h"

namespace attile {

/// Two scalars, both included: i64 for integers, i1 for booleans. So for a mask, `lo` is "keeps
/// all" and `hi` is "may keep some".
struct Interval {
  mlir::Value lo, hi;
};

/// Evaluates values at one place in a loop. Unused ends are left behind as dead ops.
class Intervals {
public:
  explicit Intervals(HoistingBuilder builder) : b(builder) {}

  /// Of integers or booleans. What it cannot follow, or may wrap, gets its constant range.
  Interval get(mlir::Value value);

  /// Of `a * factor`. An end is null where it is null in `a`, or may wrap.
  Interval scale(Interval a, mlir::Value factor) {
    return withScalar(tile::Function::Mul, a, factor);
  }

private:
  Interval compute(mlir::Value value);
  Interval ofPositions(tile::PositionsOp positions);
  Interval ofMap(tile::MapOp map);
  Interval ofComparison(tile::Function f, Interval x, Interval y);
  Interval ofRemainder(tile::MapOp map, Interval a, mlir::Value divisor);
  Interval withScalar(tile::Function f, Interval a, mlir::Value scalar);
  Interval hull(Interval x, Interval y);

  HoistingBuilder b;
  llvm::DenseMap<mlir::Value, Interval> known;
  unsigned depth = 0;
};

} // namespace attile
