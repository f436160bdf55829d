// The third part of `skip-tiles`, for masks that no pair of bounds describes: a small grid, before
// the loop's own, lists the tiles that each row of tiles must visit. docs/masks.md has the outline.
#pragma once

#include "compiler/analysis/TableIntervals.h"

namespace attile {

class Summary {
public:
  /// Takes the tiles that `loop` visits by now as the candidates.
  Summary(tile::ForOp loop, IntegerRanges &ranges)
      : loop(loop), ranges(ranges), foresight(loop, ranges) {}

  /// Whether the host knows the loop's bounds, and so the size of the lists.
  bool isPossible();
  /// Whether the summary may find that `condition` equals `truth` nowhere in a tile.
  bool canRuleOut(mlir::Value condition, bool truth);

  /// Lists only the tiles in which `needed` may hold.
  void listOnly(mlir::Value needed);
  /// Whether testing `condition` would make the summary no larger, and read no other tensor.
  bool covers(mlir::Value condition) const;
  /// Whether `op` loads a tile that the grid does not write, or computes from one.
  bool readsTable(mlir::Operation *op) const;

  /// Their ops go before `cursor`.
  TableIntervals intervalsAt(mlir::Operation *cursor) {
    return {HoistingBuilder(loop, cursor, ranges), foresight};
  }
  bool hasRoomForFlag() const;
  /// Moves the test `holds`, made of those intervals, to the summary. Gives its result in the loop.
  mlir::Value addFlag(mlir::Value holds);

  /// Writes the summary's grids, and sends the loop through its lists.
  void emit();

private:
  tile::ForOp loop;
  IntegerRanges &ranges;
  Foresight foresight;
  /// The tensors and indices on which the lists depend.
  llvm::SetVector<mlir::Value> sources;
  /// A tile's state has one bit for each. The first says whether the tile is listed.
  llvm::SmallVector<mlir::Value> tests;
  /// Stands for the state of the loop's tile, until `emit`.
  mlir::Value state;
};

} // namespace attile
