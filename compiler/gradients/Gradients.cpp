#include "compiler/gradients/Gradients.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/HostValues.h"
#include "compiler/frontend/Frontend.h"
#include "compiler/gradients/LoopBuilding.h"
#include "compiler/gradients/Reverse.h"
#include "compiler/gradients/Saves.h"
#include "compiler/gradients/Steps.h"

using namespace mlir;
using namespace attile::tile;
using namespace attile::gradients;

namespace attile {
namespace {

tile::TensorType typeOf(Value tensor) { return cast<tile::TensorType>(tensor.getType()); }

SmallVector<Value> resultsOf(func::FuncOp kernel) {
  return kernel.front().getTerminator()->getOperands();
}

SmallVector<Value> wantedArguments(func::FuncOp kernel, const GradientRequest &request) {
  return llvm::map_to_vector(request.wanted, [&](size_t position) -> Value {
    return *llvm::find_if(kernel.getArguments(), [&](Value argument) {
      return parameterOf(argument) == static_cast<int64_t>(position);
    });
  });
}

Value addArgument(func::FuncOp kernel, Type type, DictionaryAttr attributes = {}) {
  // This only fails for a kind of function that cannot have the type.
  (void)kernel.insertArgument(kernel.getNumArguments(), type, attributes, kernel.getLoc());
  return kernel.getArguments().back();
}

LogicalResult checkLoads(func::FuncOp backward) {
  return failure(backward
                     .walk([](LoadOp load) {
                       auto store = load->getAttrOfType<LocationAttr>(kOverwrittenAttr);
                       if (!store)
                         return WalkResult::advance();
                       InFlightDiagnostic error =
                           emitError(store, "this cannot be differentiated: it may overwrite "
                                            "values that the gradient needs");
                       error.attachNote() << "store to a new tensor instead";
                       error.attachNote(load.getLoc()) << "they are loaded here";
                       return WalkResult::interrupt();
                     })
                     .wasInterrupted());
}

/// The allocations that the backward pass reads if every result has a gradient. Only deriving that
/// pass, on a copy, can tell.
FailureOr<SmallVector<Value>> findSaved(func::FuncOp kernel, const GradientRequest &request) {
  IRMapping copies;
  OwningOpRef<func::FuncOp> copy = kernel.clone(copies);
  Draft draft(*copy, request.arguments);
  Reverse reverse(draft, wantedArguments(*copy, request));
  for (Value result : resultsOf(*copy))
    reverse.addIncoming(result, addArgument(*copy, result.getType()));
  if (failed(reverse.run()))
    return failure();

  // Returning the allocations keeps them through the clean-up.
  SmallVector<Value> allocations, kept = resultsOf(*copy);
  for (AllocOp allocation : kernel.getOps<AllocOp>()) {
    allocations.push_back(allocation);
    kept.push_back(copies.lookup(allocation.getResult()));
  }
  draft.setResults(kept);
  draft.cleanUp();
  if (failed(checkLoads(*copy)))
    return failure();
  llvm::erase_if(allocations, [&](Value it) { return copies.lookup(it).hasOneUse(); });
  return allocations;
}

/// Declares `parameter`, which must be like the tensor `model` of the forward pass.
FailureOr<Value> declare(const AddedParameter &parameter, Value model, bool isGradient,
                         Draft &draft) {
  auto type = dyn_cast_if_present<tile::TensorType>(parameter.type);
  const tile::TensorType expected = typeOf(model);
  if (!type || type.getRank() != expected.getRank() ||
      (isGradient ? !isa<FloatType>(type.getElementType())
                  : type.getElementType() != expected.getElementType()))
    return emitError(draft.kernel.getLoc())
           << "'" << parameter.name << "' must be a tensor of rank " << expected.getRank()
           << (isGradient ? " with floats in it, or None" : ", as the forward pass saved it");
  tile::Builder b = draft.host();
  b.setLoc(draft.kernel.getLoc());
  Value argument = addArgument(
      draft.kernel, type,
      b.getDictionaryAttr(
          {{kNameAttr, b.getStringAttr(parameter.name)},
           {kParameterAttr, b.getI64IntegerAttr(static_cast<int64_t>(parameter.position))}}));
  for (auto [size, given] : llvm::zip_equal(draft.shapeOf(model), draft.shapeOf(argument)))
    AssertOp::create(
        b, b.eq(size, given),
        ("the shape of '" + parameter.name + "' disagrees with the forward pass").str(),
        ValueRange{size, given});
  return argument;
}

/// Gives a backward pass that is right, but slow.
LogicalResult mirror(Draft &draft, const GradientRequest &request, ArrayRef<Value> saved,
                     ArrayRef<AddedParameter> added) {
  const SmallVector<Value> results = resultsOf(draft.kernel);
  if (added.size() != saved.size() + results.size())
    return emitError(draft.kernel.getLoc())
           << "for these arguments, the forward pass has " << results.size()
           << " results and saves " << saved.size() << " tensors";
  Reverse reverse(draft, wantedArguments(draft.kernel, request));
  SmallVector<Value> given;
  for (auto [parameter, model] : llvm::zip(added, llvm::concat<const Value>(saved, results))) {
    const bool isGradient = given.size() == saved.size();
    if (isGradient && !parameter.type)
      continue;
    const FailureOr<Value> argument = declare(parameter, model, isGradient, draft);
    if (failed(argument))
      return failure();
    if (isGradient)
      reverse.addIncoming(model, *argument);
    else
      given.push_back(*argument);
  }
  if (failed(reverse.run()))
    return failure();
  for (auto [allocation, argument] : llvm::zip_equal(saved, given))
    Value(allocation).replaceAllUsesWith(argument);
  draft.cleanUp();
  llvm::for_each(topGridsOf(draft.kernel), makeAxesUnique);
  return success();
}

} // namespace

LogicalResult deriveForward(func::FuncOp kernel, const GradientRequest &request) {
  Draft draft(kernel, request.arguments);
  addSaves(draft);
  const FailureOr<SmallVector<Value>> saved = findSaved(kernel, request);
  if (failed(saved))
    return failure();
  SmallVector<Value> results = resultsOf(kernel);
  llvm::append_range(results, *saved);
  draft.setResults(results);
  kernel->setAttr(kSavedAttr, draft.host().getI64IntegerAttr(std::ssize(*saved)));
  draft.finish();
  return success();
}

LogicalResult deriveBackward(func::FuncOp kernel, const GradientRequest &request,
                             ArrayRef<AddedParameter> added, bool deterministic) {
  Draft draft(kernel, request.arguments);
  addSaves(draft);
  const FailureOr<SmallVector<Value>> saved = findSaved(kernel, request);
  if (failed(saved) || failed(mirror(draft, request, *saved, added)))
    return failure();
  specializeSubscripts(draft);
  regroup(draft, deterministic);
  accumulate(draft);
  if (deterministic && failed(makeOrderFree(draft)))
    return failure();
  settleBuffers(draft, llvm::map_to_vector(wantedArguments(kernel, request), [](Value tensor) {
                  return typeOf(tensor).getElementType();
                }));
  draft.finish();
  kernel.setName((kernel.getName() + "_backward").str());
  kernel->setAttr(kReturnsTupleAttr, UnitAttr::get(kernel.getContext()));
  return success();
}

} // namespace attile
