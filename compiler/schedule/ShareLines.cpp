#include "compiler/analysis/Aliasing.h"
#include "compiler/analysis/Scores.h"
#include "compiler/analysis/Slices.h"
#include "compiler/analysis/Terms.h"
#include "compiler/schedule/CostModel.h"
#include "compiler/schedule/Feeds.h"
#include "compiler/schedule/Passes.h"
#include "compiler/transforms/DeadOps.h"
#include "dialects/tile/Builder.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_SHARELINES
#include "compiler/schedule/Passes.h.inc"

namespace {

using warp::SpreadOp;

SetVector<Operation *> tilesOf(Value root) { return sliceOf(root, makesTile); }

/// The tiles that are computed from the positions of some axes, and from scalars, alone.
class Lines {
public:
  /// With `rows`, only those that are linear in the positions or depend on `column - row`.
  Lines(warp::BlockOp block, AxisAttr columns, AxisAttr rows = {}) : hasRows(rows) {
    block.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto positions = dyn_cast<PositionsOp>(op)) {
        if (llvm::is_contained({rows, columns}, positions.getAxis()))
          drifts[positions] = hasRows ? 1 : 0;
      } else if (makesTile(op) && isa<MapOp, CastOp, LoadOp>(op) && isRepeatable(op, block)) {
        visit(op);
      }
    });
  }

  /// Whether `value` is a scalar, or the same all along each column or diagonal.
  bool isSteady(Value value) const {
    return axesOf(value).empty() || (drifts.contains(value) && drifts.lookup(value) == 0);
  }

  /// The largest such tiles that cost more than a read of shared memory, each before its inputs.
  SmallVector<Value> roots() const {
    SmallVector<Value> found;
    for (auto [value, drift] : llvm::reverse(drifts)) {
      auto isLine = [&](Operation *user) {
        return user->getNumResults() == 1 && drifts.contains(user->getResult(0));
      };
      if (drift == 0 && axesOf(value).size() == (hasRows ? 2 : 1) &&
          !llvm::all_of(value.getUsers(), isLine) &&
          ((hasRows && isa<FloatType>(elementOf(value))) || llvm::any_of(tilesOf(value), isCostly)))
        found.push_back(value);
    }
    return found;
  }

private:
  void visit(Operation *op) {
    SmallVector<int64_t, 3> inputs;
    for (Value input : op->getOperands()) {
      if (!axesOf(input).empty() && !drifts.contains(input))
        return;
      inputs.push_back(drifts.lookup(input));
    }
    auto map = dyn_cast<MapOp>(op);
    using enum Function;
    if (map && llvm::is_contained({Add, Sub, Neg}, map.getFunction()))
      drifts[map] = applyToIntegers(map.getFunction(), inputs.front(), inputs.back());
    else if (llvm::all_of(inputs, [](int64_t drift) { return drift == 0; }))
      drifts[op->getResult(0)] = 0;
  }

  bool hasRows;
  /// How much a tile changes from one element to the next along a diagonal.
  llvm::MapVector<Value, int64_t> drifts;
};

/// As early as their scalars allow, so that loads are under way during the product.
tile::Builder earliestBuilder(Value root, const SetVector<Operation *> &tiles) {
  Block *home = root.getParentBlock();
  tile::Builder b(root.getLoc(), OpBuilder::atBlockBegin(home));
  for (Operation *op : tiles)
    for (Value input : op->getOperands())
      if (Operation *source = input.getDefiningOp();
          source && !makesTile(source) && source->getBlock() == home &&
          !source->isBeforeInBlock(&*b.getInsertionPoint()))
        b.setInsertionPointAfter(source);
  return b;
}

/// A line for each warp, which stands for the columns of a tile or for its diagonals.
class Line {
public:
  Line(AxisAttr rows, AxisAttr columns, bool isDiagonal) : rows(rows) {
    auto named = [&](AxisAttr axis, StringRef suffix, int64_t size) {
      return AxisAttr::get(StringAttr::get(axis.getContext(), axis.getName().getValue() + suffix),
                           size);
    };
    const int64_t length = columns.getSize() + (isDiagonal ? SpreadOp::kRows - 1 : 0);
    warps = named(rows, ".warp", rows.getSize() / SpreadOp::kRows);
    along = named(columns, isDiagonal ? ".diagonal" : ".line",
                  llvm::alignTo(length, warp::kWarpThreads));
  }

