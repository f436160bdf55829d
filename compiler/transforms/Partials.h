// What the parts of a split loop leave in scratch memory, and how a merge combines it.
#pragma once

#include "compiler/analysis/Loops.h"
#include "dialects/tile/Builder.h"

namespace attile {

/// One grid of a nest, as a dimension of the scratch tensors.
struct Slot {
  /// The offset of a point from the grid's lower bound: of its first position, and of each.
  mlir::Value first, each;
};

class Partials {
public:
  /// Makes each softmax of `loop` also give the halves of its `lse`, which replaces the loop.
  explicit Partials(tile::ForOp loop);

  tile::ForOp getLoop() const { return loop; }

  /// How many elements a part leaves for each slot, where `own` are the axes of the grids.
  int64_t elementsPerSlot(llvm::ArrayRef<mlir::StringAttr> own) const;
  void allocate(tile::Builder &host, mlir::Value parts, llvm::ArrayRef<mlir::Value> slots,
                llvm::ArrayRef<mlir::StringAttr> own);

  /// Makes sums start from their first values only in part 0.
  void startPart(mlir::Value part);
  void store(tile::Builder &b, mlir::Value part, llvm::ArrayRef<Slot> slots) const;
  /// What the whole loop would have given, as `types`. It reads so many parts `atOnce`.
  llvm::SmallVector<mlir::Value> merge(tile::Builder &b, mlir::Value parts, int64_t atOnce,
                                       llvm::ArrayRef<Slot> slots, mlir::TypeRange types) const;

private:
  /// Numbers of the loop's variables.
  struct Softmax {
    unsigned low, high;
    llvm::SmallVector<unsigned> sums, lses;
  };
  class Merger;

  llvm::SmallVector<mlir::Value> subscripts(tile::Builder &b, mlir::Value part,
                                            llvm::ArrayRef<Slot> slots, mlir::Type type) const;

  tile::ForOp loop;
  llvm::SmallVector<Softmax> softmaxes;
  /// The variables that belong to no softmax, with the functions that combine them.
  llvm::SmallVector<std::pair<unsigned, tile::Function>> others;
  /// For each variable; null if it is not stored.
  llvm::SmallVector<mlir::Value> tensors;
};

} // namespace attile
