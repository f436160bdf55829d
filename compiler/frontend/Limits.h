// What the front end refuses, so that no source can exhaust its time, memory or stack.
// docs/language.md states each of these.
#pragma once

#include <cstdint>

namespace attile::frontend {

constexpr int64_t kMaxSourceBytes = 1 << 20;
constexpr int64_t kMaxFiles = 64;
/// Brackets, prefix operators and blocks inside one another, in one file.
constexpr int64_t kMaxSyntaxDepth = 200;
/// Expressions and blocks inside one another, after inlining.
constexpr int64_t kMaxEvaluationDepth = 2000;
/// Grid dimensions, loops and run-time branches inside one another, after inlining.
constexpr int64_t kMaxRegionDepth = 32;
constexpr int64_t kMaxInliningDepth = 64;
constexpr int64_t kMaxSteps = 500'000;
constexpr int64_t kMaxOperations = 100'000;
constexpr int64_t kMaxUnrolling = 1024;
/// Counts the items of inner tuples too.
constexpr int64_t kMaxTupleItems = 1024;
constexpr int64_t kMaxRank = 8;
constexpr int64_t kMaxAxisSize = 1024;

/// Enough for the depths above, with room for a sanitizer's larger frames.
constexpr unsigned kStackBytes = 64 << 20;

} // namespace attile::frontend
