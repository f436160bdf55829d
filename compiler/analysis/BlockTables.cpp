#include "compiler/analysis/BlockTables.h"

#include "compiler/analysis/Slices.h"
#include "dialects/tile/Scalar.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

static std::optional<BlockSubscript> asBlockSubscript(Value subscript) {
  SmallVector<BlockSubscript, 1> found;
  const SetVector<Operation *> steps = sliceOf(subscript, [&](Operation *op) {
    auto quotient = dyn_cast<MapOp>(op);
    if (quotient && quotient.getFunction() == Function::FloorDiv)
      if (auto positions = quotient.getOperand(0).getDefiningOp<PositionsOp>())
        if (const int64_t size = integerOf(quotient.getOperand(1)).value_or(0); size > 0) {
          found.push_back({quotient, positions, size});
          return false;
        }
    return makesTile(op);
  });
  if (found.size() != 1 || !llvm::all_of(steps, llvm::IsaPred<MapOp, CastOp, LoadOp>))
    return std::nullopt;
  found.front().steps.assign(steps.begin(), steps.end());
  return found.front();
}

bool BlockSubscript::isSameThroughout(int64_t tileSize) const {
  auto index = dyn_cast<BlockArgument>(PositionsOp(positions).getStart());
  Operation *range = index ? index.getOwner()->getParentOp() : nullptr;
  return isa_and_present<GridOp, ForOp>(range) && index.getArgNumber() == 0 &&
         integerOf(range->getOperand(0)) == 0 && blockSize % tileSize == 0;
}

SmallVector<BlockSubscript> blockSubscriptsOf(LoadOp load) {
  SmallVector<BlockSubscript> blocks;
  if (axesOf(load.getType()).size() < 2)
    return {};
  for (Value subscript : load.getSubscripts()) {
    if (axesOf(subscript).empty())
      continue;
    std::optional<BlockSubscript> block = asBlockSubscript(subscript);
    if (!block)
      return {};
    blocks.push_back(std::move(*block));
  }
  return blocks;
}

} // namespace attile
