#ifndef ATTILE_WARP_TYPES
#define ATTILE_WARP_TYPES

include "dialects/tile/TileTypes.td"

def Warp_Dialect : Dialect {
  let name = "warp";
  let cppNamespace = "::attile::warp";
  let summary = "How a thread block computes a grid";
  let dependentDialects = ["::attile::tile::TileDialect"];
  let useDefaultTypePrinterParser = 1;
}

class Warp_Op<string mnemonic, list<Trait> traits = []> : Op<Warp_Dialect, mnemonic, traits>;
class Warp_Type<string name, string keyword> : TypeDef<Warp_Dialect, name> {
  let mnemonic = keyword;
}

def Warp_TensorMapType : Warp_Type<"TensorMap", "tensor_map"> {
  let summary = "What the copy engine (TMA) knows of a tensor";
}

def Warp_FaultWordType : Warp_Type<"FaultWord", "fault_word"> {
  let summary = "The address of a 32-bit word that the device can write and the host can read";
}

#endif
