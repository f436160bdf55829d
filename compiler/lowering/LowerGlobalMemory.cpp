// Lowers loads and stores to predicated accesses, as wide as their layout and alignment allow.
#include "compiler/lowering/Access.h"

#include <fmt/ranges.h>

using namespace mlir;
using namespace attile::tile;

namespace attile::lowering {
namespace {

/// How PTX moves some bytes: as one register, or as a vector of 32-bit ones.
struct Words {
  explicit Words(int64_t bytes) : count(std::max<int64_t>(bytes / 4, 1)), bits(8 * bytes / count) {}

  std::string suffix() const {
    return count > 1 ? fmt::format("v{}.b32", count) : fmt::format("b{}", bits);
  }
  std::string constraint() const { return bits == 32 ? "r" : "h"; }
  std::string operands(int64_t first) const {
    return fmt::format("{{${}}}", fmt::join(llvm::seq(first, first + count), ", $"));
  }
  /// There are no 8-bit registers.
  Type registerType(Emitter &b) const { return b.getIntegerType(std::max<int64_t>(bits, 16)); }
  /// Booleans are kept as bytes.
  static Type storedType(Emitter &b, Type type) { return type.isInteger(1) ? b.getI8Type() : type; }

  Values split(Emitter &b, ValueRange elements) const {
    Type word = b.getIntegerType(bits);
    const Values stored = llvm::map_to_vector(elements, [&](Value it) {
      return emitCast(b, it, it.getType(), storedType(b, it.getType()));
    });
    Value all = stored.size() > 1 ? b.pack(stored) : stored.front();
    if (count > 1)
      return b.unpack(b.bitcast(all, VectorType::get(count, word)));
    return {emitCast(b, b.bitcast(all, word), word, registerType(b))};
  }

  Values join(Emitter &b, ValueRange words, Type element, int64_t length) const {
    Value all =
        count > 1 ? b.pack(words) : emitCast(b, words[0], registerType(b), b.getIntegerType(bits));
    Type stored = storedType(b, element);
    const Values elements = length > 1 ? b.unpack(b.bitcast(all, VectorType::get(length, stored)))
                                       : Values{b.bitcast(all, stored)};
    return llvm::map_to_vector(elements,
                               [&](Value it) { return emitCast(b, it, stored, element); });
  }

