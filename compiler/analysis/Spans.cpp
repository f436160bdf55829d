#include "compiler/analysis/Spans.h"

#include "compiler/analysis/Intervals.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/Support/SaveAndRestore.h>

using namespace mlir;
using namespace attile::tile;
using enum attile::tile::Function;

namespace attile {
namespace {

/// Shared subexpressions could otherwise take exponential time.
constexpr unsigned kMostStepsPerComparison = 256;

/// A sum of values times constants, on unlimited integers.
using Terms = llvm::SmallMapVector<Value, int64_t, 4>;

/// The comparison that holds for `(b, a)` when `f` holds for `(a, b)`.
Function mirrored(Function f) {
  return f == Lt ? Gt : f == Gt ? Lt : f == Le ? Ge : f == Ge ? Le : f;
}

Function negated(Function f) {
  return f == Lt ? Ge : f == Ge ? Lt : f == Le ? Gt : f == Gt ? Le : f == Eq ? Ne : Eq;
}

/// In an `Interval` of allowed values, a null end is unbounded.
class Solver {
public:
  explicit Solver(HoistingBuilder builder)
      : b(builder), intervals(builder), loop(b.getLoop()), ranges(b.getRanges()),
        lower(b.widen(loop.getLower())), upper(b.widen(loop.getUpper())) {
    loop->walk<WalkOrder::PreOrder>([&](Operation *op) {
      for (Region &region : op->getRegions())
        changing.insert_range(region.getArguments());
      const bool follows = llvm::any_of(op->getOperands(), [&](Value v) { return changes(v); });
      for (Value result : op->getResults())
        if (follows || op->getNumRegions() || axesOf(result).empty())
          changing.insert(result);
    });
  }

  Solution run(Value condition) {
    solution.span = where(condition, true);
    return solution;
  }

private:
  /// Where `condition` may equal `truth`.
  Span where(Value condition, bool truth) {
    if (auto found = known[truth].find(condition); found != known[truth].end())
      return found->second;
    const llvm::SaveAndRestore deeper(depth, depth + 1);
    const Span span = depth <= kDeepestMask ? solveCondition(condition, truth) : Span();
    return known[truth][condition] = span;
  }

  bool changes(Value value) const { return changing.contains(value); }

  Span onlyIf(Value condition) {
    if (integerOf(condition) == 1)
      return {};
    return {b.select(condition, lower, upper), b.select(condition, upper, lower)};
  }

  Span intersect(Span x, Span y) {
    auto tighter = [&](Function f, Value p, Value q) {
      return p && q ? b.map(f, {p, q}) : p ? p : q;
    };
    return {tighter(Max, x.begin, y.begin), tighter(Min, x.end, y.end), x.cutsFront || y.cutsFront,
            x.cutsBack || y.cutsBack};
  }

  Span hull(Span x, Span y) {
    solution.hasGaps |= (x.cutsFront && y.cutsBack) || (y.cutsFront && x.cutsBack);
    const bool cutsFront = x.cutsFront || y.cutsFront, cutsBack = x.cutsBack || y.cutsBack;
    // An empty span must not stretch the other.
    for (Span *span : {&x, &y})
      if (span->begin && span->end) {
        Value some = b.map(Lt, {span->begin, span->end});
        *span = {b.select(some, span->begin, upper), b.select(some, span->end, lower)};
      }
    Value begin = b.exact(Min, {x.begin, y.begin}), end = b.exact(Max, {x.end, y.end});
    return {begin, end, begin && cutsFront, end && cutsBack};
  }

  Span solveCondition(Value condition, bool truth) {
    if (!changes(condition)) {
      const Interval value = intervals.get(condition);
      const Span span = onlyIf(truth ? value.hi : b.invert(value.lo));
      if (!span.begin && !axesOf(condition).empty())
        solution.unsolved.push_back({condition, truth, ""});
      return span;
    }
    if (auto broadcast = condition.getDefiningOp<BroadcastOp>())
      return where(broadcast.getInput(), truth);
    steps = 0;
    obstacle = "it is not monotone in the loop's position, or depends on a loaded tile";
    Span span;
    if (auto map = condition.getDefiningOp<MapOp>()) {
      const Function f = map.getFunction();
      Value x = map.getInputs().front(), y = map.getInputs().back();
      if (f == Not)
        return where(x, !truth);
      if (f == And || f == Or) {
        const Span first = where(x, truth), second = where(y, truth);
        return (f == And) == truth ? intersect(first, second) : hull(first, second);
      }
      if (f == Select) {
        const Span taken = intersect(where(x, true), where(map.getOperand(1), truth));
        return hull(taken, intersect(where(x, false), where(y, truth)));
      }
      if (isComparison(f) && isIndex(elementOf(x)))
        span = withoutIdleEnds(solveComparison(truth ? f : negated(f), x, y));
    }
    if (!span.begin && !span.end)
      solution.unsolved.push_back({condition, truth, obstacle});
    return span;
  }

