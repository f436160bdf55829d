// Lets the expansions behind Scalars.h read as formulas: each operator on an `Expr` emits one op.
#pragma once

#include "dialects/tile/Tile.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace attile::scalars {

/// A scalar of the LLVM dialect, and the builder that emits its users.
class Expr {
public:
  Expr(mlir::ImplicitLocOpBuilder &builder, mlir::Value value) : builder(&builder), value(value) {}

  operator mlir::Value() const { return value; }
  mlir::Type type() const { return value.getType(); }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(type()); }
  unsigned bits() const { return type().getIntOrFloatBitWidth(); }
  mlir::Builder &types() const { return *builder; }

  /// A number as a constant of this type. An `Expr` stays as it is.
  template <typename T>
  Expr like(T other) const {
    if constexpr (std::is_same_v<T, Expr>)
      return other;
    else if (isFloat())
      return emit<mlir::LLVM::ConstantOp>(
          type(), builder->getFloatAttr(type(), static_cast<double>(other)));
    else
      return emit<mlir::LLVM::ConstantOp>(
          type(), builder->getIntegerAttr(type(), static_cast<int64_t>(other)));
  }

  template <typename Op, typename... Args>
  Expr emit(Args... args) const {
    return {*builder, Op::create(*builder, plain(args)...)->getResult(0)};
  }

  /// `Op` of this value and `others`, with a result of the same type.
  template <typename Op, typename... Others>
  Expr apply(Others... others) const {
    const llvm::SmallVector<mlir::Value, 3> operands{value, like(others)...};
    return emit<Op>(mlir::TypeRange(type()), mlir::ValueRange(operands));
  }

  template <typename Op>
  Expr to(mlir::Type result) const {
    return result == type() ? *this : emit<Op>(result, value);
  }

  /// An LLVM intrinsic of this value and `others`.
  template <typename... Others>
  Expr call(llvm::StringRef intrinsic, mlir::Type result, Others... others) const {
    const llvm::SmallVector<mlir::Value, 2> operands{value, like(others)...};
    return emit<mlir::LLVM::CallIntrinsicOp>(result, builder->getStringAttr(intrinsic),
                                             mlir::ValueRange(operands));
  }

  /// Integers are signed, and floats compare as in C.
  Expr compare(tile::Function function, Expr other) const;

private:
  static mlir::Value plain(Expr expr) { return expr; }
  static auto plain(auto other) { return other; }

  mlir::ImplicitLocOpBuilder *builder;
  mlir::Value value;
};

template <typename FloatOp, typename IntegerOp>
Expr arithmetic(Expr a, auto b) {
  return a.isFloat() ? a.apply<FloatOp>(b) : a.apply<IntegerOp>(b);
}

Expr operator+(Expr a, auto b) { return arithmetic<mlir::LLVM::FAddOp, mlir::LLVM::AddOp>(a, b); }
Expr operator-(Expr a, auto b) { return arithmetic<mlir::LLVM::FSubOp, mlir::LLVM::SubOp>(a, b); }
Expr operator*(Expr a, auto b) { return arithmetic<mlir::LLVM::FMulOp, mlir::LLVM::MulOp>(a, b); }
Expr operator&(Expr a, auto b) { return a.apply<mlir::LLVM::AndOp>(b); }
Expr operator|(Expr a, auto b) { return a.apply<mlir::LLVM::OrOp>(b); }
Expr operator^(Expr a, auto b) { return a.apply<mlir::LLVM::XOrOp>(b); }
Expr operator==(Expr a, auto b) { return a.compare(tile::Function::Eq, a.like(b)); }
Expr operator!=(Expr a, auto b) { return a.compare(tile::Function::Ne, a.like(b)); }
Expr operator<(Expr a, auto b) { return a.compare(tile::Function::Lt, a.like(b)); }
Expr operator>(Expr a, auto b) { return a.compare(tile::Function::Gt, a.like(b)); }
inline Expr operator-(Expr a) {
  return a.isFloat() ? a.apply<mlir::LLVM::FNegOp>() : a.like(0) - a;
}

Expr select(Expr condition, Expr yes, auto no) {
  return yes.emit<mlir::LLVM::SelectOp>(condition, yes, yes.like(no));
}

/// `x` to a power that is not negative, by squaring.
Expr powerBySquaring(Expr x, uint64_t exponent);

/// The functions of `emitFunction` that floats and integers compute differently.
Expr emitOnFloats(tile::Function function, llvm::ArrayRef<Expr> operands);
Expr emitOnIntegers(tile::Function function, Expr a, Expr b);

} // namespace attile::scalars
