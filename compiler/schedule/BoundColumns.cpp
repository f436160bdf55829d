#include "compiler/schedule/Passes.h"
#include "compiler/transforms/DeadOps.h"
#include "dialects/tile/Builder.h"
#include "dialects/warp/Layout.h"

using namespace mlir;
using namespace attile::tile;

namespace attile {

#define GEN_PASS_DEF_BOUNDCOLUMNS
#include "compiler/schedule/Passes.h.inc"

namespace {

using enum Function;

/// How far the search goes into a condition.
constexpr int kSearchDepth = 12;

/// Solves conditions for the column, counted from the tile's first. It leaves dead code behind.
class Solver {
public:
  Solver(Operation *user, AxisAttr columns) : b(user), columns(columns) {}

  /// Gives as many conjuncts of the condition as possible to one `warp.between`.
  void rewrite(MapOp select) {
    Range all;
    SmallVector<Value> others;
    collect(select.getInputs()[0], all, others, kSearchDepth);
    if (!all.lower && !all.upper)
      return;
    auto clamped = [&](Value bound, int64_t otherwise) {
      return bound ? b.cast(b.min(b.max(bound, 0), columns.getSize()), b.getI32Type())
                   : b.i32(otherwise);
    };
    Value lower = clamped(all.lower, 0), upper = clamped(all.upper, columns.getSize());
    if (all.lower && all.upper)
      upper = b.max(upper, lower);
    Value outside = select.getInputs()[2], kept = b.boolean(true);
    Value result =
        warp::BetweenOp::create(b, select.getType(), lower, upper, select.getInputs()[1], outside);
    for (Value other : others)
      kept = b.both(kept, other);
    select.replaceAllUsesWith(others.empty() ? result : b.select(kept, result, outside));
  }

private:
  /// The columns from `lower` below `upper`, in i64. A null end is open.
  struct Range {
    Value lower, upper;
  };

  /// `first + slope * column`. Arithmetic in i32 is known not to wrap.
  struct Line {
    Value first;
    int64_t slope = 0;
  };

  std::optional<Line> lineOf(Value value, int depth) {
    if (!findAxis(value.getType(), columns.getName()))
      return Line{b.cast(value, b.getI64Type())};
    if (auto positions = value.getDefiningOp<PositionsOp>())
      return Line{b.cast(positions.getStart(), b.getI64Type()), 1};
    auto map = value.getDefiningOp<MapOp>();
    if (!map || depth == 0 || !llvm::is_contained({Add, Sub}, map.getFunction()))
      return std::nullopt;
    return combine(map.getFunction(), map.getInputs()[0], map.getInputs()[1], depth - 1);
  }

  std::optional<Line> combine(Function f, Value left, Value right, int depth) {
    const std::optional<Line> x = lineOf(left, depth), y = x ? lineOf(right, depth) : x;
    if (!y)
      return std::nullopt;
    return Line{b.map(f, {x->first, y->first}), applyToIntegers(f, x->slope, y->slope)};
  }

  std::optional<Range> rangeOf(Value condition, int depth) {
    auto map = condition.getDefiningOp<MapOp>();
    if (!map || depth == 0)
      return std::nullopt;
    const Function f = map.getFunction();
    Value left = map.getInputs().front(), right = map.getInputs().back();
    if (f == Or) {
      const std::optional<Range> x = rangeOf(left, depth - 1),
                                 y = x ? rangeOf(right, depth - 1) : x;
      if (y && !x->upper && !y->upper)
        return Range{.lower = b.min(x->lower, y->lower)};
      if (y && !x->lower && !y->lower)
        return Range{.upper = b.max(x->upper, y->upper)};
    }
    if (!llvm::is_contained({Lt, Le, Gt, Ge}, f) || !elementOf(left).isInteger(32))
      return std::nullopt;
    if (f == Gt || f == Ge)
      std::swap(left, right);
    Range range;
    auto demand = [&](Function sign, Value term) {
      const std::optional<Line> gap = combine(sign, right, term, depth);
      if (!gap || std::abs(gap->slope) != 1)
        return false;
      // The condition is now `0 < room + slope * column`.
      Value room = b.add(gap->first, f == Le || f == Ge ? 1 : 0);
      intersect(range, gap->slope < 0 ? Range{.upper = room} : Range{.lower = b.sub(1, room)});
      return true;
    };
    auto size = left.getDefiningOp<MapOp>();
    const bool isSolved = size && size.getFunction() == Abs
                              ? demand(Sub, size.getOperand(0)) && demand(Add, size.getOperand(0))
                              : demand(Sub, left);
    return isSolved ? std::optional(range) : std::nullopt;
  }

  void intersect(Range &range, Range other) {
    if (other.lower)
      range.lower = range.lower ? b.max(range.lower, other.lower) : other.lower;
    if (other.upper)
      range.upper = range.upper ? b.min(range.upper, other.upper) : other.upper;
  }

  void collect(Value condition, Range &all, SmallVectorImpl<Value> &others, int depth) {
    auto map = condition.getDefiningOp<MapOp>();
    if (map && map.getFunction() == And && depth > 0) {
      for (Value part : map.getInputs())
        collect(part, all, others, depth - 1);
    } else if (const std::optional<Range> range = rangeOf(condition, depth)) {
      intersect(all, *range);
    } else {
      others.push_back(condition);
    }
  }

  tile::Builder b;
  AxisAttr columns;
};

struct BoundColumns : impl::BoundColumnsBase<BoundColumns> {
  void runOnOperation() override {
    getOperation().walk([](MapOp op) {
      const std::optional<warp::Accumulator> layout = warp::Accumulator::match(op.getType());
      if (op.getFunction() == Select && layout && layout->across() == 1)
        Solver(op, layout->columns).rewrite(op);
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace attile
