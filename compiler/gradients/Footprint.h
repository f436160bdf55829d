// What the subscripts of an access say about the grids and loops around it. It may miss that they
// pin one down, and never claims so wrongly, except where it says what it presumes.
#pragma once

#include "dialects/tile/Tile.h"

#include <llvm/ADT/SmallPtrSet.h>

namespace attile::gradients {

/// A `tile.grid`, a `tile.for` or an `scf.for`: an op that binds an index.
struct Binder {
  mlir::Operation *op = nullptr;

  bool operator==(const Binder &) const = default;
  bool isGrid() const { return mlir::isa<tile::GridOp>(op); }
  mlir::Block &body() const { return op->getRegion(0).front(); }
  mlir::Value index() const { return body().getArgument(0); }
  mlir::Value lower() const { return op->getOperand(0); }
  mlir::Value upper() const { return op->getOperand(1); }
  /// Null if the index is a scalar.
  tile::AxisAttr axis() const { return op->getAttrOfType<tile::AxisAttr>("axis"); }
  /// Between the values of a scalar index; empty if it is not constant.
  std::optional<int64_t> step() const;
  bool hasHostBounds() const;
  bool boundsDependOn(Binder other) const;
};

/// Outermost first.
llvm::SmallVector<Binder> bindersAround(mlir::Operation *op);
bool dependsOn(mlir::Value value, Binder binder);
/// The binder whose index or positions `value` is; null for any other value.
Binder binderOf(mlir::Value value);
mlir::Value withoutBroadcast(mlir::Value value);
/// The loads from which some scalars are computed.
llvm::SmallVector<tile::LoadOp> loadsBehind(llvm::ArrayRef<mlir::Value> scalars);

class Footprint {
public:
  Footprint(mlir::Operation *access, mlir::ValueRange subscripts);
  explicit Footprint(tile::StoreOp store) : Footprint(store, store.getSubscripts()) {}

  bool variesWith(Binder binder) const;
  /// Whether two different values of the binder's index never meet in one element.
  bool pins(Binder binder) const { return pinned.contains(binder.op); }
  /// The same for all the `arange` axes of the subscripts.
  bool pinsWholeAxes() const;
  bool isOneToOne() const;
  /// The subscripts that have no `arange` axis.
  llvm::SmallVector<mlir::Value> rowSubscripts() const;

  const llvm::SmallVector<Binder> binders;
  /// In a ragged batch, the grid over sequences, which is presumed to be pinned because each
  /// sequence has a range of `rows` to itself. Null otherwise.
  Binder sequences, rows;

private:
  /// A binder's op, or the attribute of a whole axis.
  using Variable = const void *;

  llvm::SmallVector<tile::AxisAttr> wholeAxesOf(mlir::Value value) const;
  bool isKnown(mlir::Value value) const;
  void solve();
  void solve(mlir::Value subscript);

  llvm::SmallVector<mlir::Value> subscripts;
  llvm::SmallPtrSet<Variable, 8> pinned;
};

} // namespace attile::gradients
