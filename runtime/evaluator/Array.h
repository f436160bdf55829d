// The evaluator's values: the elements of a tile at the positions that exist, and arithmetic on
// them.
#pragma once

#include "dialects/tile/Scalar.h"

#include <memory>

namespace attile::evaluator {

struct Extent {
  mlir::StringAttr axis;
  int64_t size;
  bool operator==(const Extent &) const = default;
};
using Shape = llvm::SmallVector<Extent, 4>;

/// Saturates.
int64_t countOf(llvm::ArrayRef<Extent> shape);
/// The extent of `axis`, or null.
const Extent *findExtent(llvm::ArrayRef<Extent> shape, mlir::StringAttr axis);

/// Dense, row-major elements, each held as in `tile::Scalar`. A scalar has an empty shape. Copies
/// share their elements, which do not change once they are written.
class Array {
public:
  Array() = default;
  /// A scalar.
  explicit Array(tile::Scalar value);

  /// With unspecified elements.
  template <typename T>
  static Array of(llvm::ArrayRef<Extent> shape) {
    Array array;
    array.extents.assign(shape);
    array.elements = std::make_shared_for_overwrite<T[]>(countOf(shape));
    return array;
  }

  /// False if it was made with no arguments.
  explicit operator bool() const {
    return std::visit([](const auto &shared) { return shared != nullptr; }, elements);
  }
  const Shape &shape() const { return extents; }
  int64_t size() const { return countOf(extents); }

  template <typename T>
  T *data() const {
    return std::get<std::shared_ptr<T[]>>(elements).get();
  }
  /// Calls `use` with a `float *` or an `int64_t *`.
  auto visit(auto &&use) const {
    return std::visit([&](const auto &shared) { return use(shared.get()); }, elements);
  }

  /// The same values in another shape, which may reorder axes, add some and cut some short.
  Array arranged(llvm::ArrayRef<Extent> shape) const;

private:
  Shape extents;
  std::variant<std::shared_ptr<int64_t[]>, std::shared_ptr<float[]>> elements;
};

/// Keeps the low bits of each integer: as 0 or 1 if there is one, and otherwise signed.
Array wrap(const Array &input, unsigned bits);

/// Each of these computes the op of the same name. Integer arithmetic has 64 bits.
Array map(tile::Function f, llvm::ArrayRef<Array> operands, const Shape &shape);
Array cast(const Array &input, mlir::Type element);
Array reduce(tile::Function f, const Array &input, mlir::StringAttr axis, const Shape &shape,
             tile::Scalar identity);
Array cumsum(const Array &input, mlir::StringAttr axis);
Array mma(const Array &lhs, const Array &rhs, mlir::StringAttr axis, const Shape &shape);

} // namespace attile::evaluator