  Span withoutIdleEnds(Span span) {
    if (span.begin && ranges.get(span.begin).hi <= ranges.get(lower).lo)
      span.begin = {};
    if (span.end && ranges.get(span.end).lo >= ranges.get(upper).hi)
      span.end = {};
    span.cutsFront = !!span.begin && span.cutsFront;
    span.cutsBack = !!span.end && span.cutsBack;
    return span;
  }

  Span solveComparison(Function f, Value x, Value y) {
    if (!changes(x) && changes(y))
      return solveComparison(mirrored(f), y, x);
    Terms terms;
    expand(x, 1, terms);
    Interval other{b.i64(0), b.i64(0)};
    if (changes(y))
      expand(y, -1, terms);
    else
      other = clampNear(intervals.get(y), ranges.get(x));
    Interval allowed;
    if (f == Eq || f == Ge || f == Gt)
      allowed.lo = exact(Add, other.lo, b.i64(f == Gt));
    if (f == Eq || f == Le || f == Lt)
      allowed.hi = exact(Sub, other.hi, b.i64(f == Lt));
    return solveSum(terms, allowed);
  }

  /// A bound far outside `range`, such as a loaded i64, compares like one just outside it.
  Interval clampNear(Interval bound, IntegerRange range) {
    for (Value *end : {&bound.lo, &bound.hi})
      if (kModerateRange.contains(range) && !kModerateRange.contains(ranges.get(*end)))
        *end = b.map(Min, {b.map(Max, {*end, b.i64(range.lo - 1)}), b.i64(range.hi + 1)});
    return bound;
  }

  Value exact(Function f, Value x, Value y) {
    Value result = b.exact(f, {x, y});
    if (x && y && !result)
      obstacle = kMayWrap;
    return result;
  }

  /// Adds `factor * value` to `terms`, taking apart what is affine and changes in the loop.
  void expand(Value value, int64_t factor, Terms &terms) {
    Operation *op = value.getDefiningOp();
    if (auto positions = dyn_cast_if_present<PositionsOp>(op);
        positions && positions.getStart() == loop.getIndex()) {
      position = position ? position : value;
      terms[position] += factor;
      return;
    }
    if (changes(value) && ++steps < kMostStepsPerComparison) {
      const SmallVector<std::pair<Value, int64_t>, 2> parts = affinePartsOf(op);
      auto isSmall = [&](auto part) {
        return std::abs(static_cast<double>(part.second) * factor) < INT32_MAX;
      };
      if (!parts.empty() && llvm::all_of(parts, isSmall)) {
        for (auto [part, coefficient] : parts)
          expand(part, factor * coefficient, terms);
        return;
      }
    }
    terms[value] += factor;
  }

  SmallVector<std::pair<Value, int64_t>, 2> affinePartsOf(Operation *op) {
    if (!isa_and_present<MapOp, CastOp, BroadcastOp>(op) || !isIndex(elementOf(op->getOperand(0))))
      return {};
    Value x = op->getOperand(0), y = op->getOperands().back();
    if (!isa<BroadcastOp>(op) && ranges.mayWrap(op))
      return {};
    auto map = dyn_cast<MapOp>(op);
    const Function f = map ? map.getFunction() : Detach;
    const std::optional<int64_t> left = integerOf(x), right = integerOf(y);
    if (f == Add || f == Sub)
      return {{x, 1}, {y, f == Add ? 1 : -1}};
    if (f == Detach || f == Neg)
      return {{x, f == Neg ? -1 : 1}};
    if (f == Mul && (left || right))
      return {right ? std::pair(x, *right) : std::pair(y, *left)};
    if (f == Shl && right >= 0 && right < 63)
      return {{x, int64_t{1} << *right}};
    return {};
  }

  Span solve(Value value, Interval allowed) {
    if ((!allowed.lo && !allowed.hi) || ++steps >= kMostStepsPerComparison)
      return {};
    Terms terms;
    expand(value, 1, terms);
    return solveSum(terms, allowed);
  }

