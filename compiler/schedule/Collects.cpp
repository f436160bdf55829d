#include "compiler/schedule/Collects.h"

#include "compiler/analysis/Slices.h"
#include "compiler/analysis/Terms.h"
#include "compiler/schedule/Lines.h"
#include "compiler/transforms/DeadOps.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

/// `sums`, all moved to the first element where each of `places` is the same along the line, as it
/// is far out in a clamped table. Adds to one address would queue up.
static Value mergeEqualPlaces(tile::Builder &b, Value sums, ArrayRef<Value> places,
                              const Line &line) {
  using enum Function;
  auto isLinear = [](Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    return isa<PositionsOp>(op) || (map && llvm::is_contained({Add, Sub, Neg}, map.getFunction()));
  };
  if (llvm::all_of(sliceOf(places, makesTile), isLinear))
    return sums;
  StringAttr along = line.along.getName();
  Value meet = b.boolean(true);
  for (Value place : places) {
    place = line.compute(b, place);
    meet = b.both(meet, b.eq(b.reduce(Min, place, along), b.reduce(Max, place, along)));
  }
  Value isFirst = b.eq(b.positions(b.i64(0), line.along), 0);
  return b.select(meet, b.select(isFirst, b.reduce(Add, sums, along), 0.F), sums);
}

/// The steady tiles from which, with `source` and scalars, `add` computes its operands; or nothing
/// if it takes others too.
static std::optional<SmallVector<Value>> placesOf(StoreOp add, Value source,
                                                  const SteadyTiles &tiles) {
  auto isBetween = [&](Operation *op) {
    return isa_and_present<MapOp, CastOp>(op) && op != source.getDefiningOp() &&
           !tiles.isSteady(op->getResult(0));
  };
  SetVector<Value> inputs(add->operand_begin(), add->operand_end());
  for (Operation *op : sliceOf(inputs.getArrayRef(), isBetween))
    inputs.insert_range(op->getOperands());
  inputs.remove_if([&](Value it) {
    return it == source || axesOf(it).empty() || isBetween(it.getDefiningOp());
  });
  if (!llvm::all_of(inputs, [&](Value it) { return tiles.isSteady(it); }))
    return std::nullopt;
  return inputs.takeVector();
}

/// If `add` goes to one element for each column or diagonal, each warp sums its own rows first.
static void collect(StoreOp add, const SteadyTiles &tiles, AxisAttr rows, AxisAttr columns,
                    bool isDiagonal) {
  Value source = termsOf(add).get();
  const bool isPlain = source == add.getValue();
  for (MapOp product; (product = source.getDefiningOp<MapOp>()) &&
                      product.getFunction() == Function::Mul &&
                      axesOf(product.getOperand(1)).empty();)
    source = product.getOperand(0);
  auto sum = source.getDefiningOp<ReduceOp>();
  Value terms = sum && sum.getFunction() == Function::Add ? sum.getInput() : source;
  const auto places = placesOf(add, source, tiles);
  if (terms.getType() != typeOver({rows, columns}, Float32Type::get(add.getContext())) ||
      (terms == source) != isDiagonal || !places || places->empty() ||
      !findAxis(source.getType(), columns.getName()) ||
      (isPlain && !llvm::all_of(add.getSubscripts(), [&](Value it) { return tiles.isSteady(it); })))
    return;

  tile::Builder b(add);
  const Line line(rows, columns, isDiagonal);
  Value sums = warp::CollectOp::create(b, typeOver({line.warps, line.along}, b.getF32Type()), terms,
                                       isDiagonal);
  if (isDiagonal)
    sums = mergeEqualPlaces(b, sums, *places, line);
  IRMapping known;
  known.map(source, sums);
  OpOperand *last = nullptr;
  for (OpOperand &operand : add->getOpOperands())
    if (!axesOf(operand.get()).empty()) {
      operand.set(line.compute(b, operand.get(), known));
      last = &operand;
    }
  last->set(b.select(b.eq(sums, 0.F), -1, last->get()));
}

void collectAdds(warp::BlockOp block, AxisAttr rows, AxisAttr columns) {
  const SteadyTiles diagonals(block, columns, rows), straight(block, columns);
  block.walk([&](StoreOp store) {
    if (store.getAdd()) {
      collect(store, diagonals, rows, columns, /*isDiagonal=*/true);
      collect(store, straight, rows, columns, /*isDiagonal=*/false);
    }
  });
  eraseDeadOps(block);
}

} // namespace attile