  /// `root`, computed by the lanes of each warp for its last row and enough columns.
  /// `copies` has the lines that are known already.
  Value compute(tile::Builder &b, Value root, IRMapping copies = {}) const {
    auto isMissing = [&](Operation *op) {
      return makesTile(op) && !copies.contains(op->getResult(0));
    };
    for (Operation *op : sliceOf(root, isMissing)) {
      auto inputs = llvm::map_to_vector(op->getOperands(),
                                        [&](Value it) { return copies.lookupOrDefault(it); });
      Value copy;
      if (auto positions = dyn_cast<PositionsOp>(op); positions && positions.getAxis() == rows)
        copy = b.add(b.mul(b.positions(b.i64(0), warps), SpreadOp::kRows),
                     b.add(inputs[0], SpreadOp::kRows - 1));
      else if (positions)
        copy = b.positions(inputs[0], along);
      else if (auto map = dyn_cast<MapOp>(op))
        copy = MapOp::create(b, map.getFunction(), inputs);
      else if (isa<LoadOp>(op))
        copy = LoadOp::create(b, inputs.front(), ArrayRef(inputs).drop_front());
      else
        copy = b.cast(inputs[0], elementOf(op->getResult(0)));
      copies.map(op->getResult(0), copy);
    }
    return b.broadcast(copies.lookup(root), {warps, along});
  }

  AxisAttr rows, warps, along;
};

/// As late as the users of `root` allow, so that it takes no registers meanwhile.
tile::Builder latestBuilder(Value root) {
  Block *home = root.getParentBlock();
  Operation *first = &home->back();
  for (Operation *user : root.getUsers())
    if (user = home->findAncestorOpInBlock(*user); user->isBeforeInBlock(first))
      first = user;
  return {root.getLoc(), first};
}

Value spread(Value root, AxisAttr rows, AxisAttr columns) {
  tile::Builder early = earliestBuilder(root, tilesOf(root)), late = latestBuilder(root);
  Value whole = Line(rows, columns, axesOf(root).size() == 2).compute(early, root);
  return SpreadOp::create(late, root.getType(), whole);
}

/// Each warp looks at the line that `difference` takes away, and spreads it only if it is not 0.
void subtractSeldom(MapOp difference, AxisAttr rows, AxisAttr columns) {
  Value kept = difference.getOperand(0), root = difference.getOperand(1);
  tile::Builder early = earliestBuilder(root, tilesOf(root)), b(difference);
  Value whole = Line(rows, columns, /*isDiagonal=*/false).compute(early, root);
  auto guess = SpeculateOp::create(b, kept.getType(), b.map(Function::Ne, {whole, 0.F}), kept);
  b.createBlock(&guess.getRegion());
  YieldOp::create(b, b.sub(kept, SpreadOp::create(b, root.getType(), whole).getResult()));
  difference.replaceAllUsesWith(guess.getResult(0));
  difference.erase();
}

/// `root` through a ring, if it is a load in a loop, but for changes that cost nothing; or null.
Value stream(Value root, tile::Builder b, IntegerRanges &ranges) {
  Operation *op = root.getDefiningOp();
  if (auto load = dyn_cast<LoadOp>(op))
    return load->getParentOfType<ForOp>() ? streamLine(b, load, ranges) : Value();
  const bool isFree = isa<CastOp>(op)
                          ? isIndex(elementOf(root)) && isIndex(elementOf(op->getOperand(0)))
                          : isa<MapOp>(op) && cast<MapOp>(op).getFunction() == Function::Neg;
  Value input = isFree ? stream(op->getOperand(0), b, ranges) : Value();
  if (!input)
    return {};
  Operation *copy = b.clone(*op);
  copy->setOperand(0, input);
  return copy->getResult(0);
}

