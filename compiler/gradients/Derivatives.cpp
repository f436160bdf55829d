#include "compiler/gradients/Derivatives.h"

#include <numbers>

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile::gradients {
namespace {

using Primal = function_ref<Value(Value)>;

/// A tie is shared, except with a constant: the bounds of a clamp let the gradient pass.
Adjoint ofExtreme(tile::Builder &b, Function f, Value own, Value other, const Adjoint &g) {
  const Adjoint chosen = g.onlyWhere({b.map(f == Min ? Gt : Lt, {own, other}), false});
  return floatOf(other) ? chosen : chosen.times(b, b.select(b.eq(own, other), 0.5F, 1.F));
}

Adjoint ofMap(tile::Builder &b, MapOp op, unsigned position, const Adjoint &g, Primal primal) {
  const Function f = op.getFunction();
  const auto inputs = llvm::map_to_vector(op.getInputs(), primal);
  const Value x = inputs[position], y = primal(op);
  const Value other = inputs[inputs.size() > 1 && position == 0 ? 1 : 0];
  auto inverse = [&](Value it) { return b.map(Div, {1.F, it}); };
  auto aboveMinusInfinity = [&](const Adjoint &it) {
    return axesOf(x).empty() || !isFinite(x) ? it.onlyWhere({b.eq(x, -INFINITY), false}) : it;
  };
  switch (f) {
  case Add: return g;
  case Sub: return position == 0 ? g : g.times(b, -1.F);
  case Neg: return g.times(b, -1.F);
  case Mul: return g.times(b, other);
  case Fma: return position == 2 ? g : g.times(b, other);
  case Div:
    return position == 0 ? g.times(b, inverse(other))
                         : g.times(b, b.map(Div, {y, x})).times(b, -1.F);
  case Mod:
    return position == 0 ? g.onlyWhere({b.eq(other, 0.F), false})
                         : g.times(b, b.floorDiv(other, x)).times(b, -1.F);
  case Pow: {
    const Adjoint kept =
        floatOf(other).value_or(0) != 0 ? g : g.onlyWhere({b.eq(other, 0.F), false});
    return position == 0 ? kept.times(b, b.map(Pow, {x, b.sub(other, 1.F)})).times(b, other)
                         : kept.times(b, y).times(b, b.map(Log, {other}));
  }
  case Abs: return g.times(b, b.select(b.lt(x, 0.F), -1.F, b.select(b.lt(0.F, x), 1.F, 0.F)));
  case Min:
  case Max: return ofExtreme(b, f, x, other, g);
  case Select: return g.onlyWhere({inputs[0], position == 1});
  case Exp: return aboveMinusInfinity(g.times(b, y));
  case Exp2: return aboveMinusInfinity(g.times(b, y).times(b, std::numbers::ln2));
  case Expm1: return aboveMinusInfinity(g.times(b, b.map(Exp, {x})));
  case Log: return g.times(b, inverse(x));
  case Log2: return g.times(b, inverse(x)).times(b, std::numbers::log2e);
  case Log1p: return g.times(b, inverse(b.add(x, 1.F)));
  case Sqrt: return g.times(b, inverse(y)).times(b, 0.5F);
  case Rsqrt: return g.times(b, b.mul(b.mul(y, y), y)).times(b, -0.5F);
  case Tanh:
  case TanhRough: return g.times(b, b.map(Fma, {b.map(Neg, {y}), y, 1.F}));
  case Sigmoid: return aboveMinusInfinity(g.times(b, b.map(Fma, {b.map(Neg, {y}), y, y})));
  case Softplus: return aboveMinusInfinity(g.times(b, b.map(Sigmoid, {x})));
  case Erf:
    return g.times(b, b.map(Exp, {b.mul(b.map(Neg, {x}), x)}))
        .times(b, 2 * std::numbers::inv_sqrtpi);
  case Sin: return g.times(b, b.map(Cos, {x}));
  case Cos: return g.times(b, b.map(Sin, {x})).times(b, -1.F);
  case LogAddExp:
    return g.times(b, b.map(Sigmoid, {b.sub(x, other)})).onlyWhere({b.eq(x, -INFINITY), false});
  default: llvm_unreachable("this function carries no gradient, or only later passes make it");
  }
}

Adjoint ofReduce(tile::Builder &b, ReduceOp op, const Adjoint &g, Primal primal) {
  Adjoint spread = g.fittedTo(b, axesOf(op.getInput()));
  if (op.getFunction() == Add)
    return spread;
  Value attains = b.eq(primal(op.getInput()), primal(op));
  Value ties = b.reduce(Add, b.cast(attains, b.getF32Type()), op.getAxisAttr());
  return spread.times(b, b.map(Div, {1.F, ties})).onlyWhere({attains});
}

Adjoint ofCumsum(tile::Builder &b, CumsumOp op, const Adjoint &g) {
  return g.through(b, op.getAxisAttr(), [&](Value terms) {
    Value upTo = CumsumOp::create(b, terms.getType(), terms, op.getAxisAttr());
    return b.add(b.sub(b.reduce(Add, terms, op.getAxisAttr()), upTo), terms);
  });
}

/// The gradient is rounded once, to the type of the forward product's operands.
Adjoint ofProduct(tile::Builder &b, Value own, Value other, const Adjoint &g) {
  Axes summed = llvm::filter_to_vector<4>(
      axesOf(other), [&](AxisAttr axis) { return !llvm::is_contained(axesOf(own), axis); });
  if (summed.empty())
    return g.fittedTo(b, axesOf(own)).times(b, b.cast(other, b.getF32Type()));
  std::ranges::stable_partition(summed, [](AxisAttr axis) { return !axis.isSized(); });
  Type element = elementOf(other).getIntOrFloatBitWidth() == 8 ? b.getBF16Type() : elementOf(other);
  StringAttr depth = summed.front().getName();
  return g.through(b, depth, [&](Value gradient) -> Value {
    return MmaOp::create(b, b.cast(gradient, element), b.cast(other, element), depth);
  });
}

} // namespace

Adjoint pullBack(tile::Builder &b, OpOperand &operand, const Adjoint &gradient, Primal primal) {
  const unsigned position = operand.getOperandNumber();
  return TypeSwitch<Operation *, Adjoint>(operand.getOwner())
      .Case([&](MapOp op) { return ofMap(b, op, position, gradient, primal); })
      .Case([&](ReduceOp op) { return ofReduce(b, op, gradient, primal); })
      .Case([&](CumsumOp op) { return ofCumsum(b, op, gradient); })
      .Case([&](MmaOp op) {
        return position == 2
                   ? gradient
                   : ofProduct(b, operand.get(), primal(op->getOperand(1 - position)), gradient);
      })
      .Case<CastOp, BroadcastOp>([&](auto) { return gradient; })
      .DefaultUnreachable("not an op that computes one float");
}

bool carriesGradient(OpOperand &operand) {
  auto map = dyn_cast<MapOp>(operand.getOwner());
  return map ? !llvm::is_contained({Detach, Floor, Ceil, FloorDiv}, map.getFunction())
             : !isa<StatisticsOp>(operand.getOwner());
}

} // namespace attile::gradients
