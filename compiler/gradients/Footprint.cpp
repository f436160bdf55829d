#include "compiler/gradients/Footprint.h"

#include "compiler/analysis/HostValues.h"
#include "compiler/analysis/Slices.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::gradients {

/// Longer sums are left as they are.
constexpr size_t kMostAddends = 16;

std::optional<int64_t> Binder::step() const {
  auto range = dyn_cast<scf::ForOp>(op);
  return range ? integerOf(range.getStep()) : 1;
}

bool Binder::hasHostBounds() const { return isHostValue(lower()) && isHostValue(upper()); }

bool Binder::boundsDependOn(Binder other) const {
  return llvm::any_of(op->getOperands().take_front(isa<scf::ForOp>(op) ? 3 : 2),
                      [&](Value bound) { return dependsOn(bound, other); });
}

SmallVector<Binder> bindersAround(Operation *op) {
  SmallVector<Binder> binders;
  while ((op = op->getParentOp()))
    if (isa<GridOp, ForOp, scf::ForOp>(op))
      binders.insert(binders.begin(), {op});
  return binders;
}

bool dependsOn(Value value, Binder binder) {
  auto isBound = [&](Value it) {
    return isa<BlockArgument>(it) && it.getParentBlock() == &binder.body();
  };
  auto isInside = [&](Operation *op) { return binder.op->isProperAncestor(op); };
  return isBound(value) || llvm::any_of(sliceOf(value, isInside), [&](Operation *op) {
           return llvm::any_of(inputsOf(op), isBound);
         });
}

Value withoutBroadcast(Value value) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  return broadcast ? broadcast.getInput() : value;
}

SmallVector<LoadOp> loadsBehind(ArrayRef<Value> scalars) {
  const SetVector<Operation *> slice = sliceOf(scalars, isScalarOnly);
  return llvm::map_to_vector(llvm::make_filter_range(slice, llvm::IsaPred<LoadOp>),
                             llvm::CastTo<LoadOp>);
}

Binder binderOf(Value value) {
  auto positions = value.getDefiningOp<PositionsOp>();
  auto index = dyn_cast<BlockArgument>(positions ? positions.getStart() : value);
  Operation *owner = index ? index.getOwner()->getParentOp() : nullptr;
  if (!isa_and_present<GridOp, ForOp, scf::ForOp>(owner) || index.getArgNumber() != 0)
    return {};
  return !Binder{owner}.axis() == !positions ? Binder{owner} : Binder();
}

static bool runsOnce(Binder binder) {
  const std::optional<int64_t> lower = integerOf(binder.lower());
  return lower && integerOf(binder.upper()) == applyToIntegers(Function::Add, *lower, 1);
}

Footprint::Footprint(Operation *access, ValueRange subscripts)
    : binders(bindersAround(access)), subscripts(subscripts) {
  for (const Binder binder : binders)
    if (runsOnce(binder))
      pinned.insert(binder.op);
  solve();
  for (const Binder outer : binders)
    for (const Binder inner : binders) {
      if (sequences.op || pins(outer) || !outer.isGrid() || outer.axis() || !inner.axis() ||
          !inner.boundsDependOn(outer) || !(variesWith(outer) || dependsOn(inner.lower(), outer)))
        continue;
      const auto certain = pinned;
      pinned.insert(outer.op);
      solve();
      if (pins(inner))
        std::tie(sequences, rows) = std::pair(outer, inner);
      else
        pinned = certain;
    }
}

bool Footprint::variesWith(Binder binder) const {
  return llvm::any_of(subscripts, [&](Value subscript) { return dependsOn(subscript, binder); });
}

SmallVector<AxisAttr> Footprint::wholeAxesOf(Value value) const {
  return llvm::filter_to_vector(axesOf(value), [&](AxisAttr axis) {
    return llvm::none_of(binders, [&](Binder binder) { return binder.axis() == axis; });
  });
}

bool Footprint::pinsWholeAxes() const {
  return llvm::all_of(subscripts, [&](Value subscript) {
    return llvm::all_of(wholeAxesOf(subscript),
                        [&](AxisAttr axis) { return pinned.contains(axis.getAsOpaquePointer()); });
  });
}

bool Footprint::isOneToOne() const {
  return pinsWholeAxes() && llvm::all_of(binders, [&](Binder binder) { return pins(binder); });
}

SmallVector<Value> Footprint::rowSubscripts() const {
  return llvm::filter_to_vector(subscripts, [&](Value it) { return wholeAxesOf(it).empty(); });
}

bool Footprint::isKnown(Value value) const {
  return llvm::all_of(wholeAxesOf(value),
                      [&](AxisAttr axis) { return pinned.contains(axis.getAsOpaquePointer()); }) &&
         llvm::all_of(binders, [&](Binder it) { return pins(it) || !dependsOn(value, it); });
}

void Footprint::solve() {
  for (size_t before = -1; std::exchange(before, pinned.size()) != pinned.size();)
    for (Value subscript : subscripts)
      solve(subscript);
}

/// A sum pins its one unknown, or two of them if they are digits, as in `h * 64 + d`.
void Footprint::solve(Value subscript) {
  struct Digit {
    Variable variable;
    /// The least distance between two of its values, and a bound on the greatest.
    double step, extent;
  };
  SmallVector<Digit, 2> digits;
  SmallVector<std::pair<Value, double>> addends = {{subscript, 1}};
  for (size_t next = 0; next < addends.size(); ++next) {
    const Value value = withoutBroadcast(addends[next].first);
    const double factor = addends[next].second;
    if (isKnown(value))
      continue;
    auto map = value.getDefiningOp<MapOp>();
    if (const Binder binder = binderOf(value); binder.op) {
      digits.push_back(
          {binder.op, factor * static_cast<double>(binder.step().value_or(1)), INFINITY});
    } else if (auto positions = value.getDefiningOp<PositionsOp>()) {
      const AxisAttr axis = positions.getAxis();
      digits.push_back(
          {axis.getAsOpaquePointer(), factor, factor * static_cast<double>(axis.getSize() - 1)});
    } else if (!map || addends.size() > kMostAddends) {
      return;
    } else if (llvm::is_contained({Function::Add, Function::Sub, Function::Neg},
                                  map.getFunction())) {
      for (Value input : map.getInputs())
        addends.emplace_back(input, factor);
    } else {
      const bool isLeft = integerOf(map.getInputs().front()).has_value();
      const int64_t number =
          integerOf(isLeft ? map.getInputs().front() : map.getInputs().back()).value_or(0);
      if (map.getFunction() != Function::Mul || number <= 0 || number >= kNarrowLimit)
        return;
      addends.emplace_back(map.getInputs()[isLeft], factor * static_cast<double>(number));
    }
  }
  const bool areApart = digits.size() == 2 && digits[0].variable != digits[1].variable &&
                        (digits[0].extent < digits[1].step || digits[1].extent < digits[0].step);
  if (digits.size() == 1 || areApart)
    for (const Digit &digit : digits)
      pinned.insert(digit.variable);
}

} // namespace attile::gradients
