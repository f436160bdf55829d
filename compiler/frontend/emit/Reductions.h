// Operations over an axis: reductions, running sums, matrix products and softmax.
#pragma once

#include "compiler/frontend/emit/Emitter.h"

namespace attile::frontend {

/// `over` is an axis or a tuple of axes. Messages call the reduction `name`.
Object reduce(Emitter &emitter, tile::Function f, const Object &input, const Object &over,
              llvm::StringRef name);
Object cumulativeSum(Emitter &emitter, const Object &input, const Object &over);
Object multiplyMatrices(Emitter &emitter, const Object &lhs, const Object &rhs, const Object &over);
/// The weights and the log-sum-exp.
std::vector<Object> onlineSoftmax(Emitter &emitter, const Object &scores, const Object &over);
/// `first` and `second` are what the sides of an `if` leave in a variable. Where they hold the
/// `lse` of an open loop, this makes it the same one, over the tiles of both sides.
void joinLse(Emitter &emitter, Heap &heap, mlir::Value condition, Object &first, Object &second);

} // namespace attile::frontend
