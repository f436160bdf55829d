// Element-wise operations on objects: the language's rules of promotion, and constant folding.
#pragma once

#include "compiler/frontend/emit/Emitter.h"

namespace attile::frontend {

/// Mixed operands take the highest category, and are computed as i1, i64 or f32.
enum class Category : uint8_t { Boolean, Integer, Float };

Category categoryOf(mlir::Type element);
/// Fails, naming `what`, unless `number` is numeric.
Category categoryOf(const Object &number, llvm::StringRef what);
mlir::Type typeOf(Category category, mlir::MLIRContext *context);

/// `f` of numeric operands. Messages call it `name`.
Object compute(Emitter &emitter, tile::Function f, llvm::ArrayRef<Object> operands,
               llvm::StringRef name = "this operation");

/// Python's truth value: a constant, or a scalar or tile of booleans.
Object truthOf(Emitter &emitter, const Object &object);
Object negate(Emitter &emitter, const Object &object);
/// Python's `==`, which also compares tuples, dtypes and None.
Object equal(Emitter &emitter, const Object &a, const Object &b);
/// Division that rounds up.
Object ceilDivide(Emitter &emitter, const Object &a, const Object &b);

/// Any operator between two operands, apart from `and` and `or`.
Object applyBinary(Emitter &emitter, llvm::StringRef symbol, const Object &a, const Object &b);
Object applyUnary(Emitter &emitter, llvm::StringRef symbol, const Object &operand);

/// Fails, naming `what`, unless `object` is a scalar integer. Widens it to 64 bits.
Object expectInteger(Emitter &emitter, const Object &object, llvm::StringRef what);

} // namespace attile::frontend
