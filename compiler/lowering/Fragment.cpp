#include "compiler/lowering/Fragment.h"

#include "compiler/lowering/Scalars.h"

using namespace mlir;
using attile::tile::AxisAttr;

namespace attile::lowering {

Registers::Registers(ArrayRef<AxisAttr> axes)
    : axes(axes), counts(axes.size()), strides(axes.size()) {
  for (size_t i = axes.size(); i-- > 0;) {
    counts[i] = warp::registersOf(axes[i]);
    strides[i] = total;
    total *= counts[i];
  }
}

SmallVector<int64_t> Registers::runs(AxisAttr axis, int64_t length) const {
  return llvm::filter_to_vector(
      all(), [&](int64_t element) { return length == 1 || along(axis, element) % length == 0; });
}

int64_t Registers::along(AxisAttr axis, int64_t element) const {
  const size_t i = llvm::find(axes, axis) - axes.begin();
  return i < axes.size() ? element / strides[i] % counts[i] : 0;
}

int64_t Registers::strideOf(AxisAttr axis) const {
  const size_t i = llvm::find(axes, axis) - axes.begin();
  return i < axes.size() ? strides[i] : 0;
}

int64_t Registers::matching(const Registers &other, int64_t element) const {
  int64_t same = 0;
  for (auto [axis, stride] : llvm::zip_equal(axes, strides))
    same += other.along(axis, element) * stride;
  return same;
}

static int64_t elementsPerWord(Type type) { return tile::elementOf(type).isFloat(8) ? 4 : 2; }

AxisAttr Fragment::pairedAxis(Type type) {
  if (isa<FloatType>(tile::elementOf(type)) && !tile::elementOf(type).isF32())
    for (AxisAttr axis : tile::axesOf(type))
      if (warp::runOf(axis) % 2 == 0 && warp::registersOf(axis) % elementsPerWord(type) == 0)
        return axis;
  return {};
}

void Fragment::carriedTypes(Type type, SmallVectorImpl<Type> &types) {
  Type element = registerType(tile::elementOf(type));
  if (!pairedAxis(type))
    return types.append(warp::registersOf(type), element);
  Type half = element.isInteger() ? IntegerType::get(type.getContext(), 16) : element;
  types.append(warp::registersOf(type) / elementsPerWord(type), VectorType::get(2, half));
}

Fragment::Fragment(Emitter &b, Type type, ValueRange values) : Fragment(type) {
  AxisAttr axis = pairedAxis(type);
  if (!axis) {
    elements = values;
    return;
  }
  for (auto [element, word] :
       llvm::zip_equal(registers.runs(axis, elementsPerWord(type)), values)) {
    Values parts;
    for (Value half : b.unpack(word))
      parts.append(half.getType().isInteger()
                       ? b.unpack(b.bitcast(half, VectorType::get(2, b.getI8Type())))
                       : Values{half});
    setRun(element, axis, parts);
  }
}

Value Fragment::word(Emitter &b, int64_t element) const {
  const Values parts = run(element, pairedAxis(type), elementsPerWord(type));
  if (parts.size() == 2)
    return b.pack(parts);
  return b.pack({b.bitcast(b.pack({parts[0], parts[1]}), b.getI16Type()),
                 b.bitcast(b.pack({parts[2], parts[3]}), b.getI16Type())});
}

Values Fragment::carried(Emitter &b) const {
  AxisAttr axis = pairedAxis(type);
  if (!axis)
    return elements;
  return llvm::map_to_vector(registers.runs(axis, elementsPerWord(type)),
                             [&](int64_t element) { return word(b, element); });
}

Values Fragment::run(int64_t element, AxisAttr axis, int64_t length) const {
  const int64_t stride = registers.strideOf(axis);
  return llvm::map_to_vector(llvm::seq(length),
                             [&](int64_t i) { return elements[element + i * stride]; });
}

void Fragment::setRun(int64_t element, AxisAttr axis, ValueRange values) {
  for (Value value : values) {
    elements[element] = value;
    element += registers.strideOf(axis);
  }
}

SmallVector<int64_t> Fragment::matrices(int64_t band) const {
  const auto [rows, columns] = *warp::Accumulator::match(type);
  SmallVector<int64_t> firsts;
  for (int64_t column = 0; column < warp::registersOf(columns); column += elementsPerWord(type))
    for (const int64_t row : {2 * band, 2 * band + 1})
      firsts.push_back(row * registers.strideOf(rows) + column * registers.strideOf(columns));
  return firsts;
}

} // namespace attile::lowering
