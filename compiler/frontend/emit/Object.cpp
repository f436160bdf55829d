#include "compiler/frontend/emit/Object.h"

#include "compiler/analysis/HostValues.h"
#include "compiler/frontend/Limits.h"

#include <fmt/ranges.h>

#include <bit>

using namespace mlir;

namespace attile::frontend {

bool Object::isTensor() const {
  return is<Value>() && isa<tile::TensorType>(as<Value>().getType());
}

ArrayRef<tile::AxisAttr> Object::axes() const {
  return is<Value>() ? tile::axesOf(as<Value>()) : ArrayRef<tile::AxisAttr>();
}

const Tuple *Heap::tuple(std::vector<Object> contents) {
  int64_t weight = 0;
  for (const Object &item : contents)
    weight += 1 + (item.is<const Tuple *>() ? item.as<const Tuple *>()->weight : 0);
  if (weight > kMaxTupleItems)
    fail(fmt::format("this tuple holds more than {} items", kMaxTupleItems),
         "keep data in a tensor");
  items += weight;
  return &tuples.emplace_back(Tuple{std::move(contents), weight});
}

ArrayRef<Object> itemsOf(const Object &object) {
  return object.is<const Tuple *>() ? ArrayRef(object.as<const Tuple *>()->items)
                                    : ArrayRef(object);
}

bool identical(const Object &a, const Object &b) {
  if (a.is<double>() && b.is<double>())
    return std::bit_cast<uint64_t>(a.as<double>()) == std::bit_cast<uint64_t>(b.as<double>());
  if (a.is<const Tuple *>() && b.is<const Tuple *>())
    return a == b ||
           llvm::equal(a.as<const Tuple *>()->items, b.as<const Tuple *>()->items, identical);
  return a == b;
}

StringRef nameOf(ElementType type) {
  constexpr StringRef kNames[] = {"f32", "f16", "bf16", "e4m3", "e5m2",
                                  "i64", "i32", "i8",   "u8",   "bool"};
  return kNames[static_cast<size_t>(type)];
}

static std::string describeValue(Value value) {
  if (isa<tile::TensorType>(value.getType()))
    return "a tensor";
  const StringRef element = nameOf(toElementType(tile::elementOf(value)));
  const auto names = llvm::map_to_vector(
      tile::axesOf(value), [](tile::AxisAttr axis) { return axis.getName().getValue(); });
  if (names.empty())
    return fmt::format("a scalar of {}", element);
  return fmt::format("a tile of {} over {}", element, fmt::join(names, ", "));
}

std::string describe(const Object &object) {
  using Text = std::string;
  return std::visit(
      llvm::makeVisitor(
          [](None) -> Text { return "None"; },
          [](bool truth) -> Text { return truth ? "True" : "False"; },
          [](int64_t number) { return fmt::format("the integer {}", number); },
          [](double number) { return fmt::format("the float {:g}", number); },
          [](ElementType type) { return fmt::format("the dtype {}", nameOf(type)); },
          [](StringRef) -> Text { return "a string"; },
          [](Value value) { return describeValue(value); },
          [](const Tuple *tuple) { return "a tuple of " + counted(tuple->items.size(), "item"); },
          [](const Closure *) -> Text { return "a function"; },
          [](const Builtin *) -> Text { return "a built-in function"; },
          [](const Iteration *) -> Text { return "the range of a loop"; },
          [](Namespace) -> Text { return "a module"; },
          [](PendingLse) -> Text { return "the lse of an open loop"; },
          [](Unavailable) -> Text { return "unset"; }),
      static_cast<const Object::variant &>(object));
}

void failKind(StringRef what, StringRef expected, const Object &actual, StringRef remedy) {
  if (actual.is<PendingLse>())
    fail("the lse of online_softmax can be read only after its loop",
         "use it after the loop, or in a second loop with exp(s - lse)");
  std::string advice = remedy.str();
  if (advice.empty())
    advice = actual.isTensor() ? "load from a tensor with subscripts, as in t[i, j]"
                               : fmt::format("give {}", expected);
  fail(fmt::format("{} must be {}, but is {}", what, expected, describe(actual)), advice);
}

} // namespace attile::frontend
