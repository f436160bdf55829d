// Moves, selections, comparisons and conversions: the instructions that take every type.
#include "instructions/Decoder.h"

#include <cmath>

namespace attile::emulator {
namespace {

Action decodeMove(Decoder &d) {
  const Type type = d.type();
  const std::vector<Reg> results = d.destinations();
  const bool packs = d.atList();
  const std::vector<Reg> sources = d.sources(type);
  const Type piece{Type::Unsigned, static_cast<uint8_t>(type.bits * type.count /
                                                        (results.size() * sources.size()))};
  if (results.size() == 1 && !packs && type.bits == 32) {
    d.markAsCopy();
    return [to = results[0], from = sources[0]](Warp &warp, Mask lanes) {
      warp.write(to, warp[from], lanes);
    };
  }
  return [=](Warp &warp, Mask lanes) {
    Lanes<uint64_t> whole{};
    for (size_t i = 0; i < sources.size(); ++i)
      std::ranges::transform(
          whole, warp.read(sources[i], sources.size() > 1 ? piece : Type{Type::Unsigned, 64}),
          whole.begin(),
          [&](uint64_t bits, uint64_t value) { return bits | value << i * piece.bits; });
    for (const Reg result : results) {
      warp.write(result, whole, lanes);
      for (uint64_t &bits : whole)
        bits >>= piece.bits % 64;
    }
  };
}

Action decodeSelect(Decoder &d) {
  const Type type = d.type();
  const Reg result = d.destination(), ifTrue = d.source(type), ifFalse = d.source(type),
            predicate = d.source();
  return [=](Warp &warp, Mask lanes) {
    const Mask holds = warp.test(predicate);
    warp.write(result, warp.read(ifTrue), lanes & holds);
    warp.write(result, warp.read(ifFalse), lanes & ~holds);
  };
}

/// The part that setp and set share: a CmpOp b, then perhaps a BoolOp with a predicate.
class Comparison {
public:
  explicit Comparison(Decoder &d)
      : type(d.type()), flush(d.take("ftz")), a(d.source(type)), b(d.source(type)) {
    // The position of each name is the set of relations for which it holds.
    const std::optional<unsigned> alias = d.takeOneOf({"lo", "ls", "hi", "hs"});
    relations = alias ? std::array{1, 3, 4, 6}[*alias]
                      : 1 + d.require({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                                       "equ", "leu", "gtu", "neu", "geu"});
    const std::optional<unsigned> named = d.takeOneOf({"and", "or", "xor"});
    logic = Logic(named.value_or(And));
    other = named ? d.source() : d.constant(1);
  }

  Mask compare(const Warp &warp, unsigned part) const {
    const Lanes<uint64_t> x = warp.read(a, type, part), y = warp.read(b, type, part);
    const auto where = [&](auto value) {
      Mask holds = 0;
      for (unsigned lane = 0; lane < kLanes; ++lane) {
        const auto p = value(x[lane]), q = value(y[lane]);
        holds |= Mask{(relations & (p < q    ? Less
                                    : p == q ? Equal
                                    : p > q  ? Greater
                                             : Unordered)) != 0}
                 << lane;
      }
      return holds;
    };
    if (type.isFloat())
      return where([&](uint64_t bits) {
        return decodeFloat(flush ? flushSubnormal(bits, type) : bits, type);
      });
    return where([flip = uint64_t{type.isSigned()} << 63](uint64_t bits) { return bits ^ flip; });
  }

  Mask combine(const Warp &warp, Mask holds) const {
    const Mask c = warp.test(other);
    return logic == And ? holds & c : logic == Or ? holds | c : holds ^ c;
  }

  const Type type;

private:
  enum Relation : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
  enum Logic : uint8_t { And, Or, Xor };

  bool flush;
  Reg a, b, other;
  unsigned relations;
  Logic logic;
};

Action decodeSetPredicate(Decoder &d) {
  const auto [p, q] = d.destinationPair();
  return [p, q, c = Comparison(d)](Warp &warp, Mask lanes) {
    const Mask first = c.compare(warp, 0);
    const Mask second = c.combine(warp, c.type.count == 2 ? c.compare(warp, 1) : ~first);
    warp.setPredicate(p, c.combine(warp, first), lanes);
    warp.setPredicate(q, second, lanes);
  };
}

Action decodeSet(Decoder &d) {
  const Type type = d.type();
  const Reg result = d.destination();
  const Comparison c(d);
  const unsigned width = type.bytes() * 8 / c.type.count;
  const uint64_t truth = type.isFloat() ? encodeFloat(1, type) : ~uint64_t{0} >> (64 - width);
  return [=](Warp &warp, Mask lanes) {
    Lanes<uint64_t> values{};
    for (unsigned part = 0; part < c.type.count; ++part)
      warp.forEach(c.combine(warp, c.compare(warp, part)),
                   [&](unsigned lane) { values[lane] |= truth << part * width; });
    warp.write(result, values, lanes);
  };
}

Action decodeTest(Decoder &d) {
  enum Class : uint8_t { Finite, Infinite, Number, NotANumber };
  const auto wanted = Class(d.require({"finite", "infinite", "number", "notanumber"}));
  const Type type = d.type();
  const Reg result = d.destination(), source = d.source(type);
  return [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      const double x = decodeFloat(warp.get(source, lane), type);
      warp.set(result, lane,
               std::array{std::isfinite(x), std::isinf(x), !std::isnan(x), std::isnan(x)}[wanted]);
    });
  };
}

