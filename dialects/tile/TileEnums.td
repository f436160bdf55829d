#ifndef ATTILE_TILE_ENUMS
#define ATTILE_TILE_ENUMS

include "mlir/IR/EnumAttr.td"

// An enum from a list of [C++ name, keyword] pairs.
class Attile_Enum<string name, string summary, list<list<string>> cases>
    : I32Enum<name, summary,
              !foreach(i, !range(cases), I32EnumCase<cases[i][0], i, cases[i][1]>)>;

// Scalar.h is the definition of each function.
def Tile_Function : Attile_Enum<"Function", "element-wise function", [
    // On floats or on integers.
    ["Add", "add"], ["Sub", "sub"], ["Mul", "mul"], ["FloorDiv", "floordiv"], ["Mod", "mod"],
    ["Pow", "pow"], ["Neg", "neg"], ["Abs", "abs"], ["Min", "min"], ["Max", "max"],
    ["Eq", "eq"], ["Ne", "ne"], ["Lt", "lt"], ["Le", "le"], ["Gt", "gt"], ["Ge", "ge"],
    // On any type.
    ["Select", "select"], ["Detach", "detach"],
    // On integers; the first four also on booleans.
    ["And", "and"], ["Or", "or"], ["Xor", "xor"], ["Not", "not"], ["Shl", "shl"], ["Shr", "shr"],
    // On floats.
    ["Div", "div"], ["Floor", "floor"], ["Ceil", "ceil"], ["Exp", "exp"], ["Exp2", "exp2"],
    ["Expm1", "expm1"], ["Log", "log"], ["Log2", "log2"], ["Log1p", "log1p"], ["Sqrt", "sqrt"],
    ["Rsqrt", "rsqrt"], ["Tanh", "tanh"], ["Sigmoid", "sigmoid"], ["Softplus", "softplus"],
    ["Erf", "erf"], ["Sin", "sin"], ["Cos", "cos"], ["LogAddExp", "logaddexp"],
    // On floats, made only by passes.
    ["Fma", "fma"], ["Exp2Flush", "exp2_flush"], ["MaxNumber", "max_number"],
    ["Rescale", "rescale"], ["TanhRough", "tanh_rough"]]> {
  let cppNamespace = "::attile::tile";
}

#endif
