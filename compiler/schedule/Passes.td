include "mlir/Pass/PassBase.td"

class SchedulePass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::attile::warp::WarpDialect"];
}

def ApplySchedule : SchedulePass<"apply-schedule"> {
  let summary = "Sizes every axis, and records the schedule on each top-level grid";
  let options = [Option<"schedule", "schedule", "std::string", "", "As `Schedule::str` gives it">];
}

def MaskTails : SchedulePass<"mask-tails"> {
  let summary = "Pads axes to what the threads can share out, and masks what does not exist";
  let description = [{
    Afterwards every position of every axis is computed. Sums and products see their identity in
    place of a position that does not exist, and stores see a subscript of -1.
  }];
}

def FormBlocks : SchedulePass<"form-blocks"> {
  let summary = "Puts each top-level grid in a `warp.block`, and gives its assertions a fault word";
}

def ShareLines : SchedulePass<"share-lines"> {
  let summary = "Computes once in each warp what depends only on the column, or on `column - row`";
  let description = [{
    A table of keys, or a relative-position bias from a table or a formula, then costs a read of
    shared memory. The other way round, an atomic add to such a table is summed in each warp first.
  }];
}

def BankSums : SchedulePass<"bank-sums"> {
  let summary = "Moves a softmax's sums of 8-bit products out of the tensor cores every so often";
  let description = [{
    For such products the tensor cores keep only 14 bits of an accumulator, and round toward zero.
    So each tile's product is added in f32, if there are registers for both. A wider sum moves to a
    vault in memory after every 1,024 positions.
  }];
}

def RouteProducts : SchedulePass<"route-products"> {
  let summary = "Moves products to the tensor cores, and picks each operand's way there";
  let description = [{
    A box of a tensor streams through a ring, as do gathered rows and pages with `assist`; a left
    operand may stay in registers; anything else is staged. A box that a loop loads beside an
    accumulator, such as a bias, streams too.
    Accumulators that are stored or added as a box go out through the copy engine.
  }];
}

def ExpandSums : SchedulePass<"expand-sums"> {
  let summary = "Writes the remaining products, and running sums, as loops over shared memory";
}

def OrderAccesses : SchedulePass<"order-accesses"> {
  let summary = "Marks what is known of plain loads and stores, and keeps them in program order";
}

def OrderWork : SchedulePass<"order-work"> {
  let summary = "Shares the points of a grid nest out among the blocks";
  let description = [{
    Blocks with producers stay resident and take many points. Points of known, unequal cost are
    paired; points of unknown cost, as in a ragged batch, are claimed from a counter.
  }];
}

def LowerLoops : SchedulePass<"lower-loops"> {
  let summary = "Rewrites `tile.for`, and grids that were not shared out, as `scf.for`";
}

def AssignLayouts : SchedulePass<"assign-layouts"> {
  let summary = "Decides which thread holds which element of every tile";
  let description = [{
    Tiles over the same axes share a layout. Where an op needs another, its operand is computed
    again in that layout, or else passes through shared memory.
  }];
}

def BoundColumns : SchedulePass<"bound-columns"> {
  let summary = "Solves the masks of accumulators for a range of columns in each row";
  let description = [{ However many comparisons it has, such a mask then costs none for each pair. }];
}

def SplitRoles : SchedulePass<"split-roles"> {
  let summary = "Gives planning and fetching to warps of their own";
  let description = [{
    A planner picks the work, tells the others, and fetches each point's own tiles. A streamer
    fetches the tiles of loops. The workers keep the rest, and take the others' registers.
  }];
}

def OverlapProducts : SchedulePass<"overlap-products"> {
  let summary = "Within one turn of a loop, starts products early and waits for them late";
}

def RotateProducts : SchedulePass<"rotate-products"> {
  let summary = "Starts a loop's closing products together with the next tile's opening ones";
}

def ChainItems : SchedulePass<"chain-items"> {
  let summary = "Starts a grid point's last products together with the next point's first";
}

def AllocateShared : SchedulePass<"allocate-shared"> {
  let summary = "Places rings and buffers in shared memory";
  let options = [Option<"limit", "limit", "int64_t", "232448", "The bytes that a block may have">];
}

def OutlineLaunches : Pass<"outline-launches", "::mlir::ModuleOp"> {
  let summary = "Makes each `warp.block` a device function and a `warp.launch`";
  let dependentDialects = ["::attile::warp::WarpDialect"];
}
