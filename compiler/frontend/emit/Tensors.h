// Allocating, loading and storing.
#pragma once

#include "compiler/frontend/emit/Emitter.h"

namespace attile::frontend {

/// `shape` is a tuple of sizes, or one size. Guards the facts that the tensor's type states.
mlir::Value allocate(Emitter &emitter, const Object &shape, ElementType type);
/// Emits a grid that stores a scalar to every element.
void fill(Emitter &emitter, mlir::Value tensor, const Object &scalar);

/// `index` is a tuple of subscripts, or one subscript.
mlir::Value load(Emitter &emitter, mlir::Value tensor, const Object &index);
void store(Emitter &emitter, mlir::Value tensor, const Object &index, const Object &value,
           bool adds);

/// The value of a grid's variable: its index, or the positions of its axis.
mlir::Value indexOf(tile::Builder &builder, tile::GridOp grid);

} // namespace attile::frontend
