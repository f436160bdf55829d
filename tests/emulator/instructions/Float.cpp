// Floating-point arithmetic. f32 is computed as float; every other type as double, then rounded.
// The .approx forms are computed as exactly as the host can.
#include "instructions/Decoder.h"
#include "instructions/Formula.h"

#include <cfenv>
#include <cfloat>
#include <cmath>

namespace attile::emulator {
namespace {

struct Form {
  Type type;
  Rounding rounding;
  bool flush, saturate, relu;
  Reg result;
  std::array<Reg, kMaxArity> sources;
};

template <class T>
Lanes<T> evaluate(Formula<T> formula, const Arguments<T> &arguments, const Form &form) {
  constexpr int modes[] = {FE_TONEAREST, FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const bool directed = form.rounding != Rounding::NearestEven;
  if (directed)
    std::fesetround(modes[static_cast<unsigned>(form.rounding)]);
  Lanes<T> values = formula.apply(arguments);
  if (directed)
    std::fesetround(FE_TONEAREST);
  if (form.saturate)
    for (T &value : values)
      value = value > 0 ? std::min<T>(value, 1) : 0;
  if (form.relu)
    for (T &value : values)
      value = value <= 0 ? 0 : value;
  return values;
}

float flushed(float value) {
  return std::fabs(value) < FLT_MIN ? std::copysign(0.f, value) : value;
}

void runSingle(Formula<float> formula, const Form &form, Warp &warp, Mask lanes) {
  Arguments<float> arguments;
  for (unsigned i = 0; i < formula.arity; ++i) {
    arguments[i] = std::bit_cast<Lanes<float>>(warp[form.sources[i]]);
    if (form.flush)
      std::ranges::transform(arguments[i], arguments[i].begin(), flushed);
  }
  constexpr uint32_t kCanonicalNaN = 0x7fffffff;
  Lanes<uint32_t> bits;
  std::ranges::transform(
      evaluate(formula, arguments, form), bits.begin(), [flush = form.flush](float value) {
        return std::isnan(value) ? kCanonicalNaN
                                 : std::bit_cast<uint32_t>(flush ? flushed(value) : value);
      });
  warp.write(form.result, bits, lanes);
}

void runDouble(Formula<double> formula, const Form &form, Warp &warp, Mask lanes) {
  const auto flush = [&](uint64_t bits) {
    return form.flush ? flushSubnormal(bits, form.type) : bits;
  };
  Lanes<uint64_t> packed{};
  for (unsigned part = 0; part < form.type.count; ++part) {
    Arguments<double> arguments;
    for (unsigned i = 0; i < formula.arity; ++i)
      std::ranges::transform(warp.read(form.sources[i], form.type, part), arguments[i].begin(),
                             [&](uint64_t bits) { return decodeFloat(flush(bits), form.type); });
    const Lanes<double> values = evaluate(formula, arguments, form);
    for (unsigned lane = 0; lane < kLanes; ++lane)
      packed[lane] |= flush(encodeFloat(values[lane], form.type)) << part * form.type.bits;
  }
  warp.write(form.result, packed, lanes);
}

Action decodeFloatOp(Decoder &d, Formula<float> single, Formula<double> other) {
  d.ignore({"approx", "full"});
  Form form{d.type(), d.rounding(), d.take("ftz"), d.take("sat"), d.take("relu"), d.destination()};
  for (unsigned i = 0; i < single.arity; ++i)
    form.sources[i] = d.source(form.type);
  if (form.type.kind == Type::F32)
    return [=](Warp &warp, Mask lanes) { runSingle(single, form, warp, lanes); };
  return [=](Warp &warp, Mask lanes) { runDouble(other, form, warp, lanes); };
}

template <class Scalar>
Action floating(Decoder &d) {
  return decodeFloatOp(d, Formula<float>::of(Scalar()), Formula<double>::of(Scalar()));
}
template <class Scalar>
constexpr auto op(Scalar) {
  return floating<Scalar>;
}

// A NaN loses to a number, and -0 is below +0.
template <class T>
T smaller(T a, T b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

template <int Sign>
Action decodeExtreme(Decoder &d) {
  if (d.take("NaN"))
    return op([](auto a, auto b) {
      return std::isunordered(a, b) ? NAN : Sign * smaller(Sign * a, Sign * b);
    })(d);
  return op([](auto a, auto b) { return Sign * smaller(Sign * a, Sign * b); })(d);
}

} // namespace

const OpcodeTable kFloatOpcodes = {
    {"add", op([](auto a, auto b) { return a + b; })},
    {"sub", op([](auto a, auto b) { return a - b; })},
    {"mul", op([](auto a, auto b) { return a * b; })},
    {"fma", op([](auto a, auto b, auto c) { return std::fma(a, b, c); })},
    {"mad", op([](auto a, auto b, auto c) { return std::fma(a, b, c); })},
    {"div", op([](auto a, auto b) { return a / b; })},
    // The reciprocal of a divisor above 2^126 is flushed, so the quotient is 0 or NaN.
    {"div.approx", op([](auto a, auto b) {
       return std::fabs(b) > 0x1p126f ? a * std::copysign(0.f, b) : a / b;
     })},
    {"neg", op([](auto a) { return -a; })},
    {"abs", op([](auto a) { return std::fabs(a); })},
    {"copysign", op([](auto sign, auto a) { return std::copysign(a, sign); })},
    {"min", decodeExtreme<1>},
    {"max", decodeExtreme<-1>},
    {"rcp", op([](auto a) { return 1 / a; })},
    {"sqrt", op([](auto a) { return std::sqrt(a); })},
    {"rsqrt", op([](auto a) { return 1 / std::sqrt(a); })},
    {"ex2", op([](auto a) { return std::exp2(a); })},
    {"lg2", op([](auto a) { return std::log2(a); })},
    {"tanh", op([](auto a) { return std::tanh(a); })},
    {"sin", op([](auto a) { return std::sin(a); })},
    {"cos", op([](auto a) { return std::cos(a); })},
};

} // namespace attile::emulator
