#include "compiler/schedule/Sends.h"

#include "compiler/analysis/Aliasing.h"
#include "compiler/schedule/Boxes.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

using warp::SendOp;

static void replaceBySend(StoreOp store, Box &box, bool transposed) {
  tile::Builder b(store);
  Value value = store.getValue();
  auto buffer = operandBuffer(box.rows(), box.columns(), elementOf(value), false);
  int64_t boxRows = SendOp::kRowsPerWarp, swizzle = buffer.getSwizzle();
  int64_t panels = std::min(scheduleOf(store).send, buffer.getPanels());
  if (transposed) {
    boxRows = box.rows().getSize();
    swizzle = SendOp::kRowsPerWarp * buffer.getElementBytes();
    panels = boxRows / SendOp::kRowsPerWarp;
  }

  // The copy engine does not stop at the end of a sequence inside the tensor.
  Value stray = box.firstStrayRow(b);
  if (stray && store.getAdd())
    value = b.select(b.lt(b.positions(b.i32(0), box.rows()), stray), value, 0.F);
  scf::IfOp branch;
  if (stray && !store.getAdd()) {
    branch = scf::IfOp::create(b, b.eq(stray, box.rows().getSize()), /*withElseRegion=*/true);
    b.setInsertionPointToStart(branch.thenBlock());
  }
  auto send = SendOp::create(b, value, box.createMap(boxRows, swizzle), box.coordinates(b),
                             box.rowCoordinate(), swizzle, panels, store.getAdd(), transposed);
  send->setAttr(kSentRowsAttr, (transposed ? box.columns() : box.rows()).getName());
  if (branch)
    store->moveBefore(branch.elseYield());
  else
    store.erase();
}

void sendAccumulators(warp::BlockOp block, const GridAxes &axes, IntegerRanges &ranges) {
  SmallVector<StoreOp> stores;
  block.walk([&](StoreOp store) { stores.push_back(store); });
  bool sendsAny = false;
  for (StoreOp store : stores) {
    Type type = store.getValue().getType(), element = elementOf(type);
    const auto *product = llvm::find_if(axes.products(), [&](const Product &it) {
      return findAxis(type, it.rows) && findAxis(type, it.columns);
    });
    std::optional<Box> box = Box::ofStore(store, ranges);
    if (!box || product == axes.products().end() || needsOrdering(store) ||
        findAxis(type, product->columns).getSize() % 16 != 0)
      continue;
    const bool transposed = box->rows().getName() != product->rows;
    const bool fits = isa<Float32Type, Float16Type, BFloat16Type>(element) &&
                      (!transposed || box->rows().getSize() <= warp::kMmaMaxColumns);
    if (fits)
      replaceBySend(store, *box, transposed);
    sendsAny |= fits;
  }
  if (sendsAny) {
    OpBuilder b = OpBuilder::atBlockEnd(block.getBody());
    warp::DrainOp::create(b, block.getLoc());
  }
}

} // namespace attile
