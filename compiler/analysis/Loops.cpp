#include "compiler/analysis/Loops.h"

#include "compiler/analysis/Dependence.h"
#include "compiler/analysis/Linearity.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

Accumulation accumulationBy(Function f) {
  switch (f) {
  case Function::Add: return Accumulation::Sum;
  case Function::Max:
  case Function::MaxNumber: return Accumulation::Max;
  case Function::Min: return Accumulation::Min;
  case Function::And: return Accumulation::And;
  case Function::Or: return Accumulation::Or;
  default: return Accumulation::State;
  }
}

/// What `use` does to a variable that it is given: `None` if it only passes it on.
static Accumulation accumulationBy(OpOperand &use) {
  auto map = dyn_cast<MapOp>(use.getOwner());
  if (linearityOf(use) != Linearity::Addend)
    return map ? accumulationBy(map.getFunction()) : Accumulation::State;
  if (!map)
    return isa<MmaOp>(use.getOwner()) ? Accumulation::Sum : Accumulation::None;
  if (map.getFunction() == Function::Sub && use.getOperandNumber() == 1)
    return Accumulation::State;
  return map.getFunction() == Function::Select ? Accumulation::None : Accumulation::Sum;
}

namespace {

class Classifier {
public:
  explicit Classifier(LoopLikeOpInterface loop) : loop(loop) {}

  LoopInfo run() && {
    for (BlockArgument variable : loop.getRegionIterArgs())
      info.variables.push_back(trace(variable));
    checkMemory();
    return std::move(info);
  }

private:
  LoopVariable makeScan(Operation *cause, StringRef reason) {
    if (!info.scanCause) {
      info.scanCause = cause && loop->isAncestor(cause) ? cause : loop.getOperation();
      info.scanReason = reason;
    }
    return {Accumulation::State};
  }

  /// Follows a variable through its updates, each of which makes a new version of it.
  LoopVariable trace(BlockArgument variable) {
    OpOperand *yield = loop.getTiedLoopYieldedValue(variable);
    auto softmax = yield->get().getDefiningOp<OnlineSoftmaxOp>();
    if (softmax && softmax->getParentOp() == loop && variable.use_empty())
      return {Accumulation::Lse};

    LoopVariable result;
    llvm::SetVector<Value> versions;
    versions.insert(variable);
    SmallVector<OpOperand *> merged = {yield};
    for (size_t next = 0; next < versions.size(); ++next)
      for (OpOperand &use : Value(versions[next]).getUses()) {
        Operation *user = use.getOwner();
        if (&use == yield)
          continue;
        const Accumulation kind = accumulationBy(use);
        if (kind == Accumulation::State || user == yield->getOwner())
          return makeScan(user, "reads a variable that the loop changes");
        if (kind == Accumulation::None) {
          for (Value version : resultsOf(use))
            if (versions.insert(version))
              merged.append(addendsOf(version));
          continue;
        }
        if (!versions.insert(user->getResult(0)))
          return makeScan(user, "reads a variable that the loop changes");
        if (result.kind != Accumulation::None && result.kind != kind)
          return makeScan(user, "accumulates into one variable in two different ways");
        result.kind = kind;
        result.updates.push_back(&use);
      }
    for (OpOperand *use : merged)
      if (!versions.contains(use->get()))
        return makeScan(use == yield ? use->get().getDefiningOp() : use->getOwner(),
                        "overwrites a variable instead of accumulating into it");
    return result;
  }

  void checkMemory() {
    SmallVector<StoreOp> stores;
    loop->walk([&](StoreOp store) { stores.push_back(store); });
    if (stores.empty())
      return;
    auto isWritten = [&](Value tensor, bool byAdding) {
      return llvm::any_of(stores, [&](StoreOp store) {
        return store.getAdd() == byAdding && mayBeSameTensor(store.getTensor(), tensor);
      });
    };
    loop->walk([&](LoadOp load) {
      if (isWritten(load.getTensor(), true) || isWritten(load.getTensor(), false))
        makeScan(load, "loads a tensor that the loop writes");
    });

    auto tiles = dyn_cast<ForOp>(*loop);
    const llvm::SetVector<Value> varying = dependentsOf(loop->getRegion(0).getArgument(0), loop);
    auto isOwnAxis = [&](Value subscript) {
      return varying.contains(subscript) &&
             (!tiles || findAxis(subscript.getType(), tiles.getAxis().getName()));
    };
    for (StoreOp store : stores) {
      if (store.getAdd())
        continue;
      if (llvm::none_of(store.getSubscripts(), isOwnAxis))
        makeScan(store, "stores to the same place on every step");
      else if (isWritten(store.getTensor(), true))
        makeScan(store, "stores to a tensor that the loop also adds to");
    }
  }

  LoopLikeOpInterface loop;
  LoopInfo info;
};

} // namespace

LoopInfo classifyLoop(LoopLikeOpInterface loop) { return Classifier(loop).run(); }

SmallVector<BlockArgument> accumulatorsOf(OnlineSoftmaxOp softmax) {
  auto loop = cast<ForOp>(softmax->getParentOp());
  const llvm::SetVector<Value> weighted = dependentsOf(softmax.getWeights(), loop);
  return llvm::filter_to_vector(loop.getRegionIterArgs(), [&](BlockArgument variable) {
    return weighted.contains(loop.getTiedLoopYieldedValue(variable)->get());
  });
}

float anchorOf(OnlineSoftmaxOp softmax) {
  const bool goesToE4M3 = llvm::all_of(softmax.getWeights().getUsers(), [](Operation *user) {
    return isa<CastOp>(user) && isa<Float8E4M3FNType>(elementOf(user->getResult(0)));
  });
  return goesToE4M3 && !softmax.getWeights().use_empty() ? 8 : 0;
}

} // namespace attile
