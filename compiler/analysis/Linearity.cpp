#include "compiler/analysis/Linearity.h"

#include "compiler/analysis/Dependence.h"
#include "dialects/tile/Scalar.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

static Linearity linearityOf(Function f, unsigned position) {
  using enum Linearity;
  switch (f) {
  case Function::Add:
  case Function::Sub: return Addend;
  case Function::Select: return position == 0 ? None : Addend;
  case Function::Mul:
  case Function::Neg:
  case Function::Detach: return Factor;
  case Function::Div: return position == 0 ? Factor : None;
  default: return None;
  }
}

Linearity linearityOf(OpOperand &use) {
  using enum Linearity;
  if (!forwardedTo(use).empty())
    return Addend;
  return llvm::TypeSwitch<Operation *, Linearity>(use.getOwner())
      .Case([&](MapOp op) { return linearityOf(op.getFunction(), use.getOperandNumber()); })
      .Case([&](MmaOp) { return use.getOperandNumber() == 2 ? Addend : Factor; })
      .Case([](ReduceOp op) { return op.getFunction() == Function::Add ? Factor : None; })
      .Case([](CastOp op) {
        Type from = elementOf(op.getInput()), to = elementOf(op.getType());
        return isa<FloatType>(to) || (isa<IntegerType>(from) && !to.isInteger(1)) ? Factor : None;
      })
      .Case<BroadcastOp, CumsumOp, PaddedOp>([](auto) { return Factor; })
      .Default(None);
}

SmallVector<OpOperand *, 3> addendsOf(Value value) {
  SmallVector<OpOperand *, 3> addends = forwardedFrom(value);
  if (Operation *op = value.getDefiningOp(); op && addends.empty())
    for (OpOperand &operand : op->getOpOperands())
      if (linearityOf(operand) == Linearity::Addend)
        addends.push_back(&operand);
  return addends;
}

StringAttr combinedAxisOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, StringAttr>(op)
      .Case<ReduceOp, CumsumOp, MmaOp>([](auto typed) { return typed.getAxisAttr(); })
      .Default(nullptr);
}

bool isZero(Value value) { return integerOf(value) == 0 || floatOf(value) == 0.F; }

} // namespace attile
