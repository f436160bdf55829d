// The element-wise functions on f32, from the GPU's approximate instructions and polynomials. The
// exact forms of PTX are subroutines, and a call makes the assembler serialise `wgmma`.
//
// Polynomials are Taylor series where they are written as fractions, and otherwise minimax fits on
// the range where they are used.
#include "compiler/lowering/ScalarExpr.h"
#include "dialects/tile/Scalar.h"

#include <numbers>

using namespace mlir;
using attile::tile::Function;
using std::numbers::ln2, std::numbers::log2e, std::numbers::pi, std::numbers::sqrt2;

namespace attile::scalars {
namespace {

/// What rounding `value` to f32 loses.
constexpr double lowPart(double value) { return value - static_cast<float>(value); }

Expr fma(Expr a, auto b, auto c) { return a.apply<LLVM::FMAOp>(b, c); }
Expr abs(Expr x) { return x.apply<LLVM::FAbsOp>(); }
Expr floor(Expr x) { return x.apply<LLVM::FFloorOp>(); }
Expr copySign(Expr magnitude, Expr sign) { return magnitude.apply<LLVM::CopySignOp>(sign); }
/// These three keep NaN.
Expr min(Expr a, auto b) { return a.apply<LLVM::MinimumOp>(b); }
Expr max(Expr a, auto b) { return a.apply<LLVM::MaximumOp>(b); }
Expr clamp(Expr x, double limit) { return min(max(x, -limit), limit); }
/// False if they are equal or either is NaN.
Expr differ(Expr a, Expr b) { return a.emit<LLVM::FCmpOp>(LLVM::FCmpPredicate::one, a, b); }

// Single instructions, within 2 units of the last place. Near 1, `lg2` is only within 2^-22.
Expr divide(Expr a, Expr b) { return a.call("llvm.nvvm.div.full", a.type(), b); }
Expr reciprocal(Expr x) { return x.call("llvm.nvvm.rcp.approx.ftz.f", x.type()); }
Expr exp2(Expr x) { return x.call("llvm.nvvm.ex2.approx", x.type()); }
Expr exp2Flush(Expr x) { return x.call("llvm.nvvm.ex2.approx.ftz", x.type()); }
Expr lg2(Expr x) { return x.call("llvm.nvvm.lg2.approx.f", x.type()); }

/// The constant term comes first.
Expr polynomial(Expr x, ArrayRef<double> coefficients) {
  Expr sum = x.like(coefficients.back());
  for (const double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, coefficient);
  return sum;
}

/// With a Newton step, so that a quotient that is a whole number comes out as one.
Expr divideExactly(Expr a, Expr b) {
  const Expr rough = divide(a, b);
  const Expr refined = rough + divide(fma(-rough, b, a), b);
  return select(differ(refined, rough), refined, rough);
}

Expr sqrt(Expr x) {
  const Expr rough = x.call("llvm.nvvm.sqrt.approx.f", x.type());
  const Expr half = reciprocal(rough) * 0.5;
  const Expr refined = fma(fma(-rough, rough, x), half, rough);
  return select(differ(refined, rough), refined, rough);
}

/// Long division, 20 bits of the quotient at a time. Each digit is rounded up by more than the
/// error of `divide`, so the rest stays below the step's divisor in magnitude, and is exact.
Expr modulo(Expr a, Expr b) {
  constexpr size_t kSteps = 14; // Two floats are at most 2^277 apart.
  SmallVector<Expr, kSteps> divisors{abs(b)};
  while (divisors.size() < kSteps) {
    const Expr last = divisors.back();
    divisors.push_back(select(last < 0x1p108, last * 0x1p20, last));
  }
  Expr rest = abs(a);
  for (const Expr divisor : llvm::reverse(divisors)) {
    const Expr digit = (divide(rest, divisor) * (1 + 0x1p-21)).apply<LLVM::FTruncOp>();
    rest = select(digit != 0, fma(-digit, divisor, rest), rest);
  }
  rest = copySign(select(rest < 0, rest + divisors.front(), rest), a);
  const Expr wrongSign = (rest != 0) & ((rest < 0) ^ (b < 0));
  return select(b != 0, select(wrongSign, rest + b, rest), 0);
}

/// The second factor makes up for the rounding of the power, which costs up to 2^-17.
Expr exp(Expr x) {
  x = clamp(x, 128);
  const Expr power = x * log2e;
  const Expr lost = fma(power, -lowPart(ln2), fma(power, -ln2, x));
  return exp2(power) * (lost + 1);
}

Expr expm1(Expr x) {
  const Expr small =
      x * polynomial(x, {1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320});
  return select(abs(x) < 0.5, small, exp(x) - 1);
}

/// `2 atanh(u / 2) - u`. With `u = 2f / (2 + f)`, the first term is `log(1 + f)`.
Expr atanhTail(Expr u) {
  const Expr square = u * u;
  return u * square * polynomial(square, {1. / 12, 1. / 80, 1. / 448, 1. / 2304, 1. / 11264});
}

/// The logarithm of `x`, which is `1 + f` rounded, times `scale`.
Expr log(Expr x, Expr f, double scale = 1) {
  const Expr u = f * reciprocal(fma(f, 0.5, 1));
  const Expr nearOne = (x > sqrt2 / 2) & (x < sqrt2);
  return select(nearOne, (u + atanhTail(u)) * scale, lg2(x) * (ln2 * scale));
}

Expr log1p(Expr x) { return log(x + 1, x); }

/// `log2(x)` as a sum of two floats, for a finite `x` above 0.
std::pair<Expr, Expr> wideLog2(Expr x) {
  const Expr isTiny = x < 0x1p-126;
  const Expr bits = select(isTiny, x * 0x1p24, x).to<LLVM::BitcastOp>(x.types().getI32Type());
  // x = (1 + f) * 2^exponent, with 1 + f within a factor of sqrt(2) of 1.
  const Expr scale = (bits - std::bit_cast<int32_t>(static_cast<float>(sqrt2 / 2))) & -(1 << 23);
  const Expr f = (bits - scale).to<LLVM::BitcastOp>(x.type()) - 1;
  const Expr exponent =
      fma(scale.to<LLVM::SIToFPOp>(x.type()), 0x1p-23, select(isTiny, x.like(-24), 0));

  const Expr inverse = reciprocal(f + 2), u = f * 2 * inverse;
  const Expr uLow = fma(-u, f, (f - u) * 2) * inverse;
  const Expr tail = fma(uLow, fma(u * u, 0.25, 1), atanhTail(u));
  const Expr high = fma(u, log2e, exponent);
  const Expr low = fma(tail, log2e, fma(u, lowPart(log2e), fma(u, log2e, exponent - high)));
  const Expr sum = high + low;
  return {sum, low - (sum - high)};
}

Expr pow(Expr a, Expr b) {
  if (const std::optional<float> n = tile::floatOf(b); n >= 0 && n <= 8 && std::floor(*n) == n)
    return powerBySquaring(a, static_cast<uint64_t>(*n));
  const Expr base = abs(a), isOrdinary = (base > 0) & (base < INFINITY);
  const auto [high, low] = wideLog2(base);
  const Expr power = b * select(isOrdinary, high, lg2(base));
  const Expr lost = fma(b, low, fma(b, high, -power));
  // A power that was rounded up to 128 must not overflow before it is corrected.
  const Expr halvings = select(power > 64, a.like(1), 0);
  const Expr correction = select(abs(power) < 256, fma(lost, ln2, 1), 1);
  const Expr magnitude = exp2(power - halvings) * (correction * (halvings + 1));
  const Expr size = select((base == 1) | (b == 0), a.like(1), magnitude);

  const Expr isWhole = floor(b) == b, half = b * 0.5;
  const Expr result = select(isWhole & (floor(half) != half), copySign(size, a), size);
  return select((a < 0) & isOrdinary & (isWhole ^ 1), a.like(NAN), result);
}

Expr tanh(Expr x) {
  const Expr small = x * polynomial(x * x, {1, -0.33332622, 0.1331352, -0.052231092, 0.015640462});
  const Expr large = fma(reciprocal(exp2Flush(x * (2 * log2e)) + 1), -2, 1);
  return select(abs(x) < 0.6, small, large);
}

Expr erf(Expr x) {
  const Expr small = x * polynomial(x * x, {1.1283791, -0.37612626, 0.112836, -0.026854444,
                                            0.005189535, -0.0008020841, 7.889119e-05});
  const Expr log2OfErfc =
      polynomial(min(abs(x), 4) - 1, {-2.6684167, -3.8072243, -1.2163626, -0.05987284, 0.014269547,
                                      -0.0026346012, 0.00026772797});
  return select(abs(x) < 1, small, copySign(-exp2Flush(log2OfErfc) + 1, x));
}

/// `sin(x + quarterTurns * pi / 2)`. The reduction is in f64, which is right up to 2^50; past that,
/// the result only stays within [-1, 1].
Expr sin(Expr x, int quarterTurns) {
  mlir::Builder &b = x.types();
  constexpr double kRounder = 0x1.8p52, kHalfPiLow = 6.123233995736766e-17;
  const Expr wide = x.to<LLVM::FPExtOp>(b.getF64Type());
  const Expr biased = fma(wide, 2 / pi, kRounder), turns = biased - kRounder;
  const Expr rest = fma(turns, -kHalfPiLow, fma(turns, -pi / 2, wide));
  const Expr angle = clamp(rest.to<LLVM::FPTruncOp>(x.type()), 1), square = angle * angle;
  const Expr quadrant =
      biased.to<LLVM::BitcastOp>(b.getI64Type()).to<LLVM::TruncOp>(b.getI32Type()) + quarterTurns;

  const Expr sine = angle * polynomial(square, {1, -0.16666655, 0.008332167, -0.00019515656});
  const Expr cosine = polynomial(square, {1, -0.5, 0.041666623, -0.0013886743, 2.4388366e-05});
  const Expr value = select((quadrant & 1) == 0, sine, cosine);
  return select((quadrant & 2) == 0, value, -value);
}

} // namespace

Expr emitOnFloats(Function function, ArrayRef<Expr> operands) {
  const Expr a = operands[0], b = operands[operands.size() > 1 ? 1 : 0];
  switch (function) {
  case Function::Div:
    // A quotient of positions is usually on its way to `floor` or a comparison.
    return Value(a).getDefiningOp<LLVM::SIToFPOp>() ? divideExactly(a, b) : divide(a, b);
  case Function::FloorDiv: return select(b != 0, floor(divideExactly(a, b)), 0);
  case Function::Mod: return modulo(a, b);
  case Function::Pow: return pow(a, b);
  case Function::Abs: return abs(a);
  case Function::Min: return min(a, b);
  case Function::Max: return max(a, b);
  case Function::MaxNumber: return a.apply<LLVM::MaxNumOp>(b);
  case Function::Floor: return floor(a);
  case Function::Ceil: return a.apply<LLVM::FCeilOp>();
  case Function::Exp: return exp(a);
  case Function::Exp2: return exp2(a);
  case Function::Exp2Flush: return exp2Flush(a);
  case Function::Expm1: return expm1(a);
  case Function::Log: return log(a, a - 1);
  case Function::Log2: return log(a, a - 1, log2e);
  case Function::Log1p: return log1p(a);
  case Function::Sqrt: return sqrt(a);
  case Function::Rsqrt: return a.call("llvm.nvvm.rsqrt.approx.f", a.type());
  case Function::Tanh: return tanh(a);
  case Function::TanhRough:
    return a.emit<LLVM::TanhOp>(a.type(), Value(a), LLVM::FastmathFlags::afn);
  case Function::Sigmoid: return divide(a.like(1), exp(-a) + 1);
  case Function::Softplus: return max(a, 0) + log1p(exp(-abs(a)));
  case Function::Erf: return erf(a);
  case Function::Sin: return sin(a, 0);
  case Function::Cos: return sin(a, 1);
  case Function::LogAddExp: return max(a, b) + log1p(select(a != b, exp(-abs(a - b)), 1));
  case Function::Fma: return fma(a, b, operands[2]);
  default: llvm_unreachable("not a function of floats");
  }
}

} // namespace attile::scalars