/// Converts one element as cvt does.
class Conversion {
public:
  explicit Conversion(Decoder &d)
      : to(d.type()), from(d.type()), rounding(d.rounding()), flush(d.take("ftz")),
        saturate(d.take("sat")), finite(d.take("satfinite")), relu(d.take("relu")) {
    if (const std::optional<unsigned> mode = d.takeOneOf({"rni", "rzi", "rmi", "rpi"}))
      integral =
          std::array{Rounding::NearestEven, Rounding::Zero, Rounding::Down, Rounding::Up}[*mode];
  }

  /// `bits` is extended to 64 bits, and so is the result.
  uint64_t operator()(uint64_t bits) const {
    if (!from.isFloat())
      return to.isFloat() ? toFloat(integerValue(bits))
             : saturate   ? clamp(exact(bits))
                          : to.extend(bits);
    double value =
        decodeFloat(flush && from.kind == Type::F32 ? flushSubnormal(bits, from) : bits, from);
    if (integral)
      value = roundToIntegral(value, *integral);
    if (to.isFloat())
      return toFloat(value);
    if (std::isnan(value))
      return from.bits == 64 || to.bits == 64 ? to.extend(uint64_t{1} << (to.bits - 1)) : 0;
    return clamp(static_cast<__int128>(std::clamp(value, -0x1p65, 0x1p65)));
  }

  const Type to, from;

private:
  __int128 exact(uint64_t bits) const {
    return from.isSigned() ? __int128{static_cast<int64_t>(bits)} : __int128{bits};
  }

  uint64_t clamp(__int128 value) const {
    const __int128 most = to.mask() >> unsigned{to.isSigned()};
    return std::clamp<__int128>(value, to.isSigned() ? -most - 1 : 0, most);
  }

  /// A double that rounds to `to` just as the integer itself would.
  double integerValue(uint64_t bits) const {
    if (from.bits < 64)
      return static_cast<double>(static_cast<int64_t>(bits));
    const auto nearest = static_cast<double>(exact(bits));
    const __int128 error = exact(bits) - static_cast<__int128>(nearest);
    if (error == 0)
      return nearest;
    const double other = std::nextafter(nearest, error > 0 ? INFINITY : -INFINITY);
    if (to.kind != Type::F64) // Rounding to odd first makes the second rounding harmless.
      return std::bit_cast<uint64_t>(nearest) & 1 ? nearest : other;
    if (rounding == Rounding::NearestEven)
      return nearest;
    const bool down = rounding == Rounding::Down || (rounding == Rounding::Zero && nearest > 0);
    return down ? std::min(nearest, other) : std::max(nearest, other);
  }

  uint64_t toFloat(double value) const {
    if (saturate)
      value = value > 0 ? std::min(value, 1.0) : 0;
    const uint64_t bits = encodeFloat(relu && value <= 0 ? 0 : value, to, rounding, finite);
    return flush && to.kind == Type::F32 ? flushSubnormal(bits, to) : bits;
  }

  Rounding rounding;
  std::optional<Rounding> integral;
  bool flush, saturate, finite, relu;
};

Action decodeConvert(Decoder &d) {
  const Conversion convert(d);
  const Reg result = d.destination();
  // Of two sources, the first goes to the upper half.
  const Reg upper = d.source(convert.from);
  const Reg lower = convert.to.count > convert.from.count ? d.source(convert.from) : upper;
  return [=](Warp &warp, Mask lanes) {
    Lanes<uint64_t> values = warp.read(lower, convert.from);
    for (uint64_t &value : values)
      value = convert(value);
    if (convert.to.count == 2)
      std::ranges::transform(
          values, warp.read(upper, convert.from, convert.from.count - 1), values.begin(),
          [&](uint64_t low, uint64_t high) { return low | convert(high) << convert.to.bits; });
    warp.write(result, values, lanes);
  };
}

} // namespace

const OpcodeTable kMoveOpcodes = {
    {"mov", decodeMove}, {"selp", decodeSelect}, {"setp", decodeSetPredicate},
    {"set", decodeSet},  {"testp", decodeTest},  {"cvt", decodeConvert},
};

} // namespace attile::emulator
