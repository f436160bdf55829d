// Symbolic interval evaluation: scalar IR for the least and greatest element of a tile. An interval
// may be too wide, never too narrow, at the positions that exist. It says nothing of the others.
#pragma once

#include "compiler/analysis/HoistingBuilder.h"

namespace attile {

/// Sums and small multiples of these integers cannot wrap.
constexpr IntegerRange kModerateRange{-(int64_t{1} << 60), int64_t{1} << 60};

/// Two scalars, both included: i64 for integers, i1 for booleans. So for a mask, `lo` is "keeps
/// all" and `hi` is "may keep some".
struct Interval {
  mlir::Value lo, hi;
};

/// Evaluates values at one place in a loop. Unused ends are left behind as dead ops.
class Intervals {
public:
  explicit Intervals(HoistingBuilder builder) : b(builder) {}
  virtual ~Intervals() = default;

  /// Lets a scalar, and the maps and casts that follow from it, range over an interval too.
  void vary(mlir::Value scalar, Interval interval);

  /// Of integers or booleans. What it cannot follow, or may wrap, gets its constant range.
  Interval get(mlir::Value value);

  /// Of `a * factor`. An end is null where it is null in `a`, or may wrap.
  Interval scale(Interval a, mlir::Value factor) {
    return withScalar(tile::Function::Mul, a, factor);
  }

protected:
  /// Null ends stand for the constant range.
  virtual Interval compute(mlir::Value value);
  virtual bool runsInLoop() const { return true; }
  /// `x` and `y` are of its first and last operand, not counting a condition.
  Interval ofMap(tile::MapOp map, Interval x, Interval y);
  /// `interval` where `condition` holds, and elsewhere the constant range of `value`.
  Interval onlyIf(mlir::Value condition, Interval interval, mlir::Value value);

  HoistingBuilder b;

private:
  Interval rangeOf(mlir::Value value);
  Interval ofPositions(tile::PositionsOp positions);
  Interval ofComparison(tile::Function f, Interval x, Interval y);
  Interval ofRemainder(tile::MapOp map, Interval a, mlir::Value divisor);
  Interval withScalar(tile::Function f, Interval a, mlir::Value scalar);
  Interval hull(Interval x, Interval y);

  llvm::DenseMap<mlir::Value, Interval> known;
  llvm::DenseSet<mlir::Value> varying;
  unsigned depth = 0;
};

} // namespace attile
