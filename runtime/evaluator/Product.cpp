// `tile.mma`: named axes become a batch of plain matrix products.
#include "runtime/evaluator/Array.h"

using namespace mlir;

namespace attile::evaluator {
namespace {

/// Row-major: `lhs` is rows by depth, `rhs` depth by columns, and `out` rows by columns.
struct Product {
  const float *lhs, *rhs;
  float *out;
  int64_t rows, depth, columns;

  /// Keeps the block's sums in registers. Each is summed in order, whatever the block's shape.
  template <int Rows, int Columns>
  void computeBlock(int64_t row, int64_t column) const {
    using Lanes = float __attribute__((vector_size(sizeof(float) * Columns)));
    std::array<Lanes, Rows> sums = {};
    for (int64_t k = 0; k < depth; ++k) {
      Lanes factors;
      std::memcpy(&factors, rhs + k * columns + column, sizeof factors);
      for (int r = 0; r < Rows; ++r)
        sums[r] += lhs[(row + r) * depth + k] * factors;
    }
    for (int r = 0; r < Rows; ++r)
      std::memcpy(out + (row + r) * columns + column, &sums[r], sizeof(Lanes));
  }

  /// Covers the columns from `column` on, with ever narrower blocks.
  template <int Columns = 8>
  void compute(int64_t column = 0) const {
    constexpr int kRows = 4;
    for (; column + Columns <= columns; column += Columns) {
      int64_t row = 0;
      for (; row + kRows <= rows; row += kRows)
        computeBlock<kRows, Columns>(row, column);
      for (; row < rows; ++row)
        computeBlock<1, Columns>(row, column);
    }
    if constexpr (Columns > 1)
      compute<Columns / 2>(column);
  }
};

} // namespace

static Shape join(ArrayRef<Extent> first, ArrayRef<Extent> second, ArrayRef<Extent> third) {
  return llvm::to_vector_of<Extent, 4>(llvm::concat<const Extent>(first, second, third));
}

Array mma(const Array &lhs, const Array &rhs, StringAttr axis, const Shape &shape) {
  Shape batch, rows, columns;
  for (const Extent extent : shape) {
    const bool inLhs = findExtent(lhs.shape(), extent.axis);
    (!inLhs ? columns : findExtent(rhs.shape(), extent.axis) ? batch : rows).push_back(extent);
  }
  // Columns are what is vectorised.
  if (countOf(columns) < 8 && countOf(columns) < countOf(rows))
    return mma(rhs, lhs, axis, shape);

  const Extent depth = *findExtent(lhs.shape(), axis);
  const Array left = lhs.arranged(join(batch, rows, depth)),
              right = rhs.arranged(join(batch, depth, columns)),
              out = Array::of<float>(join(batch, rows, columns));
  const int64_t m = countOf(rows), k = depth.size, n = countOf(columns);
  for (int64_t b = 0, count = countOf(batch); b < count; ++b)
    Product{left.data<float>() + b * m * k,
            right.data<float>() + b * k * n,
            out.data<float>() + b * m * n,
            m,
            k,
            n}
        .compute();
  return out.arranged(shape);
}

} // namespace attile::evaluator
