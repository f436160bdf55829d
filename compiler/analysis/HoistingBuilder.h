// Writes the IR that describes a loop's masks: folded by ranges, and before the loop if it can be.
#pragma once

#include "compiler/analysis/IntegerRanges.h"
#include "dialects/tile/Builder.h"

namespace attile {

/// Analyses of masks give up on expressions that are deeper than this.
constexpr unsigned kDeepestMask = 128;

class HoistingBuilder {
public:
  /// Ops that need a value of the loop's body go before `cursor`.
  HoistingBuilder(tile::ForOp loop, mlir::Operation *cursor, IntegerRanges &ranges)
      : loop(loop), cursor(cursor), ranges(ranges) {}

  tile::ForOp getLoop() const { return loop; }
  IntegerRanges &getRanges() const { return ranges; }

  /// For other ops on these operands.
  tile::Builder near(llvm::ArrayRef<mlir::Value> operands);
  tile::Builder atCursor() const { return tile::Builder(cursor); }

  mlir::Value constant(tile::Scalar number, mlir::Type type);
  mlir::Value i64(int64_t number);
  mlir::Value boolean(bool truth);
  mlir::Value cast(mlir::Value value, mlir::Type element);
  /// To i64.
  mlir::Value widen(mlir::Value value);

  /// A result that ranges decide is a scalar constant, even of tiles.
  mlir::Value map(tile::Function f, llvm::ArrayRef<mlir::Value> operands);
  /// Null if an operand is null or the result may wrap.
  mlir::Value exact(tile::Function f, llvm::ArrayRef<mlir::Value> operands);

  mlir::Value both(mlir::Value a, mlir::Value b) { return map(tile::Function::And, {a, b}); }
  mlir::Value either(mlir::Value a, mlir::Value b) { return map(tile::Function::Or, {a, b}); }
  mlir::Value invert(mlir::Value a) { return map(tile::Function::Not, a); }
  mlir::Value select(mlir::Value condition, mlir::Value a, mlir::Value b) {
    return map(tile::Function::Select, {condition, a, b});
  }

private:
  tile::ForOp loop;
  mlir::Operation *cursor;
  IntegerRanges &ranges;
};

} // namespace attile
