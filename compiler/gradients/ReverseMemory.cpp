// The gradients of loads and stores.
#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Dependence.h"
#include "compiler/gradients/Elementwise.h"
#include "compiler/gradients/Footprint.h"
#include "compiler/gradients/Places.h"
#include "compiler/gradients/Reverse.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {

Value Reverse::bufferOf(Value tensor) {
  Value &buffer = buffers[tensor];
  if (!buffer)
    buffer = allocateBuffer(draft, tensor);
  return buffer;
}

bool Reverse::hasGradient(Value tensor) const {
  return buffers.contains(tensor) || incoming.contains(tensor);
}

StoreOp Reverse::overwrittenBy(StoreOp store) const {
  StoreOp last;
  for (StoreOp earlier : stores.at(store.getTensor())) {
    if (earlier == store || store.getAdd())
      break;
    if (active.contains(earlier.getValue()))
      last = earlier;
  }
  return last;
}

/// Incoming gradients are read where they are, unless they must be changed or returned.
void Reverse::seedBuffers() {
  incoming.remove_if([&](auto &entry) {
    const Value tensor = entry.first;
    if (!isa<BlockArgument>(tensor) &&
        llvm::none_of(stores.lookup(tensor), [&](StoreOp store) { return !!overwrittenBy(store); }))
      return false;
    Value buffer = bufferOf(tensor);
    forEachElement(draft, b, buffer, [&](tile::Builder &at, ValueRange subscripts) {
      Value total = at.f32(0);
      for (Value gradient : entry.second)
        total = at.add(total, at.cast(LoadOp::create(at, gradient, subscripts), at.getF32Type()));
      StoreOp::create(at, total, buffer, subscripts, /*add=*/true);
    });
    return true;
  });
}

void Reverse::reverse(LoadOp load) {
  if (!isRoot(load.getTensor()))
    return refuse(load.getLoc(), "its tensor is chosen at run time",
                  "load from both tensors, and choose between the values");
  if (skipsStores && load->hasAttr(kOverwrittenAttr))
    return refuse(load.getLoc(), "an inner grid uses this load, whose tensor is written later",
                  "store to a new tensor instead");
  StoreOp::create(b, take(load)->get(b), bufferOf(load.getTensor()),
                  llvm::map_to_vector(load.getSubscripts(), [&](Value it) { return primal(it); }),
                  /*add=*/true);
}

void Reverse::echo(StoreOp store, tile::Builder at,
                   function_ref<void(tile::Builder &, ValueRange)> write) {
  IRMapping mapping;
  Operation *grid = at.clone(*topGridOf(store), mapping);
  auto copy = cast<StoreOp>(mapping.lookup(store.getOperation()));
  eraseEffects(grid, [&](StoreOp it) { return it == copy; });
  tile::Builder inside(copy);
  write(inside, copy.getSubscripts());
  copy.erase();
}

/// Whether this is the first of the tiles that all store to the same elements.
static Value isFirstTile(tile::Builder &b, Operation *store, ValueRange subscripts) {
  const Axes axes = unionOfAxes(subscripts.getTypes());
  Value isFirst = b.boolean(true);
  for (const Binder binder : bindersAround(store))
    if (binder.axis() && !llvm::is_contained(axes, binder.axis()) &&
        !Footprint(store, subscripts).variesWith(binder))
      isFirst = b.both(isFirst, b.eq(binder.index(), binder.lower()));
  return isFirst;
}

void Reverse::reverse(StoreOp store) {
  const Value tensor = store.getTensor(), buffer = buffers.lookup(tensor);
  const auto subscripts =
      llvm::map_to_vector(store.getSubscripts(), [&](Value it) { return primal(it); });
  const bool isOneToOne = Footprint(store).isOneToOne();
  const bool mayRepeat = !store.getAdd() && !isOneToOne;

  SmallVector<Value> sources(incoming.lookup(tensor));
  if (buffer)
    sources.push_back(buffer);
  Value total = b.f32(0);
  for (Value source : sources)
    total = b.add(total, b.cast(isOneToOne && !store.getAdd()
                                    ? loadPrivate(b, source, subscripts)
                                    : LoadOp::create(b, source, subscripts).getResult(),
                                b.getF32Type()));
  Adjoint gradient = buffer ? Adjoint::keepingZeros(b, total) : Adjoint(total);

  Operation *mirror = topGridOf(b.getBlock()->getParentOp());
  if (mayRepeat) {
    // Stores that meet in an element share its gradient, which is exact if their values are equal.
    Value counts = allocateBuffer(draft, tensor);
    echo(store, tile::Builder(mirror), [&](tile::Builder &at, ValueRange places) {
      Value one = at.cast(isFirstTile(at, &*at.getInsertionPoint(), places), at.getF32Type());
      StoreOp::create(at, at.broadcast(one, unionOfAxes(places.getTypes())), counts, places,
                      /*add=*/true);
    });
    auto count = LoadOp::create(b, counts, subscripts);
    gradient = gradient.times(b, b.map(Function::Div, {1.F, b.max(count.getResult(), 1.F)}))
                   .onlyWhere({isFirstTile(b, count, subscripts)});
  }
  add(store.getValue(), gradient);

  // What was overwritten gets no gradient.
  StoreOp earlier = overwrittenBy(store);
  auto clear = [&](tile::Builder &at, ValueRange places) {
    StoreOp::create(at, at.f32(0), buffer, places);
  };
  if (earlier && !mayRepeat)
    clear(b, subscripts);
  else if (earlier && topGridOf(earlier) != topGridOf(store))
    echo(store, tile::Builder(mirror->getNextNode()), clear);
  else if (earlier)
    refuse(store.getLoc(), "it may store twice to an element that its grid has already written",
           "move this store to a grid of its own");
}

} // namespace attile::gradients
