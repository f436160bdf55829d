// Lowers arithmetic on tiles: one scalar op for each register, and shuffles for reductions.
#include "compiler/analysis/IntegerRanges.h"
#include "compiler/lowering/Patterns.h"
#include "compiler/lowering/Scalars.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::lowering {

static Values lowerConstant(Emitter &b, arith::ConstantOp op, Operands<arith::ConstantOp>) {
  Type type = registerType(op.getType());
  TypedAttr value = op.getValue();
  if (type != op.getType())
    value = IntegerAttr::get(type, cast<FloatAttr>(value).getValue().bitcastToAPInt());
  return {LLVM::ConstantOp::create(b, type, value)};
}

static Values lowerPositions(Emitter &b, PositionsOp op, Operands<PositionsOp> operands) {
  Value start = operands.getStart().front();
  Value offset = emitCast(b, b.firstPosition(op.getAxis()), b.getI32Type(), start.getType());
  // An i32 was narrowed because it cannot wrap; an i64 may.
  auto add = [&](Value x, Value y) {
    return x.getType().isInteger(32) ? b.add(x, y) : emitFunction(b, Function::Add, {x, y});
  };
  Value first = add(start, offset);
  return llvm::map_to_vector(Registers(op.getType()).all(), [&](int64_t element) {
    return add(first, b.integer(warp::offsetOf(op.getAxis(), element), first.getType()));
  });
}

static Value applyMap(Emitter &b, MapOp op, ValueRange inputs) {
  // LLVM would turn a choice on `a and b` into two choices.
  auto both = op.getInputs().front().getDefiningOp<MapOp>();
  if (op.getFunction() == Function::Select && both && both.getFunction() == Function::And)
    return emitFunction(b, Function::Select,
                        {LLVM::FreezeOp::create(b, inputs[0]), inputs[1], inputs[2]});
  // LLVM would multiply in 64 bits, unless it had seen the factors being widened.
  if (op->hasAttr(kWideningAttr)) {
    auto word = [&](Value factor) { return LLVM::TruncOp::create(b, b.getI32Type(), factor); };
    return b.inlinePtx("mul.wide.u32 $0, $1, $2;", {"=l", "r", "r"}, b.getI64Type(),
                       {word(inputs[0]), word(inputs[1])})[0];
  }
  if (!op->hasAttr(kNonnegativeAttr))
    return emitFunction(b, op.getFunction(), inputs);
  if (op.getFunction() == Function::Mod)
    return LLVM::URemOp::create(b, inputs[0], inputs[1]);
  return LLVM::UDivOp::create(b, inputs[0], inputs[1]);
}

static Values lowerMap(Emitter &b, MapOp op, Operands<MapOp> operands) {
  SmallVector<Fragment, 3> inputs;
  for (auto [input, values] : llvm::zip_equal(op.getInputs(), operands.getInputs()))
    inputs.emplace_back(b, input.getType(), values);
  Fragment result(op.getType());
  for (const int64_t element : result.registers.all())
    result.elements[element] = applyMap(b, op, llvm::map_to_vector(inputs, [&](Fragment &input) {
                                          return input.at(result.registers, element);
                                        }));
  return result.carried(b);
}

/// A row's range becomes a word with a bit for each register. The assembler turns seven bits into
/// predicates at once, provided that each test stands next to its choice.
static Values lowerBetween(Emitter &b, warp::BetweenOp op, Operands<warp::BetweenOp> operands) {
  using enum Function;
  constexpr int64_t kWordBits = 32;
  auto apply = [&](Function f, Value x, Value y) { return emitFunction(b, f, {x, y}); };
  AxisAttr columns = warp::Accumulator::match(op.getType())->columns;
  Value first = b.firstPosition(columns);
  auto bitsFrom = [&](Value bound, int64_t firstRegister) -> Value {
    // A thread holds the columns `first + 8 * n` and their right neighbours.
    Value past = b.add(apply(Sub, bound, first), 8);
    Value count = b.add(b.mul(b.div(past, 8), 2), apply(Min, b.rem(past, 8), b.i32(2)));
    count = apply(Min, apply(Max, b.add(count, -2 - firstRegister), b.i32(0)), b.i32(kWordBits));
    Value bits = LLVM::ShlOp::create(b, b.integer(-1, b.getI64Type()),
                                     LLVM::ZExtOp::create(b, b.getI64Type(), count));
    return LLVM::TruncOp::create(b, b.getI32Type(), bits);
  };

  const Fragment lower(b, op.getLower().getType(), operands.getLower()),
      upper(b, op.getUpper().getType(), operands.getUpper()),
      inside(b, op.getInside().getType(), operands.getInside()),
      outside(b, op.getOutside().getType(), operands.getOutside());
  Fragment result(op.getType());
  const Registers &all = result.registers;
  const int64_t length = warp::registersOf(columns);
  for (const int64_t row : all.runs(columns, length))
    for (int64_t start = 0; start < length; start += kWordBits) {
      // Both LLVM and the assembler would merge a `not` or an `and` here into each test.
      const Values ends =
          b.pin({integerOf(op.getLower()) == 0 ? b.i32(-1) : bitsFrom(lower.at(all, row), start),
                 bitsFrom(upper.at(all, row), start)});
      Value word = apply(Sub, ends[0], ends[1]);
      for (const int64_t bit : llvm::seq(std::min(kWordBits, length - start))) {
        const int64_t element = row + (start + bit) * all.strideOf(columns);
        Value isInside =
            apply(Ne, apply(And, word, b.i32(static_cast<int32_t>(1U << bit))), b.i32(0));
        result.elements[element] =
            emitFunction(b, Select, {isInside, inside.at(all, element), outside.at(all, element)});
      }
    }
  return result.carried(b);
}

