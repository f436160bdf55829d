#include "dialects/warp/Layout.h"

using namespace mlir;
using attile::tile::AxisAttr;

namespace attile::warp {

ArrayRef<Digit> digitsOf(AxisAttr axis) { return cast<LayoutAttr>(axis.getLayout()).getDigits(); }

AxisAttr withDigits(AxisAttr axis, ArrayRef<Digit> digits) {
  auto kept = llvm::filter_to_vector(digits, [](Digit digit) { return digit.size > 1; });
  return AxisAttr::get(axis.getContext(), axis.getName(), axis.getSize(),
                       LayoutAttr::get(axis.getContext(), kept));
}

AxisAttr withoutLayout(AxisAttr axis) { return AxisAttr::get(axis.getName(), axis.getSize()); }

AxisAttr asRows(AxisAttr axis, int64_t warpgroups) {
  return withDigits(axis, {{8, 4},
                           {2},
                           {kWarpgroupWarps * warpgroups, kWarpThreads},
                           {axis.getSize() / (kMmaRows * warpgroups)}});
}

AxisAttr asColumns(AxisAttr axis, int64_t sharers) {
  return withDigits(
      axis,
      {{2}, {4, 1}, {axis.getSize() / kMmaColumnStep / sharers}, {sharers, kWarpgroupThreads}});
}

int64_t registersOf(AxisAttr axis) {
  int64_t count = 1;
  for (Digit digit : digitsOf(axis))
    count *= digit.isRegister() ? digit.size : 1;
  return count;
}

int64_t registersOf(Type type) {
  int64_t count = 1;
  for (AxisAttr axis : tile::axesOf(type))
    count *= registersOf(axis);
  return count;
}

int64_t runOf(AxisAttr axis) {
  ArrayRef<Digit> digits = digitsOf(axis);
  return !digits.empty() && digits.front().isRegister() ? digits.front().size : 1;
}

int64_t offsetOf(AxisAttr axis, int64_t index) {
  int64_t offset = 0, weight = 1;
  for (Digit digit : digitsOf(axis)) {
    if (digit.isRegister()) {
      offset += index % digit.size * weight;
      index /= digit.size;
    }
    weight *= digit.size;
  }
  return offset;
}

std::optional<Accumulator> Accumulator::match(Type type) {
  ArrayRef<AxisAttr> axes = tile::axesOf(type);
  if (axes.size() != 2)
    return std::nullopt;
  for (auto [rows, columns] : {std::pair(axes[0], axes[1]), std::pair(axes[1], axes[0])}) {
    ArrayRef<Digit> digits = digitsOf(rows);
    const Accumulator layout = {rows, columns};
    if (digits.size() >= 3 && digits[2].size % kWarpgroupWarps == 0 &&
        rows == asRows(rows, layout.down()) && layout.across() > 0 &&
        columns == asColumns(columns, layout.across()))
      return layout;
  }
  return std::nullopt;
}

} // namespace attile::warp
