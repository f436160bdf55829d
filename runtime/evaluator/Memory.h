// Loads from and stores to host tensors of any type, strides and alignment.
#pragma once

#include "compiler/Argument.h"
#include "runtime/evaluator/Array.h"

namespace attile::evaluator {

/// The offset of an element that has a subscript outside its dimension.
constexpr int64_t kOutside = INT64_MIN;

/// The offset, in elements, of each combination of the subscripts.
Array locate(llvm::ArrayRef<int64_t> sizes, llvm::ArrayRef<int64_t> strides,
             llvm::ArrayRef<Array> subscripts, const Shape &shape);

Array load(const TensorArgument &tensor, const Array &offsets);
/// `values` has the shape of `offsets`, and is rounded to the tensor's type. Adding is not atomic.
void store(const TensorArgument &tensor, const Array &offsets, const Array &values, bool add);

llvm::SmallVector<int64_t, 5> contiguousStrides(llvm::ArrayRef<int64_t> sizes);
/// Whether the ranges of addresses that the two span have a byte in common.
bool overlap(const TensorArgument &a, const TensorArgument &b);

} // namespace attile::evaluator