  Span solveSum(const Terms &terms, Interval allowed) {
    Value unknown;
    for (auto [value, factor] : terms) {
      if (factor == 0)
        continue;
      if (changes(value)) {
        if (std::exchange(unknown, value))
          return {};
        continue;
      }
      const Interval term = intervals.scale(intervals.get(value), b.i64(std::abs(factor)));
      allowed = factor > 0
                    ? Interval{exact(Sub, allowed.lo, term.hi), exact(Sub, allowed.hi, term.lo)}
                    : Interval{exact(Add, allowed.lo, term.lo), exact(Add, allowed.hi, term.hi)};
    }
    Value zero = b.i64(0);
    if (!unknown)
      return onlyIf(b.both(b.map(Le, {allowed.lo ? allowed.lo : zero, zero}),
                           b.map(Ge, {allowed.hi ? allowed.hi : zero, zero})));
    const int64_t factor = terms.lookup(unknown);
    if (factor < 0)
      allowed = {exact(Sub, zero, allowed.hi), exact(Sub, zero, allowed.lo)};
    return solveTerm(unknown, undoProduct(allowed, b.i64(std::abs(factor))));
  }

  /// The values whose product with a positive `factor` is allowed.
  Interval undoProduct(Interval allowed, Value factor) {
    return {exact(FloorDiv, exact(Add, allowed.lo, exact(Sub, factor, b.i64(1))), factor),
            exact(FloorDiv, allowed.hi, factor)};
  }

  /// The values whose quotient by a positive `divisor` is allowed.
  Interval undoQuotient(Interval allowed, Value divisor) {
    return {exact(Mul, allowed.lo, divisor),
            exact(Add, exact(Mul, allowed.hi, divisor), exact(Sub, divisor, b.i64(1)))};
  }

  Span solveTerm(Value term, Interval allowed) {
    if (term == position)
      return {allowed.lo, exact(Add, allowed.hi, b.i64(1)), !!allowed.lo, !!allowed.hi};
    auto map = term.getDefiningOp<MapOp>();
    if (!map)
      return {};
    if (ranges.mayWrap(map)) {
      obstacle = kMayWrap;
      return {};
    }
    const Function f = map.getFunction();
    Value x = map.getInputs().front(), y = map.getInputs().back();
    if (f == Abs)
      return solve(x, {exact(Sub, b.i64(0), allowed.hi), allowed.hi});
    if (f == Min || f == Max) {
      const Interval atLeast{allowed.lo, {}}, atMost{{}, allowed.hi};
      const Interval ofBoth = f == Min ? atLeast : atMost, ofOne = f == Min ? atMost : atLeast;
      return intersect(intersect(solve(x, ofBoth), solve(y, ofBoth)),
                       hull(solve(x, ofOne), solve(y, ofOne)));
    }
    if (const std::optional<int64_t> count = integerOf(y); f == Shr && count >= 0 && count < 63)
      return solve(x, undoQuotient(allowed, b.i64(int64_t{1} << *count)));
    if (f == Mul && !changes(x))
      std::swap(x, y);
    if ((f != Mul && f != FloorDiv) || changes(y) || !axesOf(y).empty())
      return {};

    // A factor or a divisor that turns out not to be positive bounds nothing.
    Value scalar = b.widen(y), positive = b.map(Max, {scalar, b.i64(1)});
    Value holds = b.map(Gt, {scalar, b.i64(0)});
    const Span span =
        solve(x, f == Mul ? undoProduct(allowed, positive) : undoQuotient(allowed, positive));
    return {b.exact(Select, {holds, span.begin, lower}), b.exact(Select, {holds, span.end, upper}),
            span.cutsFront, span.cutsBack};
  }

  static constexpr StringLiteral kMayWrap = "its arithmetic may wrap around in 64 bits";

  HoistingBuilder b;
  Intervals intervals;
  ForOp loop;
  IntegerRanges &ranges;
  Value lower, upper;
  /// Stands for every `tile.positions` of the loop's axis.
  Value position;
  DenseSet<Value> changing;
  std::array<DenseMap<Value, Span>, 2> known;
  Solution solution;
  StringRef obstacle;
  unsigned depth = 0, steps = 0;
};

} // namespace

Solution solveForPosition(Value condition, HoistingBuilder builder) {
  return Solver(builder).run(condition);
}

} // namespace attile
