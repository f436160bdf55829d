#include "compiler/frontend/interpreter/Merge.h"

#include "compiler/frontend/emit/Arithmetic.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::frontend {

using Reason = Unavailable::Reason;

static bool isUnchanged(Emitter &emitter, const Object &first, const Object &other) {
  return identical(emitter.simplify(first), emitter.simplify(other));
}

/// Whether `number` is a constant that a float type holds exactly, such as the 0.0 of `x = 0.0`.
static bool fitsIn(const Object &number, Type element) {
  return number.isConstant() && isa<FloatType>(element) &&
         convert(toScalar(number), element) ==
             convert(toScalar(number), Float32Type::get(element.getContext()));
}

static Type typeOfNumber(Emitter &emitter, const Object &number) {
  if (number.is<Value>())
    return number.as<Value>().getType();
  return typeOf(categoryOf(number, "a variable"), emitter.builder().getContext());
}

static Type commonElement(Type a, Type b) {
  return a == b
             ? a
             : typeOf(std::max({categoryOf(a), categoryOf(b), Category::Integer}), a.getContext());
}

bool Merge::lose(Unavailable why) {
  *this = Merge();
  lost = why;
  return true;
}

bool Merge::forbidChange(Emitter &emitter, const Object &first, const Object &other,
                         Unavailable why) {
  return !lost && !isUnchanged(emitter, first, other) && lose(why);
}

bool Merge::widen(Emitter &emitter, const Emitter::Checkpoint &entry, const Object &first,
                  const Object &other) {
  if (lost || (!type && items.empty() && isUnchanged(emitter, first, other)))
    return false;
  if (first.isNumeric() && other.isNumeric())
    return widenNumber(emitter, entry, first, other);
  if (other.is<Unavailable>())
    return lose(other.as<Unavailable>());
  if (!first.is<const Tuple *>() || !other.is<const Tuple *>() ||
      itemsOf(first).size() != itemsOf(other).size())
    return lose({Reason::Varies});

  items.resize(itemsOf(first).size());
  bool changed = false;
  for (auto [item, a, b] : llvm::zip(items, itemsOf(first), itemsOf(other))) {
    changed |= item.widen(emitter, entry, a, b);
    if (item.lost)
      return lose(*item.lost);
  }
  return changed;
}

bool Merge::widenNumber(Emitter &emitter, const Emitter::Checkpoint &entry, const Object &first,
                        const Object &other) {
  const Type before = type ? type : typeOfNumber(emitter, first),
             after = typeOfNumber(emitter, other);
  const Axes axes = unionOfAxes({before, after});
  for (AxisAttr axis : axes)
    if (emitter.isNewSince(entry, axis))
      return lose({Reason::HasInnerAxis, axis.getName().getValue()});

  Type element = commonElement(elementOf(before), elementOf(after));
  if (!type && first.isConstant() && other.is<Value>() && fitsIn(first, elementOf(after)))
    element = elementOf(after);
  else if (before != after && isa<FloatType>(elementOf(before)) && fitsIn(other, elementOf(before)))
    element = elementOf(before);
  return std::exchange(type, typeOver(axes, element)) != typeOver(axes, element);
}

void Merge::flatten(Emitter &emitter, const Object &object, SmallVectorImpl<Value> &values) const {
  if (type)
    values.push_back(
        emitter.builder().broadcast(emitter.toValue(object, elementOf(type)), axesOf(type)));
  for (auto [item, part] : llvm::zip(items, itemsOf(object)))
    item.flatten(emitter, part, values);
}

Object Merge::rebuild(Heap &heap, const Object &first, ValueRange &values) const {
  if (lost)
    return *lost;
  if (type)
    return std::exchange(values, values.drop_front()).front();
  if (items.empty())
    return first;
  std::vector<Object> parts;
  for (auto [item, part] : llvm::zip(items, itemsOf(first)))
    parts.push_back(item.rebuild(heap, part, values));
  return heap.tuple(std::move(parts));
}

} // namespace attile::frontend
