#include "compiler/transforms/Partials.h"

#include "compiler/transforms/SoftmaxFusion.h"

#include <cfloat>

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile {

static Function combinerOf(Accumulation kind) {
  switch (kind) {
  case Accumulation::Sum: return Add;
  case Accumulation::Min: return Min;
  case Accumulation::And: return And;
  case Accumulation::Or: return Or;
  default: return Max;
  }
}

static Axes wholeAxesOf(Type type, ArrayRef<StringAttr> own) {
  return llvm::filter_to_vector<4>(
      axesOf(type), [&](AxisAttr axis) { return !llvm::is_contained(own, axis.getName()); });
}

Partials::Partials(ForOp original) : loop(original) {
  const LoopInfo info = classifyLoop(loop);
  DenseSet<unsigned> taken;
  IRRewriter rewriter(loop);
  for (OnlineSoftmaxOp op : llvm::to_vector(loop.getOps<OnlineSoftmaxOp>())) {
    Softmax &softmax = softmaxes.emplace_back(loop.getNumResults(), loop.getNumResults() + 1);
    for (BlockArgument sum : accumulatorsOf(op))
      softmax.sums.push_back(sum.getArgNumber() - 1);
    for (OpOperand &use : op.getLse().getUses())
      softmax.lses.push_back(use.getOperandNumber());
    taken.insert_range(llvm::concat<unsigned>(softmax.sums, softmax.lses));

    tile::Builder b(loop);
    Type type = op.getLse().getType();
    loop = loop.carryAlso(rewriter, {b.constant(-INFINITY, type), b.constant(0.F, type)});
    loop.getBody()->getTerminator()->setOperand(softmax.low, op.getLse());
    op->setAttr(kHalvesAttr, b.getI64IntegerAttr(softmax.low));
  }
  for (auto [number, variable] : llvm::enumerate(info.variables))
    if (!taken.contains(number))
      others.emplace_back(number, combinerOf(variable.kind));
}

int64_t Partials::elementsPerSlot(ArrayRef<StringAttr> own) const {
  int64_t total = 0;
  for (Type type : loop->getResultTypes())
    total += llvm::product_of(
        llvm::map_range(wholeAxesOf(type, own), [](AxisAttr axis) { return axis.getSize(); }));
  return total;
}

void Partials::allocate(tile::Builder &host, Value parts, ArrayRef<Value> slots,
                        ArrayRef<StringAttr> own) {
  for (OpResult result : loop.getResults()) {
    if (llvm::any_of(softmaxes, [&](const Softmax &softmax) {
          return llvm::is_contained(softmax.lses, result.getResultNumber());
        })) {
      tensors.emplace_back();
      continue;
    }
    SmallVector<Value> sizes = {parts};
    llvm::append_range(sizes, slots);
    const Axes whole = wholeAxesOf(result.getType(), own);
    for (AxisAttr axis : whole)
      sizes.push_back(host.i64(axis.getSize()));
    const bool isAligned = !whole.empty() && whole.back().getSize() % 16 == 0;
    // Threads are laid along unit dimensions, and a row's few statistics should not decide that.
    const bool isSmall = whole.empty() && axesOf(result).size() < 2;
    const int64_t unit = isSmall ? tile::TensorType::kNoUnitDim : std::ssize(sizes) - 1;
    auto type = tile::TensorType::get(host.getContext(), std::ssize(sizes), elementOf(result), unit,
                                      isAligned, /*narrow=*/true);
    tensors.push_back(AllocOp::create(host, type, sizes));
  }
}

void Partials::startPart(Value part) {
  tile::Builder b(loop);
  for (auto [number, f] : others)
    if (OpOperand &init = loop.getInitsMutable()[number]; f == Add)
      init.set(b.select(b.eq(part, 0), init.get(), b.constant(int64_t{0}, init.get().getType())));
}

SmallVector<Value> Partials::subscripts(tile::Builder &b, Value part, ArrayRef<Slot> slots,
                                        Type type) const {
  SmallVector<Value> place = {part};
  SmallVector<StringAttr> own;
  for (const Slot &slot : slots) {
    const ArrayRef<AxisAttr> axes = axesOf(slot.each);
    place.push_back(!axes.empty() && findAxis(type, axes[0].getName()) ? slot.each : slot.first);
    if (!axes.empty())
      own.push_back(axes[0].getName());
  }
  for (AxisAttr axis : wholeAxesOf(type, own))
    place.push_back(b.positions(b.i64(0), axis));
  return place;
}

void Partials::store(tile::Builder &b, Value part, ArrayRef<Slot> slots) const {
  for (auto [result, tensor] : llvm::zip_equal(loop->getResults(), tensors))
    if (tensor)
      StoreOp::create(b, result, tensor, subscripts(b, part, slots, result.getType()));
}

/// One turn of a merge: a tile of parts, and the values that the turns so far have given.
class Partials::Merger {
public:
  Merger(const Partials &partials, tile::Builder &b, ArrayRef<Slot> slots, Value numbers,
         Value parts, ValueRange before)
      : values(before), partials(partials), b(b), axis(axesOf(numbers)[0].getName()),
        exists(b.lt(numbers, parts)) {
    // The slots of further parts hold anything. Outside the tensor, they load as 0.
    numbers = b.select(exists, numbers, -1);
    for (auto [tensor, value] : llvm::zip_equal(partials.tensors, values))
      loaded.push_back(
          tensor
              ? LoadOp::create(b, tensor, partials.subscripts(b, numbers, slots, value.getType()))
              : Value());
  }

  void run() {
    for (auto [number, f] : partials.others)
      values[number] =
          combine(f, values[number], read(number, identityOf(f, elementOf(values[number]))));
    for (const Softmax &softmax : partials.softmaxes)
      merge(softmax);
  }

  /// For a softmax, `high + low` is the logarithm of the total weight, and sums are divided by
  /// that.
  SmallVector<Value> values;

private:
  Value read(unsigned number, Scalar missing) {
    return b.select(exists, loaded[number], b.constant(missing, elementOf(loaded[number])));
  }

  Value combine(Function f, Value earlier, Value terms) {
    return b.map(f, {earlier, b.reduce(f, terms, axis)});
  }

  void merge(const Softmax &softmax) {
    Value highs = read(softmax.high, -FLT_MAX), high = combine(Max, values[softmax.high], highs);
    // Taking out the large half first keeps the small one exact.
    Value lows = b.add(b.sub(highs, high), read(softmax.low, -INFINITY));
    Value low = b.add(b.sub(values[softmax.high], high), values[softmax.low]);
    Value top = combine(Max, b.max(low, -FLT_MAX), lows);
    auto weigh = [&](Value it) {
      return b.map(Exp2Flush, {b.mul(b.sub(it, top), std::numbers::log2e)});
    };
    Value weight = weigh(low), weights = weigh(lows), total = combine(Add, weight, weights);
    Value inverse = b.select(b.eq(total, 0.F), 0.F, b.map(Div, {1.F, total}));
    values[softmax.high] = high;
    values[softmax.low] = b.add(top, b.map(Log, {total}));
    for (const unsigned number : softmax.sums)
      values[number] = combine(Add, b.mul(values[number], b.mul(weight, inverse)),
                               b.mul(loaded[number], b.mul(weights, inverse)));
  }

  const Partials &partials;
  tile::Builder &b;
  StringAttr axis;
  Value exists;
  /// For each variable.
  SmallVector<Value> loaded;
};

SmallVector<Value> Partials::merge(tile::Builder &b, Value parts, int64_t atOnce,
                                   ArrayRef<Slot> slots, TypeRange types) const {
  SmallVector<Scalar> starts(types.size(), int64_t{0});
  for (auto [number, f] : others)
    starts[number] = identityOf(f, elementOf(types[number]));
  for (const Softmax &softmax : softmaxes) {
    starts[softmax.low] = -INFINITY;
    starts[softmax.high] = -FLT_MAX;
  }
  const auto inits = llvm::map_to_vector(llvm::zip_equal(starts, types), [&](auto variable) {
    return b.constant(std::get<0>(variable), std::get<1>(variable));
  });
  auto turns = scf::ForOp::create(b, b.i64(0), parts, b.i64(atOnce), inits,
                                  [](OpBuilder &, Location, Value, ValueRange) {});
  {
    const OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(turns.getBody());
    Value offsets = b.positions(b.i64(0), AxisAttr::get(b.getStringAttr("merged.part"), atOnce));
    Merger merger(*this, b, slots, b.add(turns.getInductionVar(), offsets), parts,
                  turns.getRegionIterArgs());
    merger.run();
    scf::YieldOp::create(b, merger.values);
  }
  SmallVector<Value> results = turns.getResults();
  for (const Softmax &softmax : softmaxes)
    for (const unsigned number : softmax.lses)
      results[number] = b.add(results[softmax.high], results[softmax.low]);
  return results;
}

} // namespace attile
