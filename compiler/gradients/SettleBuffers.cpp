#include "compiler/analysis/Masks.h"
#include "compiler/analysis/Slices.h"
#include "compiler/gradients/Elementwise.h"
#include "compiler/gradients/Footprint.h"
#include "compiler/gradients/Places.h"
#include "compiler/gradients/Steps.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {
namespace {

bool runsOnce(Binder binder, Draft &draft) {
  if (binder.axis() || !binder.hasHostBounds())
    return false;
  tile::Builder b(binder.op);
  return draft.holds(b.eq(b.add(binder.lower(), 1), binder.upper()));
}

/// Whether `rows` runs from one element of a tensor to another, as between a batch's offsets.
bool liesBetweenOffsets(Binder rows) {
  return llvm::any_of(loadsBehind(rows.lower()), [&](LoadOp first) {
    return llvm::any_of(loadsBehind(rows.upper()), [&](LoadOp end) {
      return end != first && end.getTensor() == first.getTensor();
    });
  });
}

/// How many of the values of an add go to one element.
enum class Terms : uint8_t { One, OneIfOffsetsRise, Several };

Terms countTerms(StoreOp add, Draft &draft) {
  const Footprint footprint(add);
  if (!footprint.pinsWholeAxes() || !llvm::all_of(footprint.binders, [&](Binder it) {
        return footprint.pins(it) || runsOnce(it, draft);
      }))
    return Terms::Several;
  if (!footprint.sequences.op || add->hasAttr(kPrivateAttr) ||
      isPrivate(add, footprint.rowSubscripts()))
    return Terms::One;
  return liesBetweenOffsets(footprint.rows) ? Terms::OneIfOffsetsRise : Terms::Several;
}

/// Whether every element gets a value of `add`, even once masked tiles are skipped.
bool covers(StoreOp add, Draft &draft) {
  SmallVector<Binder> binders = bindersAround(add);
  for (const Binder binder : binders)
    if (auto loop = dyn_cast<ForOp>(binder.op);
        loop && anyInside(loop, [&](Operation *op) { return matchMask(op, loop).has_value(); }))
      return false;
  if (add->getParentOfType<scf::IfOp>())
    return false;

  tile::Builder b(add);
  Value reachesAll = b.boolean(true);
  DenseSet<AxisAttr> wholeAxes;
  for (auto [spread, size] : llvm::zip_equal(add.getSubscripts(), draft.shapeOf(add.getTensor()))) {
    Value subscript = withoutBroadcast(spread), lower = b.i64(0), upper = b.i64(1);
    auto positions = subscript.getDefiningOp<PositionsOp>();
    if (const Binder binder = binderOf(subscript); binder.op) {
      if (!llvm::is_contained(binders, binder) || !binder.hasHostBounds() || binder.step() != 1)
        return false;
      llvm::erase(binders, binder);
      lower = binder.lower(), upper = binder.upper();
    } else if (positions && wholeAxes.insert(positions.getAxis()).second) {
      upper = b.i64(positions.getAxis().getSize());
    } else if (integerOf(subscript) != 0) {
      return false;
    }
    reachesAll = b.both(reachesAll, b.both(b.le(lower, 0), b.le(size, upper)));
  }
  return llvm::all_of(binders, [&](Binder binder) { return runsOnce(binder, draft); }) &&
         draft.holds(reachesAll);
}

/// Whether `add` takes a loop's products to ragged rows. The copy engine can add their last tile,
/// with zeros past the end, but could not store it.
bool sendsRaggedSums(StoreOp add, Type element) {
  auto isBeside = [&](Operation *op) { return op->getBlock() == add->getBlock(); };
  return Footprint(add).sequences.op && element.getIntOrFloatBitWidth() > 8 &&
         llvm::any_of(sliceOf(add.getValue(), isBeside),
                      [](Operation *op) { return op->getNumRegions() > 0 && contains<MmaOp>(op); });
}

/// Where `columns` ends with the rows of `buffer`, makes that plain from its size. The copy engine
/// may then write those rows, since it stops at their end.
void sizeRowsBy(Value columns, AllocOp buffer, Draft &draft) {
  auto positions = columns.getDefiningOp<PositionsOp>();
  const Binder binder = binderOf(columns);
  if (!positions || (binder.op && !binder.hasHostBounds()))
    return;
  Value end =
      binder.op ? draft.lift(binder.upper()) : draft.host().i64(positions.getAxis().getSize());
  if (!draft.holds(draft.host().eq(end, buffer.getSizes().back())))
    return;
  buffer->moveBefore(&*draft.host().getInsertionPoint());
  buffer->getOpOperands().back().set(end);
}

/// Gives the tensor of type `element` that holds the sum in the end.
Value settle(AllocOp buffer, Type element, Draft &draft) {
  const auto stores = llvm::map_to_vector(
      llvm::make_filter_range(buffer->getUsers(), llvm::IsaPred<StoreOp>), llvm::CastTo<StoreOp>);
  StoreOp first = stores.empty() ? nullptr : stores.front();
  const SmallVector<Value> model = first ? first.getSubscripts() : SmallVector<Value>();
  if (!model.empty())
    sizeRowsBy(model.back(), buffer, draft);
  Value result = element == buffer.getType().getElementType()
                     ? buffer.getResult()
                     : draft.allocate(draft.shapeOf(buffer), element, buffer.getLoc());
  auto clear = [&](Value tensor) {
    tile::Builder at = draft.host();
    at.setLoc(buffer.getLoc());
    forEachElement(
        draft, at, tensor,
        [&](tile::Builder &b, ValueRange subscripts) {
          Type type = cast<tile::TensorType>(tensor.getType()).getElementType();
          StoreOp::create(b, b.constant(int64_t{0}, type), tensor, subscripts);
        },
        model);
  };

  const Terms terms = stores.size() == 1 ? countTerms(first, draft) : Terms::Several;
  if (stores.empty()) {
    clear(result);
  } else if (terms == Terms::One ||
             (terms == Terms::OneIfOffsetsRise && element.getIntOrFloatBitWidth() > 8)) {
    // Where offsets do not rise, the sum stays right and is only rounded more often.
    first.setAdd(terms != Terms::One || sendsRaggedSums(first, element));
    if (first.getAdd() || !covers(first, draft)) {
      clear(result);
      first->setAttr(kOverZerosAttr, UnitAttr::get(buffer.getContext()));
    }
    first.getValueMutable().assign(tile::Builder(first).cast(first.getValue(), element));
    first.getTensorMutable().assign(result);
  } else {
    clear(buffer);
    tile::Builder at = draft.end();
    at.setLoc(buffer.getLoc());
    if (result != buffer)
      forEachElement(
          draft, at, buffer,
          [&](tile::Builder &b, ValueRange subscripts) {
            StoreOp::create(b, b.cast(LoadOp::create(b, buffer, subscripts), element), result,
                            subscripts);
          },
          model);
  }
  return result;
}

} // namespace

void settleBuffers(Draft &draft, ArrayRef<Type> elements) {
  SmallVector<Value> results = draft.kernel.front().getTerminator()->getOperands();
  for (AllocOp buffer : llvm::to_vector(draft.kernel.getOps<AllocOp>())) {
    if (!buffer->hasAttr(kBufferAttr))
      continue;
    if (auto *result = llvm::find(results, buffer.getResult()); result != results.end())
      *result = settle(buffer, elements[result - results.begin()], draft);
    else
      settle(buffer, buffer.getType().getElementType(), draft);
  }
  draft.setResults(results);
}

} // namespace attile::gradients
