#include "compiler/lowering/Scalars.h"

#include "compiler/lowering/ScalarExpr.h"
#include "dialects/tile/Scalar.h"

using namespace mlir;
using attile::scalars::Expr;
using attile::tile::Function;

namespace attile {

Expr Expr::compare(Function function, Expr other) const {
  using F = LLVM::FCmpPredicate;
  using I = LLVM::ICmpPredicate;
  constexpr std::pair<F, I> kPredicates[] = {{F::oeq, I::eq},  {F::une, I::ne},  {F::olt, I::slt},
                                             {F::ole, I::sle}, {F::ogt, I::sgt}, {F::oge, I::sge}};
  const auto [floats, integers] =
      kPredicates[llvm::to_underlying(function) - llvm::to_underlying(Function::Eq)];
  return isFloat() ? emit<LLVM::FCmpOp>(floats, value, other)
                   : emit<LLVM::ICmpOp>(integers, value, other);
}

Expr scalars::powerBySquaring(Expr x, uint64_t exponent) {
  if (exponent < 2)
    return exponent == 1 ? x : x.like(1);
  const Expr even = powerBySquaring(x * x, exponent / 2);
  return exponent % 2 == 1 ? even * x : even;
}

static bool isFloat8(Type type) { return type.isFloat(8); }

Type registerType(Type element) {
  return isFloat8(element) || element.isInteger(8) ? IntegerType::get(element.getContext(), 8)
                                                   : element;
}

Value emitFunction(ImplicitLocOpBuilder &b, Function function, ValueRange operands) {
  auto in = llvm::map_to_vector<3>(operands, [&](Value value) { return Expr(b, value); });
  switch (function) {
  case Function::Select: return select(in[0], in[1], in[2]);
  case Function::Detach: return in[0];
  case Function::And: return in[0] & in[1];
  case Function::Or: return in[0] | in[1];
  case Function::Xor: return in[0] ^ in[1];
  case Function::Not: return in[0] ^ (in[0].bits() == 1 ? 1 : -1);
  default: break;
  }
  if (in[0].bits() == 1) {
    // Booleans are 0 and 1, whereas LLVM's signed i1 is 0 and -1.
    auto widened = llvm::map_to_vector<2>(
        in, [&](Expr truth) -> Value { return truth.to<LLVM::ZExtOp>(b.getI32Type()); });
    return Expr(b, emitFunction(b, function, widened)).to<LLVM::TruncOp>(b.getI1Type());
  }
  if (tile::isComparison(function))
    return in[0].compare(function, in[1]);
  switch (function) {
  case Function::Add: return in[0] + in[1];
  case Function::Sub: return in[0] - in[1];
  case Function::Rescale:
  case Function::Mul: return in[0] * in[1];
  case Function::Neg: return -in[0];
  default:
    return in[0].isFloat() ? emitOnFloats(function, in)
                           : emitOnIntegers(function, in.front(), in.back());
  }
}

static bool isUnsigned(Type type) { return type.isUnsignedInteger() || type.isInteger(1); }

static std::pair<Expr, Expr> lanesOf(Expr pair) {
  auto lane = [&](int32_t index) {
    mlir::Builder &b = pair.types();
    return pair.emit<LLVM::ExtractElementOp>(
        pair, pair.emit<LLVM::ConstantOp>(b.getI32Type(), b.getI32IntegerAttr(index)));
  };
  return {lane(0), lane(1)};
}

/// Two 8-bit floats as f16, which holds them exactly.
static std::pair<Expr, Expr> widenPair(Expr first, Expr second, Type from) {
  mlir::Builder &b = first.types();
  const Expr low = first.to<LLVM::ZExtOp>(b.getI16Type());
  const Expr high = second.to<LLVM::ZExtOp>(b.getI16Type()).apply<LLVM::ShlOp>(8);
  return lanesOf((low | high)
                     .call(isa<Float8E5M2Type>(from) ? "llvm.nvvm.e5m2x2.to.f16x2.rn"
                                                     : "llvm.nvvm.e4m3x2.to.f16x2.rn",
                           VectorType::get(2, b.getF16Type())));
}

/// Two f32 as a 16-bit or 8-bit float. PTX takes the upper lane first.
static std::pair<Expr, Expr> narrowPair(Expr first, Expr second, Type to) {
  const Type pair = VectorType::get(2, registerType(to));
  if (!isFloat8(to))
    return lanesOf(
        second.call(to.isF16() ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn", pair, first));
  const Expr bits = second.call(isa<Float8E5M2Type>(to) ? "llvm.nvvm.ff.to.e5m2x2.rn"
                                                        : "llvm.nvvm.ff.to.e4m3x2.rn",
                                first.types().getI16Type(), first);
  return lanesOf(bits.to<LLVM::BitcastOp>(pair));
}

static Expr toF32(Expr x, Type from) {
  const Type f32 = x.types().getF32Type();
  if (isFloat8(from))
    x = widenPair(x, x.like(0), from).first;
  if (x.isFloat())
    return x.to<LLVM::FPExtOp>(f32);
  return isUnsigned(from) ? x.to<LLVM::UIToFPOp>(f32) : x.to<LLVM::SIToFPOp>(f32);
}

static Expr fromF32(Expr x, Type to) {
  if (to.isInteger(1))
    return x != 0;
  if (to.isInteger())
    return x.call(isUnsigned(to) ? "llvm.fptoui.sat" : "llvm.fptosi.sat", registerType(to));
  return isFloat8(to) ? narrowPair(x, x.like(0), to).first : x.to<LLVM::FPTruncOp>(to);
}

Value emitCast(ImplicitLocOpBuilder &b, Value value, Type from, Type to) {
  const Expr x(b, value);
  if (from == to)
    return x;
  if (!from.isInteger() || !to.isInteger())
    return fromF32(toF32(x, from), to);
  if (to.isInteger(1))
    return x != 0;
  const Type result = registerType(to);
  if (result.getIntOrFloatBitWidth() < x.bits())
    return x.to<LLVM::TruncOp>(result);
  return isUnsigned(from) ? x.to<LLVM::ZExtOp>(result) : x.to<LLVM::SExtOp>(result);
}

std::pair<Value, Value> emitCastPair(ImplicitLocOpBuilder &b, Value first, Value second, Type from,
                                     Type to) {
  if (from != to && isFloat8(from)) {
    const auto [low, high] = widenPair({b, first}, {b, second}, from);
    return emitCastPair(b, low, high, b.getF16Type(), to);
  }
  if (from == to || !to.isFloat() || to.isF32())
    return {emitCast(b, first, from, to), emitCast(b, second, from, to)};
  const Expr low = toF32({b, first}, from), high = toF32({b, second}, from);
  return narrowPair(low, high, to);
}

} // namespace attile