/// `sums`, all moved to the first element where each of `places` is the same along the line, as it
/// is far out in a clamped table. Adds to one address would queue up.
Value mergeEqualPlaces(tile::Builder &b, Value sums, ArrayRef<Value> places, const Line &line) {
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
std::optional<SmallVector<Value>> placesOf(StoreOp add, Value source, const Lines &lines) {
  auto isBetween = [&](Operation *op) {
    return isa_and_present<MapOp, CastOp>(op) && op != source.getDefiningOp() &&
           !lines.isSteady(op->getResult(0));
  };
  SetVector<Value> inputs(add->operand_begin(), add->operand_end());
  for (Operation *op : sliceOf(inputs.getArrayRef(), isBetween))
    inputs.insert_range(op->getOperands());
  inputs.remove_if([&](Value it) {
    return it == source || axesOf(it).empty() || isBetween(it.getDefiningOp());
  });
  if (!llvm::all_of(inputs, [&](Value it) { return lines.isSteady(it); }))
    return std::nullopt;
  return inputs.takeVector();
}

/// If `add` goes to one element for each column or diagonal, each warp sums its own rows first.
void collect(StoreOp add, const Lines &lines, AxisAttr rows, AxisAttr columns, bool isDiagonal) {
  Value source = termsOf(add).get();
  const bool isPlain = source == add.getValue();
  for (MapOp product; (product = source.getDefiningOp<MapOp>()) &&
                      product.getFunction() == Function::Mul &&
                      axesOf(product.getOperand(1)).empty();)
    source = product.getOperand(0);
  auto sum = source.getDefiningOp<ReduceOp>();
  Value terms = sum && sum.getFunction() == Function::Add ? sum.getInput() : source;
  const auto places = placesOf(add, source, lines);
  if (terms.getType() != typeOver({rows, columns}, Float32Type::get(add.getContext())) ||
      (terms == source) != isDiagonal || !places || places->empty() ||
      !findAxis(source.getType(), columns.getName()) ||
      (isPlain && !llvm::all_of(add.getSubscripts(), [&](Value it) { return lines.isSteady(it); })))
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
  const Lines diagonals(block, columns, rows), straight(block, columns);
  block.walk([&](StoreOp store) {
    if (store.getAdd()) {
      collect(store, diagonals, rows, columns, /*isDiagonal=*/true);
      collect(store, straight, rows, columns, /*isDiagonal=*/false);
    }
  });
  eraseDeadOps(block);
}

void shareLines(warp::BlockOp block, AxisAttr rows, AxisAttr columns) {
  for (Value root : Lines(block, columns, rows).roots())
    root.replaceAllUsesWith(spread(root, rows, columns));
  eraseDeadOps(block);

  // Each thread would otherwise compute a quarter of all the columns.
  auto meetsRows = [&](OpOperand &use) {
    auto map = dyn_cast<MapOp>(use.getOwner());
    return map && axesOf(map.getType()).size() == 2 && findAxis(map.getType(), rows.getName());
  };
  IntegerRanges ranges(block->getParentOp());
  for (Value root : Lines(block, columns).roots())
    if (auto user = dyn_cast<MapOp>(*root.user_begin());
        root.hasOneUse() && user && user->hasAttr(kSeldomAttr) && meetsRows(*root.use_begin()) &&
        user.getOperand(0).getType() == user.getType()) {
      subtractSeldom(user, rows, columns);
    } else if (llvm::any_of(root.getUses(), meetsRows)) {
      Value streamed = stream(root, latestBuilder(root), ranges);
      root.replaceUsesWithIf(streamed ? streamed : spread(root, rows, columns), meetsRows);
    }
  eraseDeadOps(block);
}

struct ShareLines : impl::ShareLinesBase<ShareLines> {
  void runOnOperation() override {
    getOperation().walk([](warp::BlockOp block) {
      const GridSchedule schedule = scheduleOf(block);
      const GridAxes axes(block);
      SetVector<std::pair<AxisAttr, AxisAttr>> shapes;
      for (const Product &product : schedule.cores ? axes.products() : ArrayRef<Product>()) {
        Type type = MmaOp(product.op).getType();
        AxisAttr rows = findAxis(type, product.rows), columns = findAxis(type, product.columns);
        if (rows.getSize() == warp::kMmaRows * schedule.warpgroups && !schedule.across &&
            axes.precedes(product.rows, product.columns) && axes[product.columns].binder)
          shapes.insert({rows, columns});
      }
      for (auto [rows, columns] : shapes) {
        // The points of a grid add in no set order, so its warps need not either.
        if (isa_and_present<GridOp>(axes[rows.getName()].binder))
          collectAdds(block, rows, columns);
        shareLines(block, rows, columns);
      }
    });
  }
};

} // namespace
} // namespace attile
