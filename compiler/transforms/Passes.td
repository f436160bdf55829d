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

def Simplify : Pass<"simplify"> {
  let summary = "`canonicalize` and `cse`, staying within tile IR";
  let description = [{
    The patterns of `scf.if` make `arith.select` and boolean `arith` ops, which no tile pass knows.
    Here they become `tile.map`.
  }];
  let dependentDialects = ["::attile::tile::TileDialect"];
  let options = [Option<"merge", "merge", "bool", "true",
      "Merge equal values, which keeps them in registers for longer">];
}

def CheckLoops : Pass<"check-loops", "::mlir::func::FuncOp"> {
  let summary = "Rejects what the language forbids in loops and grids";
  let description = [{
    The weights of a softmax must be used linearly and end in a sum, in a reduction loop that does
    not read its `lse`. No result may depend on the size of an unsized axis. Later passes rely on
    both. Reports the first mistake, at the op that makes it, with a note that gives the remedy.
  }];
}

def SeparateAccumulators : Pass<"separate-accumulators", "::mlir::func::FuncOp"> {
  let summary = "Gives each softmax sums of its own, which can be rescaled";
  let description = [{
    Afterwards, a variable that receives the weights of a softmax starts at zero and receives no
    other term. Where that was not so, the terms move to a new variable, which is added to the old
    one after the loop. Needs `check-loops`, and leaves dead code for `simplify`.
  }];
  let dependentDialects = ["::attile::tile::TileDialect"];
}

def PackRows : Pass<"pack-rows", "::mlir::func::FuncOp"> {
  let summary = "Folds into a grid's rows the indices that share an operand, such as grouped heads";
  let description = [{
    Runs before axes have sizes, on the grids whose schedule has `pack=1`. If a loop multiplies by
    a tile that sees the index `h` only as `h // R`, or not at all, then

        for h, i in grid(H, tiles(M))

    becomes `for g, r in grid(H // R, tiles(M * R))`, with `h = g * R + r % R` and `i = r // R`.
    A grid that has no axis of rows gets one.
  }];
  let dependentDialects = ["::attile::tile::TileDialect"];
  let options = [Option<"schedule", "schedule", "std::string", "", "As `Schedule::str` gives it">];
}

def SplitLoops : Pass<"split-loops", "::mlir::func::FuncOp"> {
  let summary = "Shares the tiles of reduction loops among several grid points, and merges them";
  let description = [{
    Runs after `skip-tiles`, on the grids that `apply-schedule` marked `tile.split`. The number of
    parts is a run-time value. With one part, a point finishes its work itself. With more, each
    stores its variables in scratch tensors, and a second grid combines them and does the rest.
  }];
  let dependentDialects = ["::attile::tile::TileDialect"];
}

def SkipTiles : Pass<"skip-tiles", "::mlir::func::FuncOp"> {
  let summary = "Skips the tiles that a mask rejects, and the mask in tiles that it keeps whole";
  let description = [{
    Runs once axes have sizes, and before softmaxes are fused.

    A reduction loop whose masks bound its position visits only the tiles within those bounds. If
    the upper bound follows a grid's rows, the loop runs backward, from the diagonal outwards. The
    grid gets `tile.work = "rising"` or `"falling"` if the count of tiles changes with its index.

    The scores of every softmax become `-inf` past the end of the loop. That mask and those next to
    it move into one branch, which only tiles on an edge enter:

        %masked = scf.if %keepsAll -> !s { scf.yield %s } else { ... select ... }

    Where bounds are not enough, a summary grid lists the tiles to visit and flags those that are
    kept whole: see docs/masks.md. A remark says why a mask got none of this.
  }];
  let dependentDialects = ["::attile::tile::TileDialect"];
}

def LiftGrids : Pass<"lift-grids", "::mlir::func::FuncOp"> {
  let summary = "Turns a branch around a grid into the grid's bounds";
  let description = [{ The grid can then be shared out among thread blocks, as a ragged one is. }];
}

def DropScratch : Pass<"drop-scratch", "::mlir::func::FuncOp"> {
  let summary = "Erases the stores to allocated tensors that are neither read nor returned";
  let description = [{ `simplify` then removes all that only they needed, such as an `lse`. }];
}

def IsolateGrids : Pass<"isolate-grids", "::mlir::func::FuncOp"> {
  let summary = "Leaves only host code outside the grids";
  let description = [{ Tiles of the top level are computed again in each grid that uses them. }];
}

def HoistInvariants : Pass<"hoist-invariants", "::mlir::func::FuncOp"> {
  let summary = "Moves ops and loads out of the loops that do not change them";
  let description = [{ Scalars also leave grids: all of them, if the host can compute them. }];
}

def ReadBlocksOnce : Pass<"read-blocks-once", "::mlir::func::FuncOp"> {
  let summary = "Reads a table of blocks once for a tile that lies within one block";
  let description = [{
    In `keep[i // 128, j // 128]`, a subscript becomes a scalar if its tiles divide the blocks.
  }];
}

def CheapenScores : Pass<"cheapen-scores", "::mlir::func::FuncOp"> {
  let summary = "Spends fewer instructions on each score of a softmax, changing only its rounding";
  let description = [{
    Fuses products into sums, merges scalar factors, and uses the GPU's own `tanh`.
  }];
}

def TensorizeSoftmax : Pass<"tensorize-softmax", "::mlir::func::FuncOp"> {
  let summary = "Fuses a softmax with its row sums on the tensor cores, speculating on the maximum";
  let description = [{
    Applies to a softmax marked `tile.tensorize` whose weights go, as 16-bit floats, straight into
    products. docs/softmax.md gives the algorithm.
  }];
}

def FuseSoftmax : Pass<"fuse-softmax", "::mlir::func::FuncOp"> {
  let summary = "Rewrites each `tile.online_softmax` as a running maximum and sum";
  let description = [{
    Rescales the softmax's accumulators in the loop, and divides them after it.
  }];
}

def FoldAccumulators : Pass<"fold-accumulators", "::mlir::func::FuncOp"> {
  let summary = "Lets a product add to a running sum, or to another product, itself";
}
