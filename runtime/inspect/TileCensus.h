// Watches one loop on the evaluator, and notes which of its tiles run and which meet a mask.
#pragma once

#include "runtime/evaluator/Observer.h"
#include "runtime/inspect/ControlSlice.h"

#include <map>

namespace attile::runtime {

class TileCensus : public Observer {
public:
  static constexpr char kSkipped = '.', kPartial = '+', kFull = '#';

  /// One run of the loop.
  struct Row {
    /// One of the letters above for each tile.
    std::string tiles;
    /// How many runs of the whole call it stands for.
    double weight = 1;
  };

  explicit TileCensus(tile::ForOp loop);

  bool runs(mlir::Operation *op) override;
  bool begins(mlir::Operation *op, uint64_t count) override;
  bool enters(mlir::Operation *op, uint64_t number) override;

  const llvm::SmallVector<mlir::Operation *> masks;
  const ControlSlice slice;

  /// Rows that differ only in the index of `rowAxis`, by the indices of the other levels.
  std::map<std::vector<uint64_t>, std::vector<Row>> planes;
  /// Null if the rows are not tiles.
  tile::AxisAttr rowAxis;
  bool isSampled = false, gaveUp = false;

private:
  /// A grid or loop around the watched one.
  struct Level {
    /// The most indices to look at; 1 if the index decides nothing.
    uint64_t most = 1;
    uint64_t count = 0, stride = 1, number = 0, entered = 0;
  };

  void beginRow(uint64_t count);

  tile::ForOp loop;
  llvm::SmallMapVector<mlir::Operation *, Level, 4> levels;
  mlir::Operation *rowLevel = nullptr;
  Row *row = nullptr;
  uint64_t tile = 0, steps = 0;
};

} // namespace attile::runtime
