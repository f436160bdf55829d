// The meaning of every element-wise function and cast, on one element. Folding, host expressions
// and the CPU evaluator all use these, and the GPU lowering is tested against them.
#pragma once

#include "dialects/tile/Tile.h"

#include <cmath>
#include <variant>

namespace attile::tile {

/// One element. Booleans are the integers 0 and 1; narrower floats are held exactly in a float.
using Scalar = std::variant<int64_t, float>;

constexpr bool isComparison(Function f) { return f >= Function::Eq && f <= Function::Ge; }
constexpr bool isBitwise(Function f) { return f >= Function::And && f <= Function::Shr; }
constexpr bool isFloatOnly(Function f) { return f >= Function::Div; }
unsigned arityOf(Function f);

template <typename T>
constexpr bool compare(Function f, T a, T b) {
  switch (f) {
  case Function::Eq: return a == b;
  case Function::Ne: return a != b;
  case Function::Lt: return a < b;
  case Function::Le: return a <= b;
  case Function::Gt: return a > b;
  default: return a >= b;
  }
}

/// Integers wrap. A negative power rounds toward zero, like `1 / a ** -b` truncated.
constexpr int64_t applyToIntegers(Function f, int64_t a, int64_t b = 0) {
  const auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  switch (f) {
  case Function::Add: return static_cast<int64_t>(x + y);
  case Function::Sub: return static_cast<int64_t>(x - y);
  case Function::Mul: return static_cast<int64_t>(x * y);
  case Function::Neg: return static_cast<int64_t>(-x);
  case Function::Abs: return static_cast<int64_t>(a < 0 ? -x : x);
  case Function::FloorDiv:
    if (b == 0 || b == -1)
      return static_cast<int64_t>(x * y);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
  case Function::Mod:
    if (b == 0 || b == -1)
      return 0;
    return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
  case Function::Pow: {
    if (b < 0 && a != 1 && a != -1)
      return 0;
    uint64_t power = 1;
    for (uint64_t square = x, bits = y; bits; bits >>= 1, square *= square)
      power *= bits & 1 ? square : 1;
    return static_cast<int64_t>(power);
  }
  case Function::Min: return std::min(a, b);
  case Function::Max: return std::max(a, b);
  case Function::And: return a & b;
  case Function::Or: return a | b;
  case Function::Xor: return a ^ b;
  case Function::Not: return ~a;
  case Function::Shl: return y < 64 ? static_cast<int64_t>(x << y) : 0;
  case Function::Shr: return a >> std::min<uint64_t>(y, 63);
  case Function::Detach: return a;
  default: return compare(f, a, b);
  }
}

/// Every function from floats to a float.
inline float applyToFloats(Function f, float a, float b = 0, float c = 0) {
  switch (f) {
  case Function::Add: return a + b;
  case Function::Sub: return a - b;
  // `rescale` is a product whose second factor is finite unless the row is lost anyway, so that
  // it folds away when the first is 0.
  case Function::Rescale:
  case Function::Mul: return a * b;
  case Function::Div: return a / b;
  case Function::FloorDiv: return b == 0 ? 0 : std::floor(a / b);
  case Function::Mod: {
    const float rest = b == 0 ? 0 : std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
  case Function::Pow: return std::pow(a, b);
  case Function::Neg: return -a;
  case Function::Abs: return std::abs(a);
  case Function::Min: return a < b || a != a ? a : b;
  case Function::Max: return a > b || a != a ? a : b;
  case Function::MaxNumber: return a > b || b != b ? a : b;
  case Function::Floor: return std::floor(a);
  case Function::Ceil: return std::ceil(a);
  case Function::Exp: return std::exp(a);
  case Function::Exp2: return std::exp2(a);
  case Function::Exp2Flush: return a < -126 ? 0 : std::exp2(a);
  case Function::Expm1: return std::expm1(a);
  case Function::Log: return std::log(a);
  case Function::Log2: return std::log2(a);
  case Function::Log1p: return std::log1p(a);
  case Function::Sqrt: return std::sqrt(a);
  case Function::Rsqrt: return 1 / std::sqrt(a);
  // A GPU may give `tanh_rough` with a relative error of 2^-11.
  case Function::TanhRough:
  case Function::Tanh: return std::tanh(a);
  case Function::Sigmoid: return 1 / (1 + std::exp(-a));
  case Function::Softplus: return std::max(a, 0.F) + std::log1p(std::exp(-std::abs(a)));
  case Function::Erf: return std::erf(a);
  case Function::Sin: return std::sin(a);
  case Function::Cos: return std::cos(a);
  case Function::LogAddExp:
    return std::max(a, b) + std::log1p(a == b ? 1 : std::exp(-std::abs(a - b)));
  case Function::Fma: return std::fma(a, b, c);
  case Function::Detach: return a;
  default: llvm_unreachable("not a function from floats to a float");
  }
}

/// `f` of any operands, wrapped to `resultBits` if it is an integer.
Scalar apply(Function f, llvm::ArrayRef<Scalar> operands, unsigned resultBits = 64);

/// `tile.cast` of one element to the type `to`.
Scalar convert(Scalar value, mlir::Type to);
/// The same, for callers that have no MLIR context.
float toFloat(Scalar value, const llvm::fltSemantics &format);
int64_t toInteger(Scalar value, unsigned bits, bool isUnsigned);

/// The value that leaves a reduction by `f` unchanged.
Scalar identityOf(Function f, mlir::Type element);

Scalar toScalar(mlir::Attribute constant);
mlir::TypedAttr toAttribute(Scalar value, mlir::Type type);

/// The value of a constant, or of a broadcast of one.
std::optional<Scalar> constantOf(mlir::Value value);
std::optional<int64_t> integerOf(mlir::Value value);
std::optional<float> floatOf(mlir::Value value);

} // namespace attile::tile
