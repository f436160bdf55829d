// Decides whether a tensor that a call wrote agrees with the evaluator's.
#pragma once

#include "runtime/evaluator/Evaluator.h"

#include <attile/kernel.h>

namespace attile::runtime {

/// One contiguous CPU tensor from two runs of the evaluator.
struct Reference {
  /// With `exactIntermediates`: the truth.
  DLTensor exact;
  /// Without. Its distance from `exact` shows what the kernel's own roundings cost.
  DLTensor rounded;
  /// Only elements that both runs determined are compared.
  const Determined &exactDetermined, &roundedDetermined;
};

/// `actual` is contiguous, with the reference's type and shape. Integers, infinities and NaNs must
/// match exactly. For other values, the tolerance is the type's epsilon (1e-4 for f32, whose sums
/// may be reordered) plus twice the error of `rounded`. It bounds the relative error of the whole,
/// and each element may be off by four times as much of its own size plus its neighbours'.
Comparison compare(std::string name, const DLTensor &actual, const Reference &reference);

} // namespace attile::runtime
