include "mlir/Pass/PassBase.td"

def NarrowIntegers : Pass<"narrow-integers", "::mlir::func::FuncOp"> {
  let summary = "Computes in i32 the integers that provably fit";
  let description = [{
    Narrows maps, positions, subscripts, branch results and loop indices, with casts only where they
    meet other ops. Folds the comparisons, minima and maxima that ranges decide, and marks
    `tile.nonnegative` the divisions that may be unsigned.
  }];
  let dependentDialects = ["::attile::tile::TileDialect"];
}
