#include "runtime/evaluator/Array.h"

#include "runtime/evaluator/FloatFormat.h"

using namespace mlir;
using namespace attile::tile;

namespace attile::evaluator {

int64_t countOf(ArrayRef<Extent> shape) {
  int64_t count = 1;
  for (const Extent &extent : shape)
    if (llvm::MulOverflow(count, extent.size, count))
      return INT64_MAX;
  return count;
}

const Extent *findExtent(ArrayRef<Extent> shape, StringAttr axis) {
  const Extent *found = std::ranges::find(shape, axis, &Extent::axis);
  return found == shape.end() ? nullptr : found;
}

Array::Array(Scalar value) {
  std::visit([&]<typename T>(T number) { elements = std::make_shared<T[]>(1, number); }, value);
}

namespace {
/// One loop of a copy: how often it runs, and how far it moves in the source.
struct Walk {
  int64_t count, stride;
};
} // namespace

/// Returns the end of what it wrote.
template <typename T>
static T *copy(ArrayRef<Walk> walks, const T *from, T *to) {
  const auto [count, stride] = walks.front();
  if (walks.size() > 1) {
    for (int64_t i = 0; i < count; ++i)
      to = copy(walks.drop_front(), from + i * stride, to);
    return to;
  }
  if (stride == 0)
    return std::fill_n(to, count, *from);
  for (int64_t i = 0; i < count; ++i)
    to[i] = from[i * stride];
  return to + count;
}

Array Array::arranged(ArrayRef<Extent> shape) const {
  if (ArrayRef(extents) == shape)
    return *this;
  SmallVector<Walk, 4> walks = {{1, 0}};
  for (const auto [axis, size] : shape) {
    const Extent *own = findExtent(extents, axis);
    assert((!own || own->size >= size) && "a value is read at positions that it never had");
    const int64_t stride = own ? countOf({own + 1, extents.end()}) : 0;
    if (size == 1)
      continue;
    // Neighbours that move as one make a longer inner loop.
    if (walks.back().count == 1 || walks.back().stride == stride * size)
      walks.back() = {walks.back().count * size, stride};
    else
      walks.push_back({size, stride});
  }
  return visit([&]<typename T>(const T *from) {
    Array result = of<T>(shape);
    copy(walks, from, result.data<T>());
    return result;
  });
}

/// Calls `use` with `f` as a constant, so that Scalar.h's switch folds out of the loops in `use`.
template <uint32_t Candidate = 0>
static Array withConstant(Function f, auto &&use) {
  constexpr auto kCandidate = static_cast<Function>(Candidate);
  if constexpr (Candidate < getMaxEnumValForFunction())
    if (f != kCandidate)
      return withConstant<Candidate + 1>(f, use);
  return use(std::integral_constant<Function, kCandidate>());
}

template <Function F, typename T>
[[gnu::always_inline]] static auto applyTo(T a, T b, T c = 0) {
  if constexpr (std::integral<T>) [[clang::always_inline]]
    return applyToIntegers(F, a, b);
  else if constexpr (isComparison(F))
    return int64_t{compare(F, a, b)};
  else [[clang::always_inline]]
    return applyToFloats(F, a, b, c);
}

template <typename Element>
static Array generate(ArrayRef<Extent> shape, Element element) {
  using T = decltype(element(0));
  Array result = Array::of<T>(shape);
  T *__restrict out = result.data<T>();
  for (int64_t i = 0, count = result.size(); i < count; ++i)
    out[i] = element(i);
  return result;
}

Array map(Function f, ArrayRef<Array> operands, const Shape &shape) {
  const auto inputs =
      llvm::map_to_vector<3>(operands, [&](const Array &input) { return input.arranged(shape); });
  return inputs.back().visit([&]<typename T>(const T *c) {
    const T *b = inputs[inputs.size() / 2].data<T>();
    if (f == Function::Select)
      return generate(shape, [=, condition = inputs[0].data<int64_t>()](int64_t i) {
        const T taken = b[i], otherwise = c[i];
        return condition[i] ? taken : otherwise;
      });
    const T *a = inputs[0].data<T>();
    return withConstant(f, [&]<Function F>(std::integral_constant<Function, F>) {
      return generate(shape, [=](int64_t i) { return applyTo<F>(a[i], b[i], c[i]); });
    });
  });
}

Array wrap(const Array &input, unsigned bits) {
  return generate(input.shape(), [=, from = input.data<int64_t>()](int64_t i) {
    return bits == 1 ? from[i] & 1 : llvm::SignExtend64(from[i], bits);
  });
}

Array cast(const Array &input, Type element) {
  return input.visit([&]<typename T>(const T *from) {
    const Shape &shape = input.shape();
    if (element.isF32())
      return std::same_as<T, float>
                 ? input
                 : generate(shape, [=](int64_t i) { return static_cast<float>(from[i]); });
    if (auto type = dyn_cast<FloatType>(element))
      return generate(shape, [=, &format = FloatFormat::of(type.getFloatSemantics())](int64_t i) {
        return format.round(static_cast<float>(from[i]));
      });
    if (std::integral<T> && element.isInteger(64))
      return input;
    return generate(shape, [=](int64_t i) { return std::get<int64_t>(convert(from[i], element)); });
  });
}

/// `shape` with `first` as its outermost axis.
static Shape leadingWith(Extent first, ArrayRef<Extent> shape) {
  Shape result = {first};
  llvm::copy_if(shape, std::back_inserter(result),
                [&](Extent extent) { return extent.axis != first.axis; });
  return result;
}

Array reduce(Function f, const Array &input, StringAttr axis, const Shape &shape, Scalar identity) {
  // Positions are dealt out in turn along the axis that only the result has, if there is one.
  const auto *parts =
      llvm::find_if(shape, [&](Extent extent) { return !findExtent(input.shape(), extent.axis); });
  const Array rows = input.arranged(leadingWith(*findExtent(input.shape(), axis), input.shape()));
  Shape totalsShape = rows.shape();
  totalsShape.front() = parts != shape.end() ? *parts : Extent{axis, 1};
  const Array totals = Array(identity).arranged(totalsShape);
  return rows.visit([&]<typename T>(const T *from) {
    return withConstant(f, [&]<Function F>(std::integral_constant<Function, F>) {
      T *__restrict to = totals.data<T>();
      for (int64_t done = 0, all = rows.size(), step = totals.size(); done < all; done += step)
        for (int64_t i = 0, count = std::min(step, all - done); i < count; ++i)
          to[i] = static_cast<T>(applyTo<F>(to[i], from[done + i]));
      return totals.arranged(shape);
    });
  });
}

Array cumsum(const Array &input, StringAttr axis) {
  const Extent *extent = findExtent(input.shape(), axis);
  const int64_t stride = countOf({extent + 1, input.shape().end()}), span = stride * extent->size;
  return input.visit([&]<typename T>(const T *from) {
    Array result = Array::of<T>(input.shape());
    T *to = result.data<T>();
    for (int64_t i = 0, count = input.size(); i < count; ++i)
      to[i] = i % span < stride ? from[i] : applyTo<Function::Add>(to[i - stride], from[i]);
    return result;
  });
}

} // namespace attile::evaluator