static Values lowerCast(Emitter &b, CastOp op, Operands<CastOp> operands) {
  const Fragment input(b, op.getInput().getType(), operands.getInput());
  Type from = elementOf(input.type), to = elementOf(op.getType());
  Fragment result(op.getType());
  if (AxisAttr axis = Fragment::pairedAxis(result.type)) {
    for (const int64_t element : result.registers.runs(axis, 2)) {
      Values pair = input.run(element, axis, 2);
      std::tie(pair[0], pair[1]) = emitCastPair(b, pair[0], pair[1], from, to);
      result.setRun(element, axis, pair);
    }
  } else {
    for (const int64_t element : result.registers.all())
      result.elements[element] = emitCast(b, input.elements[element], from, to);
  }
  return result.carried(b);
}

static Values lowerBroadcast(Emitter &b, BroadcastOp op, Operands<BroadcastOp> operands) {
  const Fragment input(b, op.getInput().getType(), operands.getInput());
  Fragment result(op.getType());
  for (const int64_t element : result.registers.all())
    result.elements[element] = input.at(result.registers, element);
  return result.carried(b);
}

/// Two interleaved chains, which hide each other's latency without holding many registers.
static Value combineAll(ArrayRef<Value> values, function_ref<Value(Value, Value)> combine) {
  Values chains(values.take_front(2));
  for (size_t i = 2; i < values.size(); ++i)
    chains[i % 2] = combine(chains[i % 2], values[i]);
  return chains.size() == 1 ? chains[0] : combine(chains[0], chains[1]);
}

static Values lowerReduce(Emitter &b, ReduceOp op, Operands<ReduceOp> operands) {
  const Fragment input(b, op.getInput().getType(), operands.getInput());
  AxisAttr axis = findAxis(input.type, op.getAxisAttr()), parts = op.getPartsAxis();
  const bool is16Bit = isa<Float16Type, BFloat16Type>(elementOf(input.type));
  auto combine = [&](Value x, Value y) -> Value {
    // The only reduction of 16-bit floats is `max`, which also takes them in pairs.
    return is16Bit ? LLVM::MaximumOp::create(b, x, y) : emitFunction(b, op.getFunction(), {x, y});
  };

  Fragment result(op.getType());
  for (const int64_t element : result.registers.all()) {
    Values own = input.run(input.registers.matching(result.registers, element), axis,
                           warp::registersOf(axis));
    if (Fragment::pairedAxis(input.type) == axis) {
      Values pairs;
      for (size_t i = 0; i < own.size(); i += 2)
        pairs.push_back(b.pack({own[i], own[i + 1]}));
      own = b.unpack(combineAll(pairs, combine));
    }
    Value total = combineAll(own, combine);
    // Layout assignment has put every digit that crosses warps into the parts.
    for (warp::Digit digit : warp::digitsOf(axis))
      if (!digit.isRegister() && !(parts && llvm::is_contained(warp::digitsOf(parts), digit)))
        for (int64_t step = 1; step < digit.size; step *= 2)
          total = combine(total, b.shuffle(total, NVVM::ShflKind::bfly, step * digit.threadStride));
    result.elements[element] = total;
  }
  return result.carried(b);
}

static Values lowerSpeculate(Emitter &b, SpeculateOp op, Operands<SpeculateOp> operands) {
  // LLVM would put off rounding until after the branch, and so keep twice the registers alive.
  Values guesses;
  for (auto [type, guess] : llvm::zip_equal(op.getResultTypes(), operands.getGuesses()))
    guesses.append(Fragment::pairedAxis(type) ? b.pin(guess) : Values(guess));

  Value doubt = combineAll(llvm::to_vector(operands.getDoubt()),
                           [&](Value x, Value y) { return emitFunction(b, Function::Or, {x, y}); });
  doubt = NVVM::VoteSyncOp::create(b, b.getI1Type(), b.i32(-1), doubt, NVVM::VoteSyncKind::any);
  doubt = LLVM::ExpectOp::create(b, doubt, b.zero(b.getI1Type()));

  auto branch = scf::IfOp::create(b, ValueRange(guesses).getTypes(), doubt, /*addThenBlock=*/false,
                                  /*addElseBlock=*/true);
  b.rewriter.inlineRegionBefore(op.getRegion(), branch.getThenRegion(),
                                branch.getThenRegion().end());
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, guesses);
  return branch.getResults();
}

static void lowerYield(Emitter &b, YieldOp, Operands<YieldOp> operands) {
  Values values;
  for (ValueRange value : operands.getValues())
    llvm::append_range(values, value);
  scf::YieldOp::create(b, values);
}

static Values lowerPoison(Emitter &b, ub::PoisonOp op, Operands<ub::PoisonOp>) {
  SmallVector<Type> types;
  convertType(op.getType(), types);
  return llvm::map_to_vector(types,
                             [&](Type type) -> Value { return LLVM::PoisonOp::create(b, type); });
}

void addValuePatterns(Patterns &patterns) {
  patterns.add(lowerConstant);
  patterns.add(lowerPositions);
  patterns.add(lowerMap);
  patterns.add(lowerBetween);
  patterns.add(lowerCast);
  patterns.add(lowerBroadcast);
  patterns.add(lowerReduce);
  patterns.add(lowerSpeculate);
  patterns.add(lowerYield);
  patterns.add(lowerPoison);
}

} // namespace attile::lowering
