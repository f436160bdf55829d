// Where the elements of an access to global memory lie.
#pragma once

#include "compiler/lowering/Patterns.h"
#include "compiler/lowering/Scalars.h"
#include "compiler/schedule/Strips.h"

namespace attile::lowering {

/// The address of each element of a load or a store, and whether it lies inside the tensor.
class Access {
public:
  template <typename Op>
  Access(Emitter &b, Op op, Operands<Op> operands)
      : b(b), tensor(op.getTensor().getType()), parts(operands.getTensor()),
        axes(tile::unionOfAxes(op.getSubscripts().getTypes())), registers(axes),
        hasWholeRuns(op->hasAttr(kWholeRunsAttr)) {
    for (auto [subscript, values] : llvm::zip_equal(op.getSubscripts(), operands.getSubscripts()))
      subscripts.emplace_back(b, subscript.getType(), values);
    if (op->hasAttr(warp::kAlignedAttr)) {
      axis = tile::findAxis(tile::typeOver(axes, b.getI1Type()),
                            op->template getAttrOfType<mlir::StringAttr>(warp::kContiguousAttr));
      length = std::gcd(warp::runOf(axis), 16 / bytes());
    }
  }

  int64_t bytes() const {
    return llvm::divideCeil(tensor.getElementType().getIntOrFloatBitWidth(), 8);
  }

  mlir::Value address(int64_t element) const {
    mlir::Value offset = b.zero(b.getI64Type());
    for (int64_t dim = 0; dim < tensor.getRank(); ++dim) {
      mlir::Value term = subscript(dim, element);
      if (dim != tensor.getUnitDim())
        term = emitFunction(b, tile::Function::Mul, {term, parts[1 + tensor.getRank() + dim]});
      offset = emitFunction(b, tile::Function::Add, {offset, term});
    }
    return mlir::LLVM::GEPOp::create(b, parts[0].getType(), b.getIntegerType(8 * bytes()), parts[0],
                                     offset);
  }

  mlir::Value isInside(int64_t element) const {
    mlir::Value inside = b.integer(1, b.getI1Type());
    for (int64_t dim = 0; dim < tensor.getRank(); ++dim) {
      mlir::Value index = subscripts[dim].at(registers, element), size = parts[1 + dim];
      if (tensor.getNarrow() && index.getType().isInteger(32))
        size = emitCast(b, size, size.getType(), index.getType());
      else
        index = subscript(dim, element);
      inside = b.both(inside,
                      mlir::LLVM::ICmpOp::create(b, mlir::LLVM::ICmpPredicate::ult, index, size));
    }
    return inside;
  }

  /// Calls `access(run length)`, with the longest runs unless one of them crosses the tensor's end.
  Values withRuns(llvm::function_ref<Values(int64_t)> access) const {
    if (length == 1 || hasWholeRuns)
      return access(length);
    mlir::Value crosses = b.zero(b.getI1Type());
    for (const int64_t first : registers.runs(axis, length)) {
      mlir::Value differs = emitFunction(
          b, tile::Function::Xor,
          {isInside(first), isInside(first + (length - 1) * registers.strideOf(axis))});
      crosses = emitFunction(b, tile::Function::Or, {crosses, differs});
    }
    return b.choose(crosses, [&] { return access(1); }, [&] { return access(length); });
  }

  Emitter &b;
  tile::TensorType tensor;
  mlir::ValueRange parts;
  tile::Axes axes;
  Registers registers;
  bool hasWholeRuns;
  /// Runs of `length` elements along `axis` are aligned neighbours in memory.
  tile::AxisAttr axis;
  int64_t length = 1;

private:
  mlir::Value subscript(int64_t dim, int64_t element) const {
    mlir::Value index = subscripts[dim].at(registers, element);
    return emitCast(b, index, index.getType(), b.getI64Type());
  }

  llvm::SmallVector<Fragment, 5> subscripts;
};

} // namespace attile::lowering
