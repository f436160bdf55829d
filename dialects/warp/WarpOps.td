#ifndef ATTILE_WARP_OPS
#define ATTILE_WARP_OPS

include "dialects/warp/WarpHostOps.td"
include "mlir/Interfaces/LoopLikeInterface.td"

//===-- Threads ---------------------------------------------------------------------------------===//

def Warp_BlockOp : Warp_Op<"block", [NoTerminator, SingleBlock,
    DeclareOpInterfaceMethods<LoopLikeOpInterface>]> {
  let summary = "Code for the device, still inside its host function";
  let description = [{
    `blocks` thread blocks run the body; it is absent while the body still holds a `tile.grid`.
    Scheduling ends by making the body a function and the op a `warp.launch`.
  }];
  let arguments = (ins Optional<I64>:$blocks);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "($blocks^)? attr-dict-with-keyword $region";
}

def Warp_BlockIndexOp : Warp_Op<"block_index", [NoMemoryEffect]> {
  let summary = "Which block of the launch this is";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Warp_ItemOp : Warp_Op<"item", [NoTerminator, SingleBlock, RecursiveMemoryEffects]> {
  let summary = "The work of one grid point";
  let description = [{
    Runs its body. The scalar code around it decides which points a block takes, and in what order;
    that can become the job of one warp, which tells the others.
  }];
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
}

def Warp_ClaimOp : Warp_Op<"claim"> {
  let summary = "Adds 1 to a counter for the whole warp, and gives its old value";
  let arguments = (ins Tile_TensorType:$counter);
  let results = (outs I64:$result);
  let assemblyFormat = "$counter attr-dict `:` qualified(type($counter))";
}

def Warp_RoleOp : Warp_Op<"role", [NoTerminator, SingleBlock]> {
  let summary = "Code that only some warps run";
  let description = [{
    `warps` warps from `first` on run the body, and then end; the others pass over it. Tiles live in
    the role that starts at warp 0.
  }];
  let arguments = (ins I64Attr:$first, I64Attr:$warps);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$warps `from` $first attr-dict-with-keyword $region";
}

def Warp_RegistersOp : Warp_Op<"registers"> {
  let summary = "Gives up or claims registers, until each thread of the warpgroup has `count`";
  let arguments = (ins I64Attr:$count, UnitAttr:$claim);
  let assemblyFormat = "(`claim` $claim^)? $count attr-dict";
}

def Warp_SyncOp : Warp_Op<"sync"> {
  let summary = "A barrier among the threads that hold tiles, or among all of the block's";
  let arguments = (ins UnitAttr:$everyone);
  let assemblyFormat = "(`everyone` $everyone^)? attr-dict";
}

def Warp_FollowOp : Warp_Op<"follow"> {
  let summary = "Waits for the stream's earlier launches, and lets the next one start setting up";
  let assemblyFormat = "attr-dict";
}

def Warp_TakeTurnOp : Warp_Op<"take_turn"> {
  let summary = "Waits until the warpgroup before this one has passed its turn";
  let description = [{
    Warpgroups that take turns at the tensor cores stay out of step, so that one's vector work runs
    beside another's products.
  }];
  let assemblyFormat = "attr-dict";
}

def Warp_PassTurnOp : Warp_Op<"pass_turn"> {
  let summary = "Lets the next warpgroup take its turn";
  let description = [{ With `opening`, only the last warpgroup passes, which starts the round. }];
  let arguments = (ins UnitAttr:$opening);
  let assemblyFormat = "(`opening` $opening^)? attr-dict";
}

def Warp_FaultOp : Warp_Op<"fault"> {
  let summary = "Writes `code` to a fault word unless every element of `condition` is true";
  let arguments = (ins Warp_FaultWordType:$word, I32Attr:$code, Tile_Value:$condition);
  let assemblyFormat = "$word `,` $code `unless` $condition attr-dict `:` type($condition)";
}

//===-- Shared memory ---------------------------------------------------------------------------===//

// `offset` is where an op's own shared memory starts. It is 0 until memory has been allocated.
defvar Warp_Offset = DefaultValuedOptionalAttr<I64Attr, "0">;

def Warp_StageOp : Warp_Op<"stage"> {
  let summary = "Writes a tile from registers to shared memory, between two barriers";
  let arguments = (ins Tile_TileType:$input, Warp_Offset:$offset);
  let results = (outs Warp_BufferType:$result);
  let assemblyFormat = [{
    $input (`at` $offset^)? attr-dict `:` qualified(type($input)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Warp_ReadOp : Warp_Op<"read", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads a buffer into registers, in any layout";
  let description = [{ With `position`, it reads only that position of the axis the result lacks. }];
  let arguments = (ins Warp_BufferType:$buffer, Optional<I32>:$position);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $buffer (`[` $position^ `]`)? attr-dict `:` qualified(type($buffer)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Warp_SpreadOp : Warp_Op<"spread"> {
  let summary = "Spreads a line of values over the columns, or the diagonals, of an accumulator";
  let description = [{
    `line` has an element of its first axis for each warp. If the result has only columns, column `c`
    gets element `c` of that warp's line. Otherwise row `r` of a warp's 16 gets, in column `c`,
    element `c - r + 15`. Each warp has shared memory of its own for this, so no barrier is needed.
  }];
  let arguments = (ins Tile_TileType:$line, Warp_Offset:$offset);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = [{
    $line (`at` $offset^)? attr-dict `:` qualified(type($line)) `->` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    static constexpr int64_t kRows = 16;
    /// Where the line passes through, with the warps' axis first.
    BufferType getBuffer();
  }];
}

def Warp_CollectOp : Warp_Op<"collect", [Pure]> {
  let summary = "Sums each warp's rows of an accumulator along its columns, or its diagonals";
  let description = [{
    The reverse of `warp.spread`: each element of `input` is added to the element of the line that
    would be spread to it. The rest of the line is 0. It takes only shuffles.
  }];
  let arguments = (ins Tile_TileType:$input, UnitAttr:$diagonals);
  let results = (outs Tile_TileType:$line);
  let assemblyFormat = [{
    (`diagonals` $diagonals^)? $input attr-dict
    `:` qualified(type($input)) `->` qualified(type($line))
  }];
}

def Warp_RingOp : Warp_Op<"ring"> {
  let summary = "Sets up a ring; a `warp.sync` must follow before it is used";
  let description = [{
    Each slot has a barrier that says it is full and one that says it is empty. Slots are filled,
    acquired and released in order, and each thread keeps its own place in that order. Its readers
    are the warps that hold tiles, and `listeners` more.

    On either side of a `warp.convert`, so many `readers` take the place of those, or so many
    `fillers` fill each slot together. A ring is `gathered` if a `warp.gather` may fill it.
  }];
  let arguments = (ins Warp_Offset:$offset, Warp_Offset:$barriers,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$listeners,
                       OptionalAttr<I64Attr>:$readers, OptionalAttr<I64Attr>:$fillers,
                       UnitAttr:$gathered);
  let builders = [OpBuilder<(ins "RingType":$type, CArg<"int64_t", "0">:$listeners), [{
    build($_builder, $_state, type, 0, 0, listeners, nullptr, nullptr, false);
  }]>];
  let results = (outs Warp_RingType:$result);
  let assemblyFormat = [{
    (`at` $offset^)? (`barriers` $barriers^)? (`listeners` $listeners^)? attr-dict
    `:` qualified(type($result))
  }];
}

def Warp_FillOp : Warp_Op<"fill"> {
  let summary = "Waits for a ring's next slot to be empty, and starts copying a box into it";
  let description = [{ The coordinates are in the order of the map's `dims`. }];
  let arguments = (ins Warp_RingType:$ring, Warp_TensorMapType:$map, Variadic<I32>:$coordinates);
  let assemblyFormat = "$ring `from` $map `[` $coordinates `]` attr-dict `:` qualified(type($ring))";
}

def Warp_PutOp : Warp_Op<"put"> {
  let summary = "Waits for a ring's next slot to be empty, and writes this warp's part of a tile to it";
  let description = [{
    Unlike `warp.stage`, it waits for no other warp, so warpgroups need not keep in step.
  }];
  let arguments = (ins Warp_RingType:$ring, Tile_TileType:$input);
  let assemblyFormat = [{
    $input `into` $ring attr-dict `:` qualified(type($input)) `,` qualified(type($ring))
  }];
}

def Warp_FillPagesOp : Warp_Op<"fill_pages"> {
  let summary = "A `warp.fill` from several boxes of `rows` rows each";
  let description = [{
    Each coordinate is a scalar, or a tile that gives each lane the coordinate of one box.
  }];
  let arguments = (ins Warp_RingType:$ring, Warp_TensorMapType:$map,
                       Variadic<Tile_Integer>:$coordinates, I64Attr:$rows);
  let assemblyFormat = [{
    $ring `from` $map `[` $coordinates `]` `rows` $rows attr-dict
    `:` qualified(type($ring)) `[` type($coordinates) `]`
  }];
}

def Warp_GatherOp : Warp_Op<"gather"> {
  let summary = "A `warp.fill` from rows that may lie anywhere, which the warp copies itself";
  let description = [{
    Each subscript is a scalar, or a tile that deals the buffer's rows out to the lanes. That of the
    unit dimension is the first column, at a multiple of 16 bytes. A row has `columns` elements and
    then zeros, or only zeros if it lies outside the tensor.
  }];
  let arguments = (ins Warp_RingType:$ring, Tile_TensorType:$tensor,
                       Variadic<Tile_Integer>:$subscripts, I32:$columns);
  let assemblyFormat = [{
    $ring `from` $tensor `[` $subscripts `]` `columns` $columns attr-dict
    `:` qualified(type($ring)) `,` qualified(type($tensor)) `[` type($subscripts) `]`
  }];
}

def Warp_ConvertOp : Warp_Op<"convert"> {
  let summary = "Acquires and releases a slot of 8-bit elements, and fills another ring from it";
  let description = [{
    The ring's fillers, which are the warps from `first` on, share the work. They widen the elements
    to 16 bits, or else swap the two axes; each run of 16 columns then has the order in which
    `warp.mma` takes an 8-bit tile from registers. With `row`, they first do a `warp.clear`.
  }];
  let arguments = (ins Warp_RingType:$ring, Warp_RingType:$source, Optional<I32>:$row,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$first);
  let assemblyFormat = [{
    $ring `from` $source (`clearing` $row^)? (`by` $first^)? attr-dict
    `:` qualified(type($ring)) `,` qualified(type($source))
  }];
}

def Warp_AcquireOp : Warp_Op<"acquire", [TypesMatchWith<"gives one of the ring's buffers",
    "ring", "result", "::llvm::cast<RingType>($_self).getBuffer()">]> {
  let summary = "Waits for a ring's next slot to be full";
  let arguments = (ins Warp_RingType:$ring);
  let results = (outs Warp_BufferType:$result);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

def Warp_ClearOp : Warp_Op<"clear"> {
  let summary = "Zeroes a swizzled buffer from `row` on, if there is such a row";
  let description = [{
    The copy engine stops at the end of a tensor, but not at the end of a sequence inside it.
  }];
  let arguments = (ins Warp_BufferType:$buffer, I32:$row);
  let assemblyFormat = "$buffer `from` $row attr-dict `:` qualified(type($buffer))";
}

def Warp_ReleaseOp : Warp_Op<"release"> {
  let summary = "Says that this warp has done with an acquired buffer";
  let arguments = (ins Warp_BufferType:$buffer);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer))";
}

def Warp_PostOp : Warp_Op<"post"> {
  let summary = "Waits for a ring's next slot to be empty, and fills it with scalars, 8 bytes each";
  let description = [{ With no values it only waits, and the slot stays empty. }];
  let arguments = (ins Warp_RingType:$ring, Variadic<Tile_Value>:$values);
  let assemblyFormat = [{
    $ring `(` $values `)` attr-dict `:` qualified(type($ring)) (`(` type($values)^ `)`)?
  }];
}

def Warp_ReceiveOp : Warp_Op<"receive"> {
  let summary = "Acquires, reads and releases a slot of posted scalars";
  let arguments = (ins Warp_RingType:$ring);
  let results = (outs Variadic<Tile_Value>:$values);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring)) `->` type($values)";
}

def Warp_SendOp : Warp_Op<"send"> {
  let summary = "Stores an accumulator, or atomically adds it, through the copy engine";
  let description = [{
    Each warp passes its own 16 rows through `panels` panels of its own, so no barrier is needed.
    `coordinates` are those of the tile's first element, and `row_dim` is the one that rows step.

    If it is `transposed`, rows step the first coordinate and columns step `row_dim`. A warp's rows
    then go as one box. `stride` is the step in bytes from one warp's panels
    to the next warp's, if that is more than they take.
  }];
  let arguments = (ins Tile_TileType:$input, Warp_TensorMapType:$map, Variadic<I32>:$coordinates,
                       I64Attr:$row_dim, I64Attr:$swizzle, I64Attr:$panels, UnitAttr:$add,
                       UnitAttr:$transposed, Warp_Offset:$offset, Warp_Offset:$stride);
  let assemblyFormat = [{
    (`add` $add^)? (`transposed` $transposed^)? $input `to` $map `[` $coordinates `]`
    `rows` $row_dim `via` $panels `panels` `of` $swizzle
    (`at` $offset^)? (`every` $stride^)? attr-dict `:` qualified(type($input))
  }];
  let extraClassDeclaration = [{
    static constexpr int64_t kRowsPerWarp = 16;
    int64_t getBytesPerWarp() { return kRowsPerWarp * getSwizzle() * getPanels(); }
  }];
}

def Warp_DrainOp : Warp_Op<"drain"> {
  let summary = "Waits until this warp's `warp.send`s have finished";
  let assemblyFormat = "attr-dict";
}

//===-- Tensor cores ----------------------------------------------------------------------------===//

def Warp_BetweenOp : Warp_Op<"between", [Pure]> {
  let summary = "An accumulator with `inside` in a range of each row's columns, else `outside`";
  let description = [{
    The range is from `lower` on and below `upper`. Columns count from the tile's first, and
    `0 <= lower <= upper <=` their number.
  }];
  let arguments = (ins Tile_Value:$lower, Tile_Value:$upper, Tile_Value:$inside,
                       Tile_Value:$outside);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = [{
    $lower `and` $upper `take` $inside `else` $outside attr-dict
    `:` functional-type(operands, results)
  }];
}

def Warp_MmaOp : Warp_Op<"mma"> {
  let summary = "Starts a product on the tensor cores";
  let description = [{
    `lhs`, in registers or in a buffer, gives the rows, and `rhs` the columns. The result holds one
    accumulator, and a second, eight columns wide, for the ones of `rhs` if it has them. `inits` are
    added to them, or are absent. Products finish in the order in which they start.

        %s = warp.mma %q, %k over d : (!q, !k) -> !warp.pending<!s>
  }];
  let arguments = (ins AnyTypeOf<[Tile_TileType, Warp_BufferType]>:$lhs, Warp_BufferType:$rhs,
                       StrAttr:$axis, Variadic<Tile_TileType>:$inits);
  let results = (outs Warp_PendingType:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `over` custom<AxisName>($axis) (`into` $inits^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Warp_VaultOp : Warp_Op<"vault"> {
  let summary = "Room for `words` floats in each thread's own part of global memory";
  let arguments = (ins I64Attr:$words);
  let results = (outs Warp_VaultType:$result);
  let assemblyFormat = "$words attr-dict";
}

def Warp_BankOp : Warp_Op<"bank", [AllTypesMatch<["sum", "result"]>]> {
  let summary = "Multiplies a vault by `factor`, adds `sum`, and gives what it then holds";
  let description = [{ Where the factor is 0, it does not matter what the vault held. }];
  let arguments = (ins Warp_VaultType:$vault, Tile_TileType:$sum, Tile_Value:$factor);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = [{
    $sum `in` $vault `times` $factor attr-dict `:` qualified(type($sum)) `,` type($factor)
  }];
}

def Warp_WaitOp : Warp_Op<"wait", [RangedTypesMatchWith<"gives the pending tiles",
    "pending", "results", "::llvm::cast<PendingType>($_self).getTiles()">]> {
  let summary = "Gives a product's accumulators, once it has finished";
  let description = [{ `leaving` counts the products started after it, which may go on running. }];
  let arguments = (ins Warp_PendingType:$pending,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$leaving);
  let results = (outs Variadic<Tile_TileType>:$results);
  let builders = [OpBuilder<(ins "::mlir::Value":$pending), [{
    build($_builder, $_state, ::llvm::cast<PendingType>(pending.getType()).getTiles(), pending, 0);
  }]>];
  let assemblyFormat = "$pending (`leaving` $leaving^)? attr-dict `:` qualified(type($pending))";
}

#endif
