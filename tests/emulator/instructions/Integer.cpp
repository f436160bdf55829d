// Integer, bit and predicate arithmetic. Operands are extended to 64 bits, as their type says.
#include "instructions/Decoder.h"
#include "instructions/Formula.h"

namespace attile::emulator {
namespace {

using U = uint64_t;
using S = int64_t;
constexpr unsigned kNone = kMaxArity;

/// `raw` names a source that has a type of its own, and is therefore passed as it is.
Action decodeInteger(Decoder &d, Formula<U, Type> formula, unsigned raw) {
  const Type type = d.type();
  const Reg result = d.destination();
  std::array<Reg, kMaxArity> sources;
  for (unsigned i = 0; i < formula.arity; ++i)
    sources[i] = d.source();
  return [=](Warp &warp, Mask lanes) {
    const auto compute = [&](unsigned part) {
      Arguments<U> arguments;
      for (unsigned i = 0; i < formula.arity; ++i)
        arguments[i] = i == raw ? warp.read(sources[i]) : warp.read(sources[i], type, part);
      return formula.apply(type, arguments);
    };
    Lanes<U> values = compute(0);
    if (type.count == 2)
      std::ranges::transform(values, compute(1), values.begin(), [&](U low, U high) {
        return (low & type.mask()) | high << type.bits;
      });
    warp.write(result, values, lanes);
  };
}

template <class Scalar, unsigned Raw = kNone>
Action integer(Decoder &d) {
  return decodeInteger(d, Formula<U, Type>::of(Scalar()), Raw);
}
template <unsigned Raw = kNone, class Scalar>
constexpr auto op(Scalar) {
  return integer<Scalar, Raw>;
}

bool less(Type t, U a, U b) { return t.isSigned() ? static_cast<S>(a) < static_cast<S>(b) : a < b; }
U lowBits(U count) { return count >= 64 ? ~U{0} : (U{1} << count) - 1; }
U saturate(U value) { return std::clamp<S>(static_cast<S>(value), INT32_MIN, INT32_MAX); }

U highProduct(Type t, U a, U b) {
  return t.isSigned() ? static_cast<U>(__int128{static_cast<S>(a)} * static_cast<S>(b) >> t.bits)
                      : static_cast<U>(static_cast<unsigned __int128>(a) * b >> t.bits);
}

// Division by zero gives some value and does not trap, as on the device.
U quotient(Type t, U a, U b) {
  return !b                        ? ~U{0}
         : !t.isSigned()           ? a / b
         : static_cast<S>(b) == -1 ? -a
                                   : static_cast<S>(a) / static_cast<S>(b);
}

U shiftRight(Type t, U a, U amount) {
  return t.isSigned() ? static_cast<S>(a) >> std::min(static_cast<uint32_t>(amount), 63u)
         : static_cast<uint32_t>(amount) < 64 ? a >> static_cast<uint32_t>(amount)
                                              : 0;
}

U extractField(Type t, U a, U position, U length) {
  position &= 0xff, length &= 0xff;
  const U field = shiftRight(t, a, position) & lowBits(length);
  return t.isSigned() && length && length < 64 && field >> (length - 1) ? field | ~lowBits(length)
                                                                        : field;
}

U insertField(U field, U base, U position, U length) {
  position &= 0xff;
  if (position >= 64)
    return base;
  const U mask = lowBits(length & 0xff) << position;
  return (base & ~mask) | (field << position & mask);
}

U permute(U a, U b, U selectors) {
  U result = 0;
  for (unsigned i = 0; i < 4; ++i, selectors >>= 4) {
    const U byte = (b << 32 | a) >> 8 * (selectors & 7) & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

U lookUp(U a, U b, U c, U table) {
  U result = 0;
  for (unsigned row = 0; row < 8; ++row)
    result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(table >> row & 1);
  return result;
}

/// The position of the highest bit that is not a sign bit, or -1.
U highestBit(Type t, U a) { return static_cast<U>(std::bit_width(less(t, a, 0) ? ~a : a)) - 1; }

/// One step of a multi-word addition (Sign 1) or subtraction (Sign -1).
template <int Sign, bool CarriesIn, bool CarriesOut>
Action decodeCarrying(Decoder &d) {
  const Type type{Type::Unsigned, d.type().bits};
  const Reg result = d.destination(), a = d.source(), b = d.source(), carry = d.carry();
  return [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      const __int128 term =
          __int128{type.extend(warp.get(b, lane))} + (CarriesIn ? warp[carry][lane] & 1 : 0);
      const __int128 total = type.extend(warp.get(a, lane)) + Sign * term;
      warp.set(result, lane, total);
      if (CarriesOut)
        warp.set(carry, lane, total >> type.bits & 1);
    });
  };
}

} // namespace

const OpcodeTable kIntegerOpcodes = {
    {"add", op([](Type, U a, U b) { return a + b; })},
    {"sub", op([](Type, U a, U b) { return a - b; })},
    {"add.sat", op([](Type, U a, U b) { return saturate(a + b); })},
    {"sub.sat", op([](Type, U a, U b) { return saturate(a - b); })},
    {"add.cc", decodeCarrying<1, false, true>},
    {"addc", decodeCarrying<1, true, false>},
    {"addc.cc", decodeCarrying<1, true, true>},
    {"sub.cc", decodeCarrying<-1, false, true>},
    {"subc", decodeCarrying<-1, true, false>},
    {"subc.cc", decodeCarrying<-1, true, true>},
    {"mul.lo", op([](Type, U a, U b) { return a * b; })},
    {"mul.wide", op([](Type, U a, U b) { return a * b; })},
    {"mul.hi", op([](Type t, U a, U b) { return highProduct(t, a, b); })},
    {"mad.lo", op([](Type, U a, U b, U c) { return a * b + c; })},
    {"mad.wide", op<2>([](Type, U a, U b, U c) { return a * b + c; })},
    {"mad.hi", op([](Type t, U a, U b, U c) { return highProduct(t, a, b) + c; })},
    {"div", op([](Type t, U a, U b) { return quotient(t, a, b); })},
    {"rem", op([](Type t, U a, U b) { return a - quotient(t, a, b) * b; })},
    {"neg", op([](Type, U a) { return -a; })},
    {"abs", op([](Type, U a) { return static_cast<S>(a) < 0 ? -a : a; })},
    {"min", op([](Type t, U a, U b) { return less(t, a, b) ? a : b; })},
    {"max", op([](Type t, U a, U b) { return less(t, a, b) ? b : a; })},
    {"min.relu", op([](Type, U a, U b) {
       return std::max<S>(std::min(static_cast<S>(a), static_cast<S>(b)), 0);
     })},
    {"max.relu", op([](Type, U a, U b) {
       return std::max<S>(std::max(static_cast<S>(a), static_cast<S>(b)), 0);
     })},
    {"sad", op([](Type t, U a, U b, U c) { return c + (less(t, a, b) ? b - a : a - b); })},

    {"and", op([](Type, U a, U b) { return a & b; })},
    {"or", op([](Type, U a, U b) { return a | b; })},
    {"xor", op([](Type, U a, U b) { return a ^ b; })},
    {"not", op([](Type, U a) { return ~a; })},
    {"cnot", op([](Type, U a) { return U{a == 0}; })},
    {"lop3", op([](Type, U a, U b, U c, U table) { return lookUp(a, b, c, table); })},

    {"shl", op<1>([](Type, U a, U n) {
       return static_cast<uint32_t>(n) < 64 ? a << static_cast<uint32_t>(n) : 0;
     })},
    {"shr", op<1>([](Type t, U a, U n) { return shiftRight(t, a, n); })},
    {"shf.l.wrap", op([](Type, U a, U b, U n) { return (b << 32 | a) << n % 32 >> 32; })},
    {"shf.l.clamp",
     op([](Type, U a, U b, U n) { return (b << 32 | a) << std::min<U>(n, 32) >> 32; })},
    {"shf.r.wrap", op([](Type, U a, U b, U n) { return (b << 32 | a) >> n % 32; })},
    {"shf.r.clamp", op([](Type, U a, U b, U n) { return (b << 32 | a) >> std::min<U>(n, 32); })},
    {"bfe", op([](Type t, U a, U at, U length) { return extractField(t, a, at, length); })},
    {"bfi", op([](Type, U a, U b, U at, U length) { return insertField(a, b, at, length); })},
    {"prmt", op([](Type, U a, U b, U selectors) { return permute(a, b, selectors); })},
    {"popc", op([](Type, U a) { return std::popcount(a); })},
    {"clz", op([](Type t, U a) { return t.bits - std::bit_width(a); })},
    {"brev", op([](Type t, U a) { return __builtin_bitreverse64(a) >> (64 - t.bits); })},
    {"bfind", op([](Type t, U a) { return highestBit(t, a); })},
    {"bfind.shiftamt", op([](Type t, U a) {
       return static_cast<S>(highestBit(t, a)) < 0 ? ~U{0} : t.bits - 1 - highestBit(t, a);
     })},
};

} // namespace attile::emulator
