// The gradient of one value, with the work on it put off for as long as possible.
#pragma once

#include "dialects/tile/Builder.h"

namespace attile::gradients {

/// Holds where `test` equals `truth`.
struct Condition {
  mlir::Value test;
  bool truth = true;

  bool operator==(const Condition &) const = default;
};

/// `value` where all `conditions` hold, and 0 elsewhere.
mlir::Value masked(tile::Builder &b, mlir::Value value, llvm::ArrayRef<Condition> conditions);

/// Errs toward no, except that it takes products and scalars to be finite, and sums not to
/// overflow.
bool isFinite(mlir::Value value);

/// Stands for `value * factor` where all conditions hold, and for exactly 0 elsewhere. Scalar
/// factors wait so that they pass through products and loops, and cost nothing for each score.
/// Conditions wait so that they also cancel the infinite derivatives that come after them.
class Adjoint {
public:
  /// `value` is f32. It is 0 already where one of `applied` fails.
  explicit Adjoint(mlir::Value value, llvm::ArrayRef<Condition> applied = {})
      : value(value), applied(applied) {}
  /// One whose zeros may have come from conditions.
  static Adjoint keepingZeros(tile::Builder &b, mlir::Value value);
  static Adjoint sumOf(tile::Builder &b, llvm::ArrayRef<Adjoint> terms);

  [[nodiscard]] Adjoint times(tile::Builder &b, tile::Builder::Operand derivative) const;
  [[nodiscard]] Adjoint onlyWhere(Condition condition) const;
  /// After `map`, which is linear, and combines the positions of the axis `combined`.
  [[nodiscard]] Adjoint through(tile::Builder &b, mlir::StringAttr combined,
                                llvm::function_ref<mlir::Value(mlir::Value)> map) const;
  /// Sums the axes that are not among `axes`, and repeats along those that are missing.
  [[nodiscard]] Adjoint fittedTo(tile::Builder &b, llvm::ArrayRef<tile::AxisAttr> axes) const;

  bool hasConditions() const { return !applied.empty() || !pending.empty(); }
  /// The gradient, but for `factor`.
  mlir::Value unscaled(tile::Builder &b) const { return masked(b, value, pending); }
  mlir::Value get(tile::Builder &b) const;

  /// A scalar; null for 1.
  mlir::Value factor;

private:
  bool has(Condition condition) const;
  mlir::Value asAddend(tile::Builder &b) const;

  mlir::Value value;
  llvm::SmallVector<Condition, 2> applied, pending;
};

} // namespace attile::gradients
