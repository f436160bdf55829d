#ifndef ATTILE_TILE_STATISTICS_OP
#define ATTILE_TILE_STATISTICS_OP

include "dialects/tile/TileTypes.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_StatisticsOp : Op<Tile_Dialect, "statistics",
    [Pure, AllTypesMatch<["lse", "base", "rest"]>]> {
  let summary = "What a later grid needs to compute the weights of a softmax again";
  let description = [{
    `lse` is the result of a loop that yields the `lse` of a softmax. Where the scores are kept,
    they are `x * scale`, or just `x` without a `scale`. Each weight is then

        exp2(fma(x - base, scale * log2(e), -rest))

    also where `lse` is too large to hold the row's sum. A row with no weights gives 0 and 0.
  }];
  let arguments = (ins Tile_Value:$lse, Optional<F32>:$scale);
  let results = (outs Tile_Value:$base, Tile_Value:$rest);
  let assemblyFormat = "$lse (`scaled` $scale^)? attr-dict `:` type($lse)";
}

#endif
