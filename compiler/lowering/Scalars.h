// One element of each `tile.map` and `tile.cast`, as straight-line ops of the LLVM and NVVM
// dialects. dialects/tile/Scalar.h is the definition; floats are within a few units of its last
// place.
#pragma once

#include "dialects/tile/Tile.h"

#include <mlir/IR/Builders.h>

namespace attile {

/// The type that holds an element in a register: i8 for 8-bit floats and ui8, otherwise its own.
mlir::Type registerType(mlir::Type element);

/// `function` of f32, i64, i32 or i1 operands; `select` and `detach` take any register type. A
/// sum and a product are rounded separately unless `function` is `fma`.
mlir::Value emitFunction(mlir::ImplicitLocOpBuilder &b, tile::Function function,
                         mlir::ValueRange operands);

/// `value` and the result have the register types of the element types `from` and `to`.
mlir::Value emitCast(mlir::ImplicitLocOpBuilder &b, mlir::Value value, mlir::Type from,
                     mlir::Type to);

/// Two casts, in one instruction where there is one. The results are then lanes 0 and 1 of a
/// vector, so packing them again in that order costs nothing.
std::pair<mlir::Value, mlir::Value> emitCastPair(mlir::ImplicitLocOpBuilder &b, mlir::Value first,
                                                 mlir::Value second, mlir::Type from,
                                                 mlir::Type to);

} // namespace attile
