#ifndef ATTILE_TILE_OPS
#define ATTILE_TILE_OPS

include "dialects/tile/TileTypes.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/LoopLikeInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

//===-- Tensors ---------------------------------------------------------------------------------===//

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "A new contiguous tensor, with unspecified elements";
  let description = [{
    Host only. A negative size is an error. It is scratch unless the kernel returns it.
  }];
  let arguments = (ins Variadic<I64>:$sizes);
  let results = (outs Res<Tile_TensorType, "", [MemAlloc]>:$result);
  let assemblyFormat = "`[` $sizes `]` attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_DimOp : Tile_Op<"dim", [Pure]> {
  let summary = "The size of one dimension";
  let arguments = (ins Tile_TensorType:$tensor, I64Attr:$dim);
  let results = (outs I64:$result);
  let assemblyFormat = "$tensor `,` $dim attr-dict `:` qualified(type($tensor))";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_LoadOp : Tile_Op<"load"> {
  let summary = "Reads the element at each combination of the subscripts";
  let description = [{
    The result has the axes of all subscripts. A subscript outside its dimension loads 0.

        %q = tile.load %t[%b, %i, %h, %d] : !t[i64, !i, i64, !d] -> !tile.of<[d:64, i:?], bf16>
  }];
  let arguments = (ins Arg<Tile_TensorType, "", [MemRead]>:$tensor,
                       Variadic<Tile_Integer>:$subscripts);
  let results = (outs Tile_Value:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$tensor, "::mlir::ValueRange":$subscripts)>];
  let assemblyFormat = [{
    $tensor `[` $subscripts `]` attr-dict
    `:` qualified(type($tensor)) `` `[` (`]`) : (`` type($subscripts)^ `]`)? `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Writes, or atomically adds, a value at each combination of the subscripts";
  let description = [{
    The value has the tensor's element type, and no axis that the subscripts lack. A subscript
    outside its dimension stores nothing, and neither does a position that does not exist.
  }];
  let arguments = (ins Tile_Value:$value, Arg<Tile_TensorType, "", [MemRead, MemWrite]>:$tensor,
                       Variadic<Tile_Integer>:$subscripts, UnitAttr:$add);
  let assemblyFormat = [{
    (`add` $add^)? $value `,` $tensor `[` $subscripts `]` attr-dict
    `:` type($value) `,` qualified(type($tensor)) `` `[` (`]`) : (`` type($subscripts)^ `]`)?
  }];
  let hasVerifier = 1;
}

//===-- Values ----------------------------------------------------------------------------------===//

def Tile_PositionsOp : Tile_Op<"positions", [Pure]> {
  let summary = "`start`, `start + 1`, ... along the result's one axis";
  let description = [{
    On a whole axis (`arange`), `start` is 0. On the axis of a loop or a grid, it is that op's
    index.
  }];
  let arguments = (ins Tile_Index:$start);
  let results = (outs Tile_TileType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$start, "AxisAttr":$axis)>];
  let assemblyFormat = "$start attr-dict `:` type($start) `->` qualified(type($result))";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    AxisAttr getAxis() { return getType().getAxes().front(); }
  }];
}

def Tile_MapOp : Tile_Op<"map", [Pure]> {
  let summary = "An element-wise function, broadcast by axis name";
  let description = [{
    The result has the axes of all operands. Operands share one element type, apart from the
    condition of `select`; comparisons give i1. Arithmetic is on f32, i64 or i32.

        %kept = tile.map le %j, %i : (!j, !i) -> !tile.of<[i:?, j:?], i1>
  }];
  let arguments = (ins Tile_FunctionAttr:$function, Variadic<Tile_Value>:$inputs);
  let results = (outs Tile_Value:$result);
  let builders = [OpBuilder<(ins "Function":$function, "::mlir::ValueRange":$inputs)>];
  let assemblyFormat = "$function $inputs attr-dict `:` functional-type($inputs, $result)";
  let hasCanonicalizeMethod = 1;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_CastOp : Tile_Op<"cast", [Pure]> {
  let summary = "Changes the element type";
  let description = [{
    Rounds to nearest even. To 8-bit floats it saturates and keeps NaN; from floats to integers it
    truncates, saturates and turns NaN into 0; between integers it wraps; to i1 it tests `!= 0`.
  }];
  let arguments = (ins Tile_Value:$input);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_BroadcastOp : Tile_Op<"broadcast", [Pure]> {
  let summary = "Repeats a value along more axes";
  let description = [{
    Only needed where types must be equal: values that enter or leave a loop or a branch.
  }];
  let arguments = (ins Tile_Value:$input);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure]> {
  let summary = "Combines the positions of one axis";
  let description = [{
    `function` is `add`, `min`, `max`, `max_number`, `and` or `or`. Positions that do not exist
    are left out. `max` also takes 16-bit floats.

    If the result has an axis that the input lacks, the positions are shared out among that
    axis's elements in an unspecified but fixed way, so that a later reduction finishes the job.
  }];
  let arguments = (ins Tile_FunctionAttr:$function, Tile_TileType:$input, StrAttr:$axis);
  let results = (outs Tile_Value:$result);
  let builders = [OpBuilder<(ins "Function":$function, "::mlir::Value":$input,
                                 "::mlir::StringAttr":$axis)>];
  let assemblyFormat = [{
    $function $input `over` custom<AxisName>($axis) attr-dict
    `:` qualified(type($input)) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The axis of partial results, or null.
    AxisAttr getPartsAxis();
  }];
}

def Tile_CumsumOp : Tile_Op<"cumsum", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Inclusive running sum along a whole axis";
  let arguments = (ins Tile_TileType:$input, StrAttr:$axis);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = [{
    $input `over` custom<AxisName>($axis) attr-dict `:` qualified(type($input))
  }];
  let hasVerifier = 1;
}

def Tile_MmaOp : Tile_Op<"mma", [Pure]> {
  let summary = "Sum of products over a named axis";
  let description = [{
    Sums `lhs * rhs` over `axis` in f32, and adds `acc` if there is one. The result has every other
    axis of either operand. Both operands have the same float type, or both an 8-bit one. Positions
    that do not exist add nothing, even NaN.

        %s = tile.mma %q, %k over d : (!tile.of<[d:64, i:?], bf16>, !tile.of<[d:64, j:?], bf16>)
            -> !tile.of<[i:?, j:?], f32>
  }];
  let arguments = (ins Tile_TileType:$lhs, Tile_TileType:$rhs, StrAttr:$axis,
                       Optional<Tile_Value>:$acc);
  let results = (outs Tile_Value:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$rhs,
                                 "::mlir::StringAttr":$axis)>];
  let assemblyFormat = [{
    $lhs `,` $rhs `over` custom<AxisName>($axis) (`into` $acc^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tile_OnlineSoftmaxOp : Tile_Op<"online_softmax",
    [Pure, HasParent<"ForOp">, AllTypesMatch<["scores", "weights"]>]> {
  let summary = "Softmax over every tile of the enclosing loop";
  let description = [{
    `weights` is this tile's part of the softmax of `scores` over the whole loop. `lse` is the whole
    loop's log-sum-exp; it may only be yielded, to a variable that starts at `-inf` and that the
    loop does not read. A row with only `-inf` scores has weights of 0 and an `lse` of `-inf`.
  }];
  let arguments = (ins Tile_TileType:$scores, StrAttr:$axis);
  let results = (outs Tile_TileType:$weights, Tile_Value:$lse);
  let builders = [OpBuilder<(ins "::mlir::Value":$scores, "::mlir::StringAttr":$axis)>];
  let assemblyFormat = [{
    $scores `over` custom<AxisName>($axis) attr-dict `:` qualified(type($scores)) `->` type($lse)
  }];
  let hasVerifier = 1;
}

def Tile_PaddedOp : Tile_Op<"padded", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Promises that positions of `axis` which do not exist hold harmless values";
  let description = [{
    Returns its input. The reductions and products that use the result need no mask.
  }];
  let arguments = (ins Tile_TileType:$input, StrAttr:$axis);
  let results = (outs Tile_TileType:$result);
  let assemblyFormat = [{
    $input `along` custom<AxisName>($axis) attr-dict `:` qualified(type($input))
  }];
}

//===-- Control ---------------------------------------------------------------------------------===//

def Tile_GridOp : Tile_Op<"grid", [RecursiveMemoryEffects,
    SingleBlockImplicitTerminator<"YieldOp">, AllTypesMatch<["lower", "upper"]>,
    DeclareOpInterfaceMethods<LoopLikeOpInterface>]> {
  let summary = "One parallel dimension";
  let description = [{
    Runs its body for each index from `lower` below `upper`, in any order. With an axis, the index
    is the first position of a tile and steps by the axis's size; positions from `upper` on do not
    exist. A grid of several dimensions is a nest.

        tile.grid %i = %c0 to %m tiles i:? : i64 { ... }
  }];
  let arguments = (ins Tile_Index:$lower, Tile_Index:$upper, OptionalAttr<Tile_AxisAttr>:$axis);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::Value":$lower, "::mlir::Value":$upper,
                                 CArg<"AxisAttr", "{}">:$axis)>];
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    ::mlir::BlockArgument getIndex() { return getBody()->getArgument(0); }
    int64_t getStep() { return getAxisAttr() ? getAxisAttr().getSize() : 1; }
  }];
}

def Tile_ForOp : Tile_Op<"for", [RecursiveMemoryEffects, RecursivelySpeculatable,
    AttrSizedOperandSegments, SingleBlock, AllTypesMatch<["lower", "upper"]>,
    DeclareOpInterfaceMethods<LoopLikeOpInterface,
        ["getInitsMutable", "getRegionIterArgs", "getYieldedValuesMutable", "getLoopResults"]>]> {
  let summary = "A loop over the tiles of a range";
  let description = [{
    The index is the first position of a tile: `lower`, then steps of the axis's size. Positions
    from `upper` on do not exist. Tiles are numbered from 0. Passes may add `visiting %first to
    %end`, which runs only those tile numbers (all of which exist), and `backward`. With `through
    %table[%row...]`, those numbers are places in a row of an i32 tensor, which holds the tiles'.

        %sum = tile.for %j = %c0 to %n tiles j:? carrying(%acc = %zero) : i64 -> f32 {
          ...
          tile.yield %next : f32
        }
  }];
  let arguments = (ins Tile_Index:$lower, Tile_Index:$upper, Variadic<Tile_Index>:$visiting,
                       Optional<Tile_TensorType>:$table, Variadic<I64>:$row,
                       Variadic<AnyType>:$init_values, Tile_AxisAttr:$axis, UnitAttr:$backward);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  // The caller ends the body with a `tile.yield`.
  let builders = [OpBuilder<(ins "::mlir::Value":$lower, "::mlir::Value":$upper, "AxisAttr":$axis,
                                 "::mlir::ValueRange":$inits)>];
  let hasCustomAssemblyFormat = 1;
  let hasCanonicalizeMethod = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::BlockArgument getIndex() { return getBody()->getArgument(0); }
    /// Replaces this loop by one that also carries `more`, at first unchanged.
    ForOp carryAlso(::mlir::RewriterBase &rewriter, ::mlir::ValueRange more);

  private:
    /// A loop like this one, which takes over its body.
    ForOp withInits(::mlir::RewriterBase &rewriter, ::mlir::ValueRange inits);

  public:
  }];
}

def Tile_StatisticsOp : Tile_Op<"statistics", [Pure, AllTypesMatch<["lse", "base", "rest"]>]> {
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

def Tile_SpeculateOp : Tile_Op<"speculate", [Pure, RecursiveMemoryEffects, SingleBlock,
    AllTypesMatch<["guesses", "results"]>]> {
  let summary = "Keeps cheap guesses, unless they are in doubt";
  let description = [{
    Where any element of `doubt` is true, the results come from the body. Elsewhere the body would
    give the guesses again, bit for bit, so any group of rows may run it together.
  }];
  let arguments = (ins Tile_Value:$doubt, Variadic<Tile_Value>:$guesses);
  let results = (outs Variadic<Tile_Value>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $guesses `unless` $doubt attr-dict `:` type($guesses) `unless` type($doubt) $region
  }];
  let hasCanonicalizeMethod = 1;
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator,
    ParentOneOf<["GridOp", "ForOp", "SpeculateOp"]>]> {
  let summary = "Ends a body";
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ build($_builder, $_state, ::mlir::ValueRange()); }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Tile_AssertOp : Tile_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the call unless every existing element of `condition` is true";
  let description = [{
    `message` is shown as it stands. On the host, `details` follow it, as in "... (4 and 5)".
  }];
  let arguments = (ins Tile_Value:$condition, StrAttr:$message, Variadic<I64>:$details);
  let assemblyFormat = [{
    $condition `,` $message (`(` $details^ `)`)? attr-dict `:` type($condition)
  }];
  let hasCanonicalizeMethod = 1;
}

def Tile_GuardOp : Tile_Op<"guard", [MemoryEffects<[MemWrite]>, HasParent<"::mlir::func::FuncOp">]> {
  let summary = "This IR holds only for arguments on which a host value equals `expected`";
  let description = [{
    Records what the front end specialised on, such as the size of an `arange`. Other arguments
    are not an error: they get IR of their own.
  }];
  let arguments = (ins Tile_Value:$value, TypedAttrInterface:$expected);
  let assemblyFormat = "$value `:` type($value) `is` $expected attr-dict";
}

#endif
