// The part of a tile that one thread holds.
#pragma once

#include "compiler/lowering/Emitter.h"

namespace attile::lowering {

/// Numbers the elements that a thread holds of a tile, the last axis fastest. A scalar has one.
class Registers {
public:
  explicit Registers(llvm::ArrayRef<tile::AxisAttr> axes);
  explicit Registers(mlir::Type type) : Registers(tile::axesOf(type)) {}

  int64_t size() const { return total; }
  auto all() const { return llvm::seq(total); }
  /// The elements that start a run of `length` registers along `axis`.
  llvm::SmallVector<int64_t> runs(tile::AxisAttr axis, int64_t length) const;

  /// Which of the thread's positions along `axis` an element has.
  int64_t along(tile::AxisAttr axis, int64_t element) const;
  /// The step in element number from one such position to the next; 0 if there is no such axis.
  int64_t strideOf(tile::AxisAttr axis) const;
  /// The element that has the same positions as `element` of `other`, on the axes that both have.
  int64_t matching(const Registers &other, int64_t element) const;

private:
  tile::Axes axes;
  llvm::SmallVector<int64_t, 4> counts, strides;
  int64_t total = 1;
};

struct Fragment {
  /// With null elements.
  explicit Fragment(mlir::Type type) : type(type), registers(type), elements(registers.size()) {}
  /// From the values that `carried` gave.
  Fragment(Emitter &b, mlir::Type type, mlir::ValueRange values);

  /// The values that stand for the tile between ops. Neighbouring 16-bit floats travel in pairs,
  /// and 8-bit ones in two pairs, so that they stay in one register through branches and loops.
  Values carried(Emitter &b) const;
  static void carriedTypes(mlir::Type type, llvm::SmallVectorImpl<mlir::Type> &types);
  /// The axis along which elements are paired, or null.
  static tile::AxisAttr pairedAxis(mlir::Type type);
  /// The 32 bits of paired elements from `element` on.
  mlir::Value word(Emitter &b, int64_t element) const;

  /// This tile's element at the positions of `element` of a tile with more axes.
  mlir::Value at(const Registers &wider, int64_t element) const {
    return elements[registers.matching(wider, element)];
  }
  /// `length` elements along `axis`, from `element` on.
  Values run(int64_t element, tile::AxisAttr axis, int64_t length) const;
  void setRun(int64_t element, tile::AxisAttr axis, mlir::ValueRange values);

  /// In the layout of an accumulator, an 8 by 8 matrix is two elements a thread. Gives the first of
  /// them for each matrix in the `band`th 16 rows of a warp, in the hardware's order.
  llvm::SmallVector<int64_t> matrices(int64_t band) const;

  mlir::Type type;
  Registers registers;
  Values elements;
};

} // namespace attile::lowering
