#include "compiler/analysis/Aliasing.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Strips.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_ORDERACCESSES
#include "compiler/schedule/Passes.h.inc"

namespace {

template <typename Access>
void markContiguous(Access op) {
  tile::TensorType tensor = op.getTensor().getType();
  if (tensor.getUnitDim() == tile::TensorType::kNoUnitDim)
    return;
  std::optional<Strip> strip = Strip::match(op.getSubscripts()[tensor.getUnitDim()]);
  if (!strip)
    return;
  StringAttr axis = strip->axis().getName();
  op->setAttr(warp::kContiguousAttr, axis);
  const auto steps = llvm::count_if(
      op.getSubscripts(), [&](Value subscript) { return findAxis(subscript.getType(), axis); });
  const int64_t bytes = llvm::divideCeil(tensor.getElementType().getIntOrFloatBitWidth(), 8);
  if (!tensor.getAligned() || steps != 1 || !strip->startsAtMultipleOf(16 / bytes))
    return;
  op->setAttr(warp::kAlignedAttr, UnitAttr::get(op.getContext()));
  // The rows of an allocation are as long as their stride.
  if (op.getTensor().template getDefiningOp<AllocOp>() && tensor.getRank() > 1 && !strip->limit)
    op->setAttr(kWholeRunsAttr, UnitAttr::get(op.getContext()));
}

struct OrderAccesses : impl::OrderAccessesBase<OrderAccesses> {
  void runOnOperation() override {
    getOperation().walk([](LoadOp load) {
      markContiguous(load);
      if (!mayWrite(topGridOf(load), load.getTensor()))
        load->setAttr(warp::kReadOnlyAttr, UnitAttr::get(load.getContext()));
    });
    getOperation().walk([](StoreOp store) {
      markContiguous(store);
      if (!needsOrdering(store))
        return;
      tile::Builder b(store);
      warp::SyncOp::create(b);
      b.setInsertionPointAfter(store);
      warp::SyncOp::create(b);
    });
  }
};

} // namespace
} // namespace attile
