// Constant bounds of the integers in a kernel. A range may be too wide, never too narrow: it holds
// for every input, through wrap-around and zero divisors, and at positions that do not exist.
#pragma once

#include "dialects/tile/Scalar.h"

namespace attile {

/// `array<i64: lo, hi>`, both included: a promise about a function's argument, the index of a loop,
/// or the results and block arguments of any other op.
constexpr llvm::StringLiteral kRangeAttr = "tile.range";
/// On a `floordiv` or a `mod`: the dividend is at least 0 and the divisor at least 1.
constexpr llvm::StringLiteral kNonnegativeAttr = "tile.nonnegative";
/// On a `mul` in i64: both factors fit 32 bits without a sign.
constexpr llvm::StringLiteral kWideningAttr = "tile.widening";

/// The integers from `lo` to `hi`, both included. Booleans are 0 and 1.
struct IntegerRange {
  int64_t lo = INT64_MIN, hi = INT64_MAX;

  /// Every value of a type's elements.
  static IntegerRange of(mlir::Type type);

  bool operator==(const IntegerRange &) const = default;
  bool isConstant() const { return lo == hi; }
  bool contains(IntegerRange other) const { return lo <= other.lo && other.hi <= hi; }
  bool fitsI32() const { return lo >= INT32_MIN && hi <= INT32_MAX; }
};

/// Bounds `f` on unlimited integers. Empty if the bounds need more than 64 bits.
std::optional<IntegerRange> applyToRanges(tile::Function f, llvm::ArrayRef<IntegerRange> operands);

/// Answers are remembered, so ops may be added while it is in use, but not erased.
class IntegerRanges {
public:
  explicit IntegerRanges(mlir::Operation *root);

  /// Bounds every element of an integer tile or scalar.
  IntegerRange get(mlir::Value value);

  /// Whether a map, a cast or `tile.positions` may give other than it would on unlimited integers.
  bool mayWrap(mlir::Operation *op) { return !withoutWrap(op); }

  /// The operand that a `min`, `max`, `abs` or `select` always gives, or null.
  mlir::Value chosenOperand(tile::MapOp map);

private:
  std::optional<IntegerRange> withoutWrap(mlir::Operation *op);
  IntegerRange ofArgument(mlir::BlockArgument argument);
  IntegerRange ofResult(mlir::OpResult result);

  llvm::DenseMap<mlir::Value, IntegerRange> known;
};

} // namespace attile
