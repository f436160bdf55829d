#include "compiler/analysis/Masks.h"

#include "compiler/analysis/Slices.h"
#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Analysis/TopologicalSortUtils.h>
#include <mlir/IR/IRMapping.h>

#include <map>

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile {
namespace {

constexpr Scalar kMinusInfinity = -INFINITY;

Scalar zeroOf(Value value) { return identityOf(Add, elementOf(value)); }

/// Works back from what a loop accumulates to the conditions of its masks.
class Tracer {
public:
  explicit Tracer(HoistingBuilder builder)
      : b(builder), loop(b.getLoop()), always(b.boolean(true)), never(b.boolean(false)) {}

  NeededPositions trace(const LoopInfo &info) {
    Value needed = never;
    for (OnlineSoftmaxOp softmax : loop.getOps<OnlineSoftmaxOp>())
      needed = b.either(needed, differs(softmax.getScores(), kMinusInfinity));
    if (isAlways(needed))
      note("a softmax also sees the scores that it rejects");
    for (const LoopVariable &variable : info.variables)
      for (OpOperand *update : variable.updates)
        if (variable.kind != Accumulation::Lse)
          needed = b.either(needed, changesVariable(*update));
    loop.getBody()->walk([&](Operation *op) { needed = b.either(needed, hasEffect(op)); });
    note("an accumulator also receives terms that it does not mask");
    return {needed, obstacle};
  }

private:
  static bool isAlways(Value condition) { return integerOf(condition) == 1; }
  bool hasAxis(Value value) { return !!findAxis(value.getType(), loop.getAxis().getName()); }

  /// The first obstacle is the most specific.
  void note(StringRef reason) { obstacle = obstacle.empty() ? reason : obstacle; }

  Value changesVariable(OpOperand &update) {
    if (auto mma = dyn_cast<MmaOp>(update.getOwner()))
      return product(mma.getLhs(), mma.getRhs());
    auto map = dyn_cast<MapOp>(update.getOwner());
    if (!map || !llvm::is_contained({Add, Sub, Min, Max, MaxNumber, And, Or}, map.getFunction()))
      return always;
    Value term = map.getOperand(1 - update.getOperandNumber());
    const Function f = map.getFunction() == Sub ? Add : map.getFunction();
    return differs(term, identityOf(f, elementOf(term)));
  }

  Value hasEffect(Operation *op) {
    if (op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() || isa<LoadOp>(op) ||
        isMemoryEffectFree(op))
      return never;
    if (auto store = dyn_cast<StoreOp>(op);
        store && (store.getAdd() || op->hasAttr(kOverZerosAttr)))
      return differs(store.getValue(), zeroOf(store.getValue()));
    note("the loop stores or asserts");
    return always;
  }

  /// A condition that holds wherever `value` may differ from `neutral`. If the loop's axis has been
  /// reduced away, it holds somewhere in the tile.
  Value differs(Value value, Scalar neutral) {
    if (std::optional<Scalar> constant = constantOf(value))
      return *constant == neutral ? never : always;
    if (loop.isDefinedOutsideOfLoop(value) || !value.getDefiningOp() || depth > kDeepestMask)
      return always;
    const std::pair key(value.getAsOpaquePointer(), neutral);
    if (auto found = known.find(key); found != known.end())
      return found->second;
    const llvm::SaveAndRestore deeper(depth, depth + 1);
    Value condition = compute(cast<OpResult>(value), neutral);
    return known[key] = condition;
  }

  /// A reduced value that is spread over the axis again differs at other positions than its source.
  Value operandDiffers(Value user, Value operand, Scalar neutral) {
    if (hasAxis(user) && !hasAxis(operand) && !constantOf(operand))
      return always;
    return differs(operand, neutral);
  }

  Value compute(OpResult value, Scalar neutral) {
    Operation *op = value.getOwner();
    const bool isZero = neutral == zeroOf(value);
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return !reduce.getPartsAxis() && (isZero || reduce.getFunction() != Add)
                 ? differs(reduce.getInput(), neutral)
                 : always;
    if (elementOf(value).isInteger(1))
      return visible(value, isZero);
    if (auto map = dyn_cast<MapOp>(op))
      return ofMap(map, neutral);
    if (isa<BroadcastOp, PaddedOp>(op))
      return operandDiffers(value, op->getOperand(0), neutral);
    if (auto conversion = dyn_cast<CastOp>(op)) {
      Value input = conversion.getInput();
      if (isZero)
        return differs(input, zeroOf(input));
      // 8-bit floats saturate.
      const bool keepsInfinity = neutral == kMinusInfinity && isa<FloatType>(elementOf(input)) &&
                                 elementOf(value).getIntOrFloatBitWidth() > 8;
      return keepsInfinity ? differs(input, neutral) : always;
    }
    if (auto mma = dyn_cast<MmaOp>(op); mma && isZero)
      return b.either(product(mma.getLhs(), mma.getRhs()),
                      mma.getAcc() ? operandDiffers(value, mma.getAcc(), neutral) : never);
    // Weights are 0 where scores are `-inf`, and `trace` needs every other position anyway.
    if (auto softmax = dyn_cast<OnlineSoftmaxOp>(op))
      return isZero && op->getParentOp() == loop && value == softmax.getWeights() ? never : always;
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return choice(branch.getCondition(),
                    differs(branch.thenYield().getOperand(value.getResultNumber()), neutral),
                    differs(branch.elseYield().getOperand(value.getResultNumber()), neutral));
    return always;
  }

  Value ofMap(MapOp map, Scalar neutral) {
    const Function f = map.getFunction();
    Value x = map.getInputs().front(), y = map.getInputs().back();
    auto side = [&](Value operand) { return operandDiffers(map, operand, neutral); };
    if (f == Select)
      return choice(x, side(map.getOperand(1)), side(y));
    if (f == Min || f == Max || f == MaxNumber || f == Detach)
      return b.either(side(x), side(y));
    if (neutral == zeroOf(map)) {
      if (f == Add || f == Sub || f == Neg || f == Abs)
        return b.either(side(x), side(y));
      if (f == Mul)
        return product(x, y);
      if (f == Div)
        return b.either(side(x), mayFail(y, Gt, 0, /*ofMagnitude=*/true));
      return f == Exp || f == Exp2 || f == Sigmoid ? differs(x, kMinusInfinity) : always;
    }
    if (neutral != kMinusInfinity || (f != Add && f != Sub && f != Mul && f != Div))
      return always;
    if ((f == Add || f == Mul) && isAlways(side(x)))
      std::swap(x, y);
    if (isAlways(side(x)))
      return always;
    Value spoilt = f == Mul   ? mayFail(y, Gt, 0)
                   : f == Div ? b.either(mayFail(y, Gt, 0), mayFail(y, Lt, INFINITY))
                              : mayExceed(y, 0x1p127F, /*allowMinusInfinity=*/f == Add);
    if (isAlways(spoilt))
      note("later arithmetic may turn its -inf into NaN or +inf; apply the mask last");
    return b.either(side(x), spoilt);
  }

  Value product(Value x, Value y) {
    if (hasAxis(x) && hasAxis(y))
      return b.both(differs(x, zeroOf(x)), differs(y, zeroOf(y)));
    if (hasAxis(y) || (!hasAxis(x) && isAlways(differs(x, zeroOf(x)))))
      return differs(y, zeroOf(y));
    return differs(x, zeroOf(x));
  }

  Value choice(Value condition, Value ifTrue, Value ifFalse) {
    if (isAlways(ifTrue) && isAlways(ifFalse))
      return always;
    // With one side unmasked, `c or (not c and x)` is simply `c or x`.
    if (isAlways(ifTrue))
      return b.either(visible(condition, true), ifFalse);
    if (isAlways(ifFalse))
      return b.either(visible(condition, false), ifTrue);
    return b.either(b.both(visible(condition, true), ifTrue),
                    b.both(visible(condition, false), ifFalse));
  }

  /// Whether `condition` may equal `truth`, as a value that the end of the body can see.
  Value visible(Value condition, bool truth) {
    bool isHidden = false;
    OpBuilder builder(loop.getBody()->getTerminator());
    auto isNested = [&](Value value) {
      return loop.getRegion().isProperAncestor(value.getParentRegion());
    };
    IRMapping copies;
    Value copy = cloneSlice(builder, condition, copies, [&](Operation *op) {
      return isa<MapOp, CastOp, BroadcastOp, PositionsOp, LoadOp>(op) && isNested(op->getResult(0));
    });
    for (auto [original, clone] : copies.getOperationMap())
      isHidden |= llvm::any_of(clone->getOperands(), isNested);
    if (isHidden || isNested(copy))
      return always;
    return truth ? copy : b.invert(copy);
  }

  /// Whether `f(value, limit)` may be false. Only a scalar from before the loop can be tested.
  Value mayFail(Value value, Function f, float limit, bool ofMagnitude = false) {
    if (!axesOf(value).empty() || !loop.isDefinedOutsideOfLoop(value))
      return always;
    Value tested = ofMagnitude ? b.map(Abs, value) : value;
    return b.invert(b.map(f, {tested, b.constant(limit, value.getType())}));
  }

  /// Whether a bias may be NaN or larger than `limit` in magnitude.
  Value mayExceed(Value bias, float limit, bool allowMinusInfinity = false) {
    if (axesOf(bias).empty())
      return mayFail(bias, Le, limit, !allowMinusInfinity);
    if (++biasSteps > kDeepestMask)
      return always;
    if (auto broadcast = bias.getDefiningOp<BroadcastOp>())
      return mayExceed(broadcast.getInput(), limit, allowMinusInfinity);
    if (auto conversion = bias.getDefiningOp<CastOp>()) {
      const IntegerRange range = b.getRanges().get(conversion.getInput());
      const bool isInteger = isa<IntegerType>(elementOf(conversion.getInput()));
      const float most = std::max(-static_cast<float>(range.lo), static_cast<float>(range.hi));
      return isInteger && most <= limit ? never : always;
    }
    auto map = bias.getDefiningOp<MapOp>();
    if (!map)
      return always;
    const Function f = map.getFunction();
    if (!llvm::is_contained({Select, Add, Sub, Mul, Neg, Abs, Min, Max}, f))
      return always;
    const float each = f == Mul ? std::sqrt(limit) : f == Add || f == Sub ? limit / 2 : limit;
    Value exceeds = never;
    for (Value operand : map.getInputs().drop_front(f == Select))
      exceeds = b.either(exceeds, mayExceed(operand, each, allowMinusInfinity && f == Select));
    return exceeds;
  }

  HoistingBuilder b;
  ForOp loop;
  Value always, never;
  StringRef obstacle;
  std::map<std::pair<void *, Scalar>, Value> known;
  unsigned depth = 0, biasSteps = 0;
};

} // namespace

std::optional<Mask> matchMask(Operation *op, ForOp loop) {
  auto select = dyn_cast_if_present<MapOp>(op);
  if (!select || select.getFunction() != Select || op->getParentOfType<ForOp>() != loop ||
      !findAxis(select.getOperand(0).getType(), loop.getAxis().getName()))
    return std::nullopt;
  Value condition = select.getOperand(0), first = select.getOperand(1), last = select.getOperand(2);
  if (floatOf(last) && floatOf(first) != -INFINITY)
    return Mask{condition, first, true, *floatOf(last)};
  if (floatOf(first))
    return Mask{condition, last, false, *floatOf(first)};
  return std::nullopt;
}

Value cloneSlice(OpBuilder &builder, Value value, IRMapping &copies,
                 function_ref<bool(Operation *)> shouldClone) {
  SetVector<Operation *> slice;
  for (SmallVector<Value> pending{value}; !pending.empty();) {
    Value input = pending.pop_back_val();
    Operation *op = input.getDefiningOp();
    if (op && !copies.contains(input) && shouldClone(op) && slice.insert(op))
      llvm::append_range(pending, inputsOf(op));
  }
  for (Operation *op : topologicalSort(slice))
    builder.clone(*op, copies);
  return copies.lookupOrDefault(value);
}

Value rebuild(tile::Builder &b, Operation *op, ArrayRef<Value> operands) {
  if (isa<BroadcastOp>(op))
    return operands[0];
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(typeOver(unionOfAxes(copy->getOperandTypes()), elementOf(result)));
  return result;
}

NeededPositions findNeededPositions(const LoopInfo &info, HoistingBuilder builder) {
  return Tracer(builder).trace(info);
}

} // namespace attile
