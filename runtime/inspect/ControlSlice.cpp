#include "runtime/inspect/ControlSlice.h"

#include "compiler/analysis/HostValues.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::runtime {

ControlSlice::ControlSlice(ForOp loop, ArrayRef<Operation *> watched) : loop(loop) {
  ops.insert(loop);
  for (Operation *op : watched)
    ops.insert(op->getParentOp());
  for (size_t op = 0, value = 0; op < ops.size() || value < values.size();)
    op < ops.size() ? follow(ops[op++]) : follow(values[value++]);
}

void ControlSlice::follow(Operation *op) {
  if (!isa<func::FuncOp>(op->getParentOp()))
    ops.insert(op->getParentOp());
  auto carrier = dyn_cast<LoopLikeOpInterface>(op);
  for (OpOperand &operand : op->getOpOperands()) {
    if (carrier && carrier.getTiedLoopRegionIterArg(&operand))
      continue;
    values.insert(operand.get());
    if (isa<tile::TensorType>(operand.get().getType()) && !isa<DimOp>(op))
      read(operand.get());
  }
}

void ControlSlice::follow(Value value) {
  auto result = dyn_cast<OpResult>(value);
  Operation *op = result ? result.getOwner() : value.getParentBlock()->getParentOp();
  if (isa<func::FuncOp>(op))
    return;
  ops.insert(op);
  auto need = [&](Value source) {
    values.insert(source);
    if (isa<tile::TensorType>(source.getType()))
      read(source);
  };
  if (auto carrier = dyn_cast<LoopLikeOpInterface>(op)) {
    BlockArgument variable =
        result ? carrier.getTiedLoopRegionIterArg(result) : cast<BlockArgument>(value);
    if (OpOperand *init = carrier.getTiedLoopInit(variable))
      for (Value source :
           {Value(variable), init->get(), carrier.getTiedLoopYieldedValue(variable)->get()})
        need(source);
  } else if (result) {
    for (Region &region : op->getRegions())
      need(region.front().getTerminator()->getOperand(result.getResultNumber()));
  }
}

void ControlSlice::read(Value tensor) {
  if (!tensors.insert(tensor))
    return;
  Block &host = loop->getParentOfType<func::FuncOp>().front();
  for (Operation *user : tensor.getUsers())
    if (isa<StoreOp>(user) &&
        !host.findAncestorOpInBlock(*loop)->isBeforeInBlock(host.findAncestorOpInBlock(*user)))
      ops.insert(user);
}

SmallVector<int64_t> ControlSlice::parametersRead() const {
  SmallVector<int64_t> parameters;
  for (Value tensor : tensors)
    if (const std::optional<int64_t> parameter = parameterOf(tensor))
      parameters.push_back(*parameter);
  return parameters;
}

} // namespace attile::runtime
