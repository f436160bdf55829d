// Intervals that also see into loaded tiles, by reducing them. That is too slow for a loop, so they
// use only what an earlier grid can compute, and are meant to be copied there.
#pragma once

#include "compiler/analysis/Foresight.h"
#include "compiler/analysis/Intervals.h"

namespace attile {

class TableIntervals final : public Intervals {
public:
  TableIntervals(HoistingBuilder builder, const Foresight &foresight)
      : Intervals(builder), foresight(foresight) {}

private:
  Interval compute(mlir::Value value) override;
  bool runsInLoop() const override { return false; }
  /// The least and greatest element of `tile`.
  Interval reduce(mlir::Value tile);
  Interval ofBlockTable(mlir::Value value);
  Interval ofWideArithmetic(tile::MapOp map);

  const Foresight &foresight;
};

} // namespace attile
