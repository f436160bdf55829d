// How a value gets out of a loop or a branch, where control flow joins.
#pragma once

#include "compiler/frontend/emit/Emitter.h"

namespace attile::frontend {

/// The plan for one variable. It starts as "unchanged", and only ever widens, so that planning a
/// loop ends.
class Merge {
public:
  /// Makes room for both `first` and `other`, and says whether the plan changed. Axes made since
  /// `entry` cannot get out.
  bool widen(Emitter &emitter, const Emitter::Checkpoint &entry, const Object &first,
             const Object &other);
  /// Gives up on a variable that is not the same on both paths, and says whether it did.
  bool forbidChange(Emitter &emitter, const Object &first, const Object &other, Unavailable why);

  /// Appends the parts of `object` that travel through the IR, in their planned types.
  void flatten(Emitter &emitter, const Object &object,
               llvm::SmallVectorImpl<mlir::Value> &values) const;
  /// `first`, with those parts taken from the front of `values`.
  Object rebuild(Heap &heap, const Object &first, mlir::ValueRange &values) const;

private:
  bool widenNumber(Emitter &emitter, const Emitter::Checkpoint &entry, const Object &first,
                   const Object &other);
  bool lose(Unavailable why);

  /// At most one of these is set.
  mlir::Type type;
  std::vector<Merge> items;
  std::optional<Unavailable> lost;
};

} // namespace attile::frontend
