#include "compiler/frontend/emit/Random.h"

#include "compiler/frontend/emit/Arithmetic.h"

namespace attile::frontend {
namespace {

using enum tile::Function;

/// Unsigned 64-bit arithmetic on objects.
class Bits {
public:
  Bits(Emitter &emitter, const Object &value) : emitter(&emitter), value(value) {}

  Bits operator+(const Bits &other) const { return with(Add, other.value); }
  Bits operator^(const Bits &other) const { return with(Xor, other.value); }
  Bits operator+(uint64_t other) const { return with(Add, static_cast<int64_t>(other)); }
  Bits operator*(uint64_t other) const { return with(Mul, static_cast<int64_t>(other)); }
  Bits low(unsigned bits) const { return with(And, static_cast<int64_t>(llvm::maxUIntN(bits))); }
  /// The high bits are copies of the sign, for the caller to drop.
  Bits shiftedDown(unsigned bits) const { return with(Shr, int64_t{bits}); }
  Bits xorShifted(unsigned bits) const { return *this ^ shiftedDown(bits).low(64 - bits); }
  Object scaled(double factor) const { return with(Mul, factor).value; }

private:
  Bits with(tile::Function f, const Object &other) const {
    return {*emitter, compute(*emitter, f, {value, other})};
  }

  Emitter *emitter;
  Object value;
};

/// One step of SplitMix64.
Bits mix(const Bits &state) {
  return (((state + 0x9E3779B97F4A7C15).xorShifted(30) * 0xBF58476D1CE4E5B9).xorShifted(27) *
          0x94D049BB133111EB)
      .xorShifted(31);
}

} // namespace

// The last counter usually varies fastest, so it alone costs anything for each element: two
// 32-bit by 32-bit products.
Object uniform(Emitter &emitter, llvm::ArrayRef<Object> counters) {
  for (const Object &counter : counters)
    if (categoryOf(counter, "an argument of uniform") == Category::Float)
      failKind("an argument of uniform", "an integer", counter, "cast it with .to(i64)");
  Bits state = mix({emitter, int64_t{0}});
  for (const Object &counter : counters.drop_back())
    state = mix(state + Bits(emitter, counter));
  const Bits last(emitter, counters.back());
  const Bits key = state.shiftedDown(32) ^ (last.shiftedDown(32) * 0x9E3779B9);
  const Bits first = (state ^ last).low(32) * 0xD2511F53;
  const Bits second = (first ^ first.shiftedDown(32) ^ key).low(32) * 0xCD9E8D57;
  return (second ^ second.shiftedDown(32)).low(24).scaled(0x1p-24);
}

} // namespace attile::frontend
