#ifndef ATTILE_WARP_TYPES
#define ATTILE_WARP_TYPES

include "dialects/tile/TileTypes.td"

def Warp_Dialect : Dialect {
  let name = "warp";
  let cppNamespace = "::attile::warp";
  let summary = "How a thread block computes a grid";
  let description = [{
    This dialect adds what the tile dialect leaves unsaid: which thread holds which element, what
    lies in shared memory, which warps do which job, and what runs asynchronously. Arithmetic stays
    in the tile dialect, on axes that now have layouts; there is no second set of element-wise ops.
  }];
  let dependentDialects = ["::attile::tile::TileDialect", "::mlir::ub::UBDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Warp_Op<string mnemonic, list<Trait> traits = []> : Op<Warp_Dialect, mnemonic, traits>;
class Warp_Type<string name, string keyword> : TypeDef<Warp_Dialect, name> {
  let mnemonic = keyword;
}

def Warp_LayoutAttr : AttrDef<Warp_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Which thread and register hold each position of one axis";
  let description = [{
    A position is a number in mixed radix, least significant digit first. A digit `r N` counts N
    registers. A digit `t N / S` is `thread / S % N`. So the columns of a tensor-core accumulator,
    in which each thread of a quad holds two neighbours out of every eight, are

        #warp.layout<r 2, t 4 / 1, r 16>

    A tile's layout is that of its axes together. Threads that no digit tells apart hold copies,
    which is why broadcasting by name never moves data.
  }];
  let parameters = (ins ArrayRefParameter<"Digit">:$digits);
  let hasCustomAssemblyFormat = 1;
}

def Warp_BufferType : Warp_Type<"Buffer", "buffer"> {
  let summary = "A tile in shared memory";
  let description = [{
    Its axes are in memory order, the last one contiguous. With a `swizzle` of 32, 64 or 128 bytes
    there are two axes, and the columns are cut into panels of that width, one after another, in
    the pattern that the tensor cores and the copy engine share. `ones` adds a panel of ones.

        !warp.buffer<[j:128, e:64], bf16, swizzle 128, ones>
  }];
  let parameters = (ins ArrayRefParameter<"::attile::tile::AxisAttr">:$axes,
                        "::mlir::Type":$elementType, "int64_t":$swizzle, "bool":$ones);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    int64_t getElementBytes() const;
    int64_t getBytes() const;

    // Of a swizzled buffer, or of a line, which is one row and one panel:
    int64_t getRows() const { return getAxes().size() > 1 ? getAxes().front().getSize() : 1; }
    int64_t getPanelColumns() const {
      return getSwizzle() ? getSwizzle() / getElementBytes() : getAxes().back().getSize();
    }
    int64_t getPanelBytes() const { return getRows() * getPanelColumns() * getElementBytes(); }
    /// Without the panel of ones.
    int64_t getPanels() const;
  }];
}

def Warp_RingType : Warp_Type<"Ring", "ring"> {
  let summary = "A queue of buffers, which the copy engine or some warps fill";
  let parameters = (ins "BufferType":$buffer, "int64_t":$slots);
  let assemblyFormat = "`<` $slots `of` qualified($buffer) `>`";
}

def Warp_PendingType : Warp_Type<"Pending", "pending"> {
  let summary = "The accumulators of a product that may still be running";
  let parameters = (ins ArrayRefParameter<"::mlir::Type">:$tiles);
  let assemblyFormat = "`<` $tiles `>`";
}

def Warp_VaultType : Warp_Type<"Vault", "vault"> {
  let summary = "A tile that is kept out of registers and shared memory";
}

def Warp_TensorMapType : Warp_Type<"TensorMap", "tensor_map"> {
  let summary = "What the copy engine (TMA) knows of a tensor";
}

def Warp_FaultWordType : Warp_Type<"FaultWord", "fault_word"> {
  let summary = "The address of a 32-bit word that the device can write and the host can read";
}

#endif