  int64_t count, bits;
};

} // namespace

// LLVM has no predicated access, and a branch for each element would swamp the compile time.
static Values loadIf(Emitter &b, Value inside, Value address, Words words) {
  SmallVector<std::string> constraints(words.count, "=" + words.constraint());
  constraints.append({"b", "l"});
  Values operands = {inside, address};
  for (const int64_t word : llvm::seq(words.count)) {
    constraints.push_back(std::to_string(word));
    operands.push_back(b.zero(words.registerType(b)));
  }
  return b.inlinePtx(fmt::format("@${} ld.global.{} {}, [${}];", words.count, words.suffix(),
                                 words.operands(0), words.count + 1),
                     constraints, SmallVector<Type>(words.count, words.registerType(b)), operands);
}

static void storeIf(Emitter &b, Value inside, Value address, Words words, ValueRange elements) {
  SmallVector<std::string> constraints = {"b", "l"};
  constraints.append(words.count, words.constraint());
  Values operands = {inside, address};
  operands.append(words.split(b, elements));
  b.inlinePtx(fmt::format("@$0 st.global.{} [$1], {};", words.suffix(), words.operands(2)),
              constraints, {}, operands);
}

/// Hardware adds no bytes, so the word that holds one is swapped until no other thread interferes.
static void addToByte(Emitter &b, Value address, Value term, Type element) {
  Type word = b.getI32Type(), wide = isa<FloatType>(element) ? b.getF32Type() : word;
  auto apply = [&](Function f, Value x, Value y) { return emitFunction(b, f, {x, y}); };
  Value within = b.rem(LLVM::PtrToIntOp::create(b, word, address), 4), shift = b.mul(within, 8);
  Value aligned = LLVM::GEPOp::create(b, address.getType(), b.getI8Type(), address,
                                      ValueRange{b.mul(within, -1)});
  auto attempt = [&](OpBuilder &inside, Location, ValueRange carried) {
    b.restoreInsertionPoint(inside.saveInsertionPoint());
    Value seen = carried[0];
    Value byte = emitCast(b, apply(Function::Shr, seen, shift), word, b.getI8Type());
    Value old = element.isInteger(1) ? emitCast(b, byte, byte.getType(), element) : byte;
    Value sum = emitCast(
        b, apply(Function::Add, emitCast(b, old, element, wide), emitCast(b, term, element, wide)),
        wide, element);
    Value change = apply(Function::Xor, b.createOrFold<LLVM::ZExtOp>(word, sum),
                         LLVM::ZExtOp::create(b, word, byte));
    Values swap = b.fields(LLVM::AtomicCmpXchgOp::create(
        b, aligned, seen, apply(Function::Xor, seen, apply(Function::Shl, change, shift)),
        LLVM::AtomicOrdering::monotonic, LLVM::AtomicOrdering::monotonic, "device"));
    scf::ConditionOp::create(b, emitFunction(b, Function::Not, swap[1]), swap[0]);
  };
  auto again = [](OpBuilder &inside, Location loc, ValueRange carried) {
    scf::YieldOp::create(inside, loc, carried);
  };
  const OpBuilder::InsertionGuard guard(b);
  scf::WhileOp::create(b, word, b.zero(word), attempt, again);
}

static void addIf(Emitter &b, Value inside, Value address, Value term, Type element) {
  const unsigned bits = element.getIntOrFloatBitWidth();
  if (bits <= 8)
    return b.when(inside, [&] { addToByte(b, address, term, element); });
  const char *type = element.isF32()    ? "f32"
                     : element.isF16()  ? "noftz.f16"
                     : element.isBF16() ? "noftz.bf16"
                     : bits == 32       ? "u32"
                                        : "u64";
  b.inlinePtx(fmt::format("@$0 red.global.add.{} [$1], $2;", type),
              {"b", "l",
               bits == 16   ? "h"
               : bits == 32 ? "r"
                            : "l"},
              {}, {inside, address, b.bitcast(term, b.getIntegerType(bits))});
}

static Values lowerLoad(Emitter &b, LoadOp op, Operands<LoadOp> operands) {
  const Access access(b, op, operands);
  return access.withRuns([&](int64_t length) {
    const Words words(length * access.bytes());
    Fragment result(op.getType());
    for (const int64_t first : access.registers.runs(access.axis, length))
      result.setRun(first, access.axis,
                    words.join(b, loadIf(b, access.isInside(first), access.address(first), words),
                               registerType(elementOf(op.getType())), length));
    return result.carried(b);
  });
}

static void lowerStore(Emitter &b, StoreOp op, Operands<StoreOp> operands) {
  Access access(b, op, operands);
  const Fragment value(b, op.getValue().getType(), operands.getValue());
  Fragment full(typeOver(access.axes, elementOf(value.type)));
  for (const int64_t element : full.registers.all())
    full.elements[element] = value.at(full.registers, element);

  if (op.getAdd())
    access.length = 1;
  Value owner = b.isOwner(access.axes);
  access.withRuns([&](int64_t length) {
    for (const int64_t first : access.registers.runs(access.axis, length)) {
      Value inside = b.both(owner, access.isInside(first)), address = access.address(first);
      if (op.getAdd())
        addIf(b, inside, address, full.elements[first], elementOf(value.type));
      else
        storeIf(b, inside, address, Words(length * access.bytes()),
                full.run(first, access.axis, length));
    }
    return Values();
  });
}

static void lowerFault(Emitter &b, warp::FaultOp op, Operands<warp::FaultOp> operands) {
  Value holds = b.integer(1, b.getI1Type());
  for (Value element : operands.getCondition())
    holds = b.both(holds, element);
  storeIf(b, emitFunction(b, Function::Not, holds), operands.getWord().front(), Words(4),
          b.i32(op.getCode()));
}

static Values lowerClaim(Emitter &b, warp::ClaimOp, Operands<warp::ClaimOp> operands) {
  Type type = b.getI64Type();
  auto add = [&] {
    return Values{LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, operands.getCounter()[0],
                                            b.integer(1, type), LLVM::AtomicOrdering::monotonic,
                                            "device")};
  };
  return {b.uniform(
      b.choose(b.equals(b.thread.lane, 0), add, [&] { return Values{b.zero(type)}; })[0])};
}

void addGlobalMemoryPatterns(Patterns &patterns) {
  patterns.add(lowerLoad);
  patterns.add(lowerStore);
  patterns.add(lowerFault);
  patterns.add(lowerClaim);
}

} // namespace attile::lowering
