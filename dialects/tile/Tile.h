// The tile dialect: what a kernel computes. TileOps.td is its specification.
#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Interfaces/LoopLikeInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "dialects/tile/dialect.h.inc"
#include "dialects/tile/enum.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tile/attrdef.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tile/typedef.h.inc"

namespace attile::tile {

/// Sizes and integer arguments below this in magnitude are "narrow": sums of a few fit 32 bits.
constexpr int64_t kNarrowLimit = int64_t{1} << 28;

/// Attributes of a kernel's arguments.
constexpr llvm::StringLiteral kNameAttr = "tile.name";
/// On an integer: it is narrow.
constexpr llvm::StringLiteral kNarrowAttr = "tile.narrow";
/// On a float: `isFraction` holds.
constexpr llvm::StringLiteral kFractionAttr = "tile.fraction";

/// Whether a scale can neither overflow scores nor reorder them.
constexpr bool isFraction(double scale) { return scale >= 0x1p-60 && scale <= 1; }

using Axes = llvm::SmallVector<AxisAttr, 4>;

/// The axes of a tile, sorted by name; a scalar has none.
llvm::ArrayRef<AxisAttr> axesOf(mlir::Type type);
inline llvm::ArrayRef<AxisAttr> axesOf(mlir::Value value) { return axesOf(value.getType()); }

/// The element type of a tile; a scalar is its own.
mlir::Type elementOf(mlir::Type type);
inline mlir::Type elementOf(mlir::Value value) { return elementOf(value.getType()); }

/// The axis of `type` with this name, or null.
AxisAttr findAxis(mlir::Type type, mlir::StringAttr name);

/// The axes of all these types, each once, sorted by name.
Axes unionOfAxes(mlir::TypeRange types);
Axes withoutAxis(llvm::ArrayRef<AxisAttr> axes, mlir::StringAttr name);

/// A tile over `axes`, given in any order, or a scalar if there are none.
mlir::Type typeOver(llvm::ArrayRef<AxisAttr> axes, mlir::Type element);

/// Whether any result of `op` is a tile.
inline bool makesTile(mlir::Operation *op) {
  return llvm::any_of(op->getResultTypes(), llvm::IsaPred<TileType>);
}

inline bool isIndex(mlir::Type type) {
  return type.isSignlessInteger(64) || type.isSignlessInteger(32);
}

/// An axis as it is written inside a type: `d:128`.
mlir::ParseResult parseAxis(mlir::AsmParser &parser, AxisAttr &axis);
void printAxis(mlir::AsmPrinter &printer, AxisAttr axis);
mlir::ParseResult parseAxisName(mlir::AsmParser &parser, mlir::StringAttr &name);
void printAxisName(mlir::AsmPrinter &printer, mlir::Operation *op, mlir::StringAttr name);

} // namespace attile::tile

#define GET_OP_CLASSES
#include "dialects/tile/op.h.inc"
