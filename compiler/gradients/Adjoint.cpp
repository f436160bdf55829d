#include "compiler/gradients/Adjoint.h"

#include "compiler/analysis/Slices.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {

static Value allOf(tile::Builder &b, ArrayRef<Condition> conditions) {
  Value all = b.boolean(true);
  for (auto [test, truth] : conditions)
    all = b.both(all, truth ? test : b.invert(test));
  return all;
}

Value masked(tile::Builder &b, Value value, ArrayRef<Condition> conditions) {
  return conditions.empty() ? value : b.select(allOf(b, conditions), value, 0.F);
}

bool isFinite(Value value) {
  using enum Function;
  auto isFollowed = [](Operation *op) {
    return !isa<MmaOp>(op) && op->getNumResults() > 0 &&
           isa<FloatType>(elementOf(op->getResult(0)));
  };
  return llvm::all_of(sliceOf(value, isFollowed), [](Operation *op) {
    if (!makesTile(op))
      return std::isfinite(floatOf(op->getResult(0)).value_or(0));
    auto map = dyn_cast<MapOp>(op);
    return map ? llvm::is_contained({Add, Sub, Mul, Fma, Neg, Abs, Min, Max, Select, Tanh,
                                     TanhRough, Sigmoid, Erf, Sin, Cos},
                                    map.getFunction())
               : isa<CastOp, BroadcastOp>(op);
  });
}

Adjoint Adjoint::keepingZeros(tile::Builder &b, Value value) {
  return Adjoint(value, Condition{b.map(Function::Ne, {value, 0.F})});
}

Adjoint Adjoint::sumOf(tile::Builder &b, ArrayRef<Adjoint> terms) {
  if (terms.size() == 1)
    return terms.front();
  const Adjoint &first = terms.front();
  const bool sharesFactor =
      llvm::all_of(terms, [&](const Adjoint &term) { return term.factor == first.factor; });
  auto shared = llvm::to_vector(llvm::concat<const Condition>(first.applied, first.pending));
  Value total;
  for (const Adjoint &term : terms) {
    Value addend = sharesFactor ? term.unscaled(b) : term.asAddend(b);
    total = total ? b.add(total, addend) : addend;
    llvm::erase_if(shared, [&](Condition condition) { return !term.has(condition); });
  }
  Adjoint sum = shared.empty() && llvm::all_of(terms, std::mem_fn(&Adjoint::hasConditions))
                    ? keepingZeros(b, total)
                    : Adjoint(total, shared);
  sum.factor = sharesFactor ? first.factor : Value();
  return sum;
}

/// A product takes the factor into an operand that it computes, so that it can share an
/// accumulator.
Value Adjoint::asAddend(tile::Builder &b) const {
  auto product = value.getDefiningOp<MmaOp>();
  if (!product || !factor || !pending.empty())
    return get(b);
  Value sides[] = {product.getLhs(), product.getRhs()};
  for (Value &side : sides)
    if (auto rounding = side.getDefiningOp<CastOp>(); rounding &&
                                                      elementOf(rounding.getInput()).isF32() &&
                                                      rounding.getInput().getDefiningOp<MapOp>()) {
      side = b.cast(b.mul(rounding.getInput(), factor), elementOf(side));
      return MmaOp::create(b, sides[0], sides[1], product.getAxisAttr());
    }
  return get(b);
}

bool Adjoint::has(Condition condition) const {
  return llvm::is_contained(applied, condition) || llvm::is_contained(pending, condition);
}

Adjoint Adjoint::times(tile::Builder &b, tile::Builder::Operand derivative) const {
  Value by = derivative.value ? derivative.value : b.constant(derivative.number, b.getF32Type());
  // A scalar condition may be there to keep an infinite scalar out.
  auto isScalar = [](Condition condition) { return axesOf(condition.test).empty(); };
  const bool waits =
      axesOf(by).empty() &&
      (!derivative.value || (llvm::none_of(applied, isScalar) && llvm::none_of(pending, isScalar)));
  Adjoint product = *this;
  if (waits) {
    product.factor = factor ? b.mul(factor, by) : by;
  } else {
    product.value = b.mul(value, by);
    if (axesOf(by).empty() || !isFinite(by))
      product.pending.append(std::exchange(product.applied, {}));
  }
  return product;
}

Adjoint Adjoint::onlyWhere(Condition condition) const {
  Adjoint narrower = *this;
  if (!has(condition))
    narrower.pending.push_back(condition);
  return narrower;
}

Adjoint Adjoint::through(tile::Builder &b, StringAttr combined,
                         function_ref<Value(Value)> map) const {
  auto kept = llvm::to_vector(llvm::concat<const Condition>(applied, pending));
  const size_t before = kept.size();
  llvm::erase_if(kept, [&](Condition it) { return !!findAxis(it.test.getType(), combined); });
  Value mapped = map(unscaled(b));
  // Testing for zeros is cheap, except once for each score.
  const bool isSmall =
      llvm::count_if(axesOf(mapped), [](AxisAttr axis) { return !axis.isSized(); }) < 2;
  Adjoint result =
      kept.size() < before && isSmall ? keepingZeros(b, mapped) : Adjoint(mapped, kept);
  result.factor = factor;
  return result;
}

Adjoint Adjoint::fittedTo(tile::Builder &b, ArrayRef<AxisAttr> axes) const {
  Adjoint fitted = *this;
  for (AxisAttr axis : axesOf(value))
    if (!llvm::is_contained(axes, axis))
      fitted = fitted.through(b, axis.getName(), [&](Value terms) {
        return b.reduce(Function::Add, terms, axis.getName());
      });
  fitted.value = b.broadcast(fitted.value, axes);
  return fitted;
}

Value Adjoint::get(tile::Builder &b) const {
  return factor ? b.mul(unscaled(b), factor) : unscaled(b);
}

} // namespace attile::gradients
