// Writes tile arithmetic as expressions, folding as it goes.
#pragma once

#include "dialects/tile/Scalar.h"

namespace attile::tile {

class Builder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Inserts before `op`, at its location.
  explicit Builder(mlir::Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  /// A value, or a number that takes the element type of the values beside it.
  struct Operand {
    Operand(mlir::Value value) : value(value) {}
    Operand(std::integral auto number) : number(static_cast<int64_t>(number)) {}
    Operand(std::floating_point auto number) : number(static_cast<float>(number)) {}
    mlir::Value value;
    Scalar number;
  };

  /// A scalar, or a tile that repeats it.
  mlir::Value constant(Scalar number, mlir::Type type);
  mlir::Value i64(int64_t number) { return constant(number, getI64Type()); }
  mlir::Value i32(int64_t number) { return constant(number, getI32Type()); }
  mlir::Value f32(float number) { return constant(number, getF32Type()); }
  mlir::Value boolean(bool truth) { return constant(int64_t{truth}, getI1Type()); }

  /// Where i32 meets i64, it is widened.
  mlir::Value map(Function f, llvm::ArrayRef<Operand> operands);
  mlir::Value cast(mlir::Value value, mlir::Type element);
  mlir::Value broadcast(mlir::Value value, llvm::ArrayRef<AxisAttr> axes);
  mlir::Value reduce(Function f, mlir::Value value, mlir::StringAttr axis);
  mlir::Value padded(mlir::Value value, mlir::StringAttr axis) {
    return PaddedOp::create(*this, value.getType(), value, axis);
  }
  mlir::Value positions(mlir::Value start, AxisAttr axis);

  mlir::Value add(Operand a, Operand b) { return map(Function::Add, {a, b}); }
  mlir::Value sub(Operand a, Operand b) { return map(Function::Sub, {a, b}); }
  mlir::Value mul(Operand a, Operand b) { return map(Function::Mul, {a, b}); }
  mlir::Value floorDiv(Operand a, Operand b) { return map(Function::FloorDiv, {a, b}); }
  /// For a positive `b`.
  mlir::Value ceilDiv(mlir::Value a, Operand b);
  /// How many tiles of `size` cover the range; 0 if it is empty.
  mlir::Value tileCount(mlir::Value lower, mlir::Value upper, int64_t size) {
    return ceilDiv(sub(max(upper, lower), lower), size);
  }
  mlir::Value mod(Operand a, Operand b) { return map(Function::Mod, {a, b}); }
  mlir::Value min(Operand a, Operand b) { return map(Function::Min, {a, b}); }
  mlir::Value max(Operand a, Operand b) { return map(Function::Max, {a, b}); }
  mlir::Value eq(Operand a, Operand b) { return map(Function::Eq, {a, b}); }
  mlir::Value lt(Operand a, Operand b) { return map(Function::Lt, {a, b}); }
  mlir::Value le(Operand a, Operand b) { return map(Function::Le, {a, b}); }
  mlir::Value both(Operand a, Operand b) { return map(Function::And, {a, b}); }
  mlir::Value either(Operand a, Operand b) { return map(Function::Or, {a, b}); }
  mlir::Value invert(mlir::Value a) { return map(Function::Not, {a}); }
  mlir::Value select(mlir::Value condition, Operand a, Operand b) {
    return map(Function::Select, {condition, a, b});
  }
};

} // namespace attile::tile
