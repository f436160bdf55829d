// The element-wise functions on integers. Unlike LLVM's, they are defined for every operand.
#include "compiler/lowering/ScalarExpr.h"
#include "dialects/tile/Scalar.h"

using namespace mlir;
using attile::tile::Function;

namespace attile::scalars {

/// `n` if `x` is the constant `2^n`.
static std::optional<unsigned> constantLog2(Expr x) {
  const std::optional<int64_t> constant = tile::integerOf(x);
  if (constant && *constant > 0 && llvm::isPowerOf2_64(*constant))
    return llvm::Log2_64(*constant);
  return std::nullopt;
}

static Expr abs(Expr x) { return select(x < 0, -x, x); }

/// One unsigned division, by `floor(n / d) == ~(~n / d)` for a negative `n`. Small operands of
/// either sign therefore take the 32-bit path that LLVM puts before a 64-bit division.
static Expr floorDivide(Expr a, Expr b) {
  if (const std::optional<unsigned> shift = constantLog2(b))
    return a.apply<LLVM::AShrOp>(*shift);
  const Expr flip = b < 0, isZero = b == 0;
  const Expr ones = select(flip, a > 0, a < 0).to<LLVM::SExtOp>(a.type());
  const Expr divisor = abs(b).apply<LLVM::UMaxOp>(1);
  const Expr quotient = (select(flip, -a, a) ^ ones).apply<LLVM::UDivOp>(divisor) ^ ones;
  return select(isZero, a.like(0), quotient);
}

static Expr modulo(Expr a, Expr b) {
  if (constantLog2(b))
    return a & (b - 1);
  const Expr rest = a - floorDivide(a, b) * b;
  return select(b != 0, rest, 0);
}

static Expr shiftLeft(Expr a, Expr count) {
  const Expr fits = a.emit<LLVM::ICmpOp>(LLVM::ICmpPredicate::ult, count, a.like(a.bits()));
  // Without the mask, LLVM 22 makes this one PTX `shl`, which reads only 32 bits of the count.
  return select(fits, a.apply<LLVM::ShlOp>(count & (a.bits() - 1)), 0);
}

static Expr power(Expr a, Expr b) {
  if (const std::optional<int64_t> exponent = tile::integerOf(b); exponent >= 0)
    return powerBySquaring(a, *exponent);
  if (constantLog2(a) == 1)
    return shiftLeft(a.like(1), b);
  Expr result = a.like(1), square = a;
  for (unsigned bit = 0; bit + 1 < a.bits(); ++bit, square = square * square)
    result = select((b & (uint64_t{1} << bit)) != 0, result * square, result);
  const Expr isFraction = (b < 0) & (abs(a) != 1);
  return select(isFraction, a.like(0), result);
}

Expr emitOnIntegers(Function function, Expr a, Expr b) {
  switch (function) {
  case Function::FloorDiv: return floorDivide(a, b);
  case Function::Mod: return modulo(a, b);
  case Function::Pow: return power(a, b);
  case Function::Abs: return abs(a);
  case Function::Min: return a.apply<LLVM::SMinOp>(b);
  case Function::Max: return a.apply<LLVM::SMaxOp>(b);
  case Function::Shl: return shiftLeft(a, b);
  case Function::Shr: return a.apply<LLVM::AShrOp>(b.apply<LLVM::UMinOp>(a.bits() - 1));
  default: llvm_unreachable("not a function of integers");
  }
}

} // namespace attile::scalars
