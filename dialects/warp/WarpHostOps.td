// The ops that stand in a kernel's host function once its grids have become launches.
#ifndef ATTILE_WARP_HOST_OPS
#define ATTILE_WARP_HOST_OPS

include "dialects/warp/WarpTypes.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Warp_MultiprocessorsOp : Warp_Op<"multiprocessors", [Pure]> {
  let summary = "How many multiprocessors the device has";
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

def Warp_TensorMapOp : Warp_Op<"tensor_map", [Pure]> {
  let summary = "Describes an aligned tensor to the copy engine";
  let description = [{
    `dims` lists all the tensor's dimensions, the unit one first; `extents` and `box` follow that
    order. An extent is at least 1 and at most the dimension's size; past it, loads give 0 and
    stores do nothing. One copy moves one box. `swizzle` is 32, 64 or 128 bytes, or 0.
  }];
  let arguments = (ins Tile_TensorType:$tensor, Variadic<I64>:$extents, DenseI64ArrayAttr:$dims,
                       DenseI64ArrayAttr:$box, I64Attr:$swizzle);
  let results = (outs Warp_TensorMapType:$result);
  let assemblyFormat = [{
    $tensor `dims` $dims `extents` `[` $extents `]` `box` $box `swizzle` $swizzle attr-dict
    `:` qualified(type($tensor))
  }];
}

def Warp_FaultWordOp : Warp_Op<"fault_word"> {
  let summary = "Where a launch reports a failed assertion";
  let description = [{
    The word starts at 0. The device writes `n + 1` when assertion `n` fails: `messages[n]` at
    `places[n]`.
  }];
  let arguments = (ins StrArrayAttr:$messages, LocationArrayAttr:$places);
  let results = (outs Warp_FaultWordType:$result);
  let assemblyFormat = "$messages `at` $places attr-dict";
}

def Warp_LaunchOp : Warp_Op<"launch"> {
  let summary = "Runs a device function on a row of thread blocks";
  let description = [{
    Does nothing if `blocks` is 0 or less; otherwise it is below 2^31. A tensor becomes `1 + 2 *
    rank` parameters of 8 bytes: its address, its sizes, and its strides in elements. Every other
    argument is one parameter: an i64, i32, f32 or i1 (one byte), a tensor map, or a fault word.

    With `overlap`, the launch may start before the stream's previous one ends: the function
    itself waits for that before it touches global memory.
  }];
  let arguments = (ins SymbolRefAttr:$callee, I64:$blocks, I64Attr:$threads, I64Attr:$shared_bytes,
                       UnitAttr:$overlap, Variadic<AnyType>:$arguments);
  let assemblyFormat = [{
    $callee `blocks` $blocks `threads` $threads `shared` $shared_bytes (`overlap` $overlap^)?
    `(` $arguments `)` attr-dict (`:` type($arguments)^)?
  }];
}

#endif
