#ifndef ATTILE_TILE_TYPES
#define ATTILE_TILE_TYPES

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "dialects/tile/TileEnums.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::attile::tile";
  let summary = "What a kernel computes, on tiles with named axes";
  let description = [{
    A kernel is a `func.func`. Its top level runs on the host; the body of a `tile.grid` runs once
    for each grid point. Scalars have builtin types, so constants are `arith.constant`, and scalar
    control flow is `scf.if` and `scf.for`.

    Axes have names and no order, so there is no transpose, no reshape and no broadcast to write.
    Arithmetic is not `arith`, because it broadcasts by name and is defined for every input.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect"];
  let hasConstantMaterializer = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Tile_FunctionAttr : EnumAttr<Tile_Dialect, Tile_Function, "function">;

def Tile_AxisAttr : AttrDef<Tile_Dialect, "Axis"> {
  let mnemonic = "axis";
  let summary = "A named axis of a tile";
  let description = [{
    `d:128` has 128 positions, and `j:?` has as many as a schedule will pick. Within a kernel, a
    name means one axis. Scheduling adds a layout, which says which thread holds which position.
  }];
  let parameters = (ins "::mlir::StringAttr":$name, "int64_t":$size, "::mlir::Attribute":$layout);
  let builders = [AttrBuilderWithInferredContext<(ins "::mlir::StringAttr":$name, "int64_t":$size),
      [{ return $_get(name.getContext(), name, size, ::mlir::Attribute()); }]>];
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kUnsized = 0;
    bool isSized() const { return getSize() != kUnsized; }
  }];
}

def Tile_TileType : TypeDef<Tile_Dialect, "Tile"> {
  let mnemonic = "of";
  let summary = "A value over a set of axes";
  let description = [{
    `!tile.of<[d:128, i:?], bf16>`. There is at least one axis, and axes are sorted by name, so
    that equal sets give equal types. Build one with `typeOver`.
  }];
  let parameters = (ins ArrayRefParameter<"AxisAttr">:$axes, "::mlir::Type":$elementType);
  let hasCustomAssemblyFormat = 1;
}

def Tile_TensorType : TypeDef<Tile_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "A strided array in memory, with what is known of its layout";
  let description = [{
    `!tile.tensor<rank 4, bf16, unit 3, aligned, narrow>`.

    - `unit N`: dimension N has a stride of 1.
    - `aligned`: it has a unit dimension and is not empty; its address and its other strides are
      multiples of 16 bytes, from 0 to 2^40. The stride of a dimension of size 1 counts as 0.
    - `narrow`: every size is below `kNarrowLimit`.
  }];
  let parameters = (ins "int64_t":$rank, "::mlir::Type":$elementType, "int64_t":$unitDim,
                        "bool":$aligned, "bool":$narrow);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kNoUnitDim = -1;
  }];
}

def Tile_Value : AnyTypeOf<[Tile_TileType, AnyInteger, AnyFloat], "tile or scalar">;
def Tile_Integer : Type<CPred<"::attile::tile::isIndex(::attile::tile::elementOf($_self))">,
                        "tile or scalar of i64 or i32">;
def Tile_Index : AnyTypeOf<[I64, I32]>;

#endif
