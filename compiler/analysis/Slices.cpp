#include "compiler/analysis/Slices.h"

#include <mlir/IR/IRMapping.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace attile {

SetVector<Value> inputsOf(Operation *op) {
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

SetVector<Operation *> sliceOf(ArrayRef<Value> values, function_ref<bool(Operation *)> follows) {
  SetVector<Operation *> slice;
  DenseSet<Operation *> seen;
  // A stack of our own, since chains of ops can be far deeper than the thread's.
  SmallVector<std::pair<Operation *, bool>> stack;
  auto visit = [&](ArrayRef<Value> inputs) {
    for (Value input : llvm::reverse(inputs))
      if (Operation *op = input.getDefiningOp())
        stack.emplace_back(op, false);
  };
  visit(values);
  while (!stack.empty()) {
    auto [op, hasInputs] = stack.pop_back_val();
    if (hasInputs) {
      slice.insert(op);
    } else if (seen.insert(op).second && follows(op)) {
      stack.emplace_back(op, true);
      visit(inputsOf(op).getArrayRef());
    }
  }
  return slice;
}

void sinkInto(Operation *op, function_ref<bool(Operation *)> sinks) {
  Region &body = op->getRegion(0);
  SetVector<Value> used;
  getUsedValuesDefinedAbove(body, used);
  auto b = OpBuilder::atBlockBegin(&body.front());
  IRMapping copies;
  for (Operation *source : sliceOf(used.getArrayRef(), sinks))
    b.clone(*source, copies);
  for (Value value : used)
    if (copies.contains(value))
      replaceAllUsesInRegionWith(value, copies.lookup(value), body);
}

void cloneWithoutEffects(OpBuilder &b, Operation *op, IRMapping &copies) {
  b.clone(*op, copies)->walk([](Operation *nested) {
    if (isa<tile::StoreOp, tile::AssertOp, tile::GridOp>(nested))
      nested->erase();
  });
}

bool anyInside(Operation *root, function_ref<bool(Operation *)> test) {
  auto visit = [&](Operation *op) {
    return test(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return root->walk(visit).wasInterrupted();
}

bool isScalarOnly(Operation *op) {
  return !anyInside(op, [](Operation *inner) {
    return llvm::any_of(inner->getResultTypes(), [](Type type) { return !type.isIntOrFloat(); });
  });
}

} // namespace attile
