"""PyTorch's element-wise operations, by their names there, as expressions of the language."""

LOGICAL = {
    "eq": "{} == {}",
    "ne": "{} != {}",
    "lt": "{} < {}",
    "le": "{} <= {}",
    "gt": "{} > {}",
    "ge": "{} >= {}",
    "logical_and": "({} != 0) & ({} != 0)",
    "logical_or": "({} != 0) | ({} != 0)",
    "logical_xor": "({} != 0) ^ ({} != 0)",
    "logical_not": "not {}",
    "isnan": "{0} != {0}",
    "isinf": "abs({}) == inf",
    "isfinite": "abs({}) < inf",
}
"""These give booleans."""

FLOATING = {
    **{name: name + "({})" for name in ("exp", "exp2", "expm1", "log", "log1p", "log2", "erf")},
    **{name: name + "({})" for name in ("sin", "cos", "tanh", "sigmoid", "sqrt", "rsqrt")},
    "true_divide": "{} / {}",
    "reciprocal": "1 / {}",
    "logaddexp": "logaddexp({}, {})",
    "log10": "log({}) / log(10)",
    "tan": "sin({0}) / cos({0})",
    "sinh": "(expm1({0}) - expm1(-{0})) / 2",
    "cosh": "(exp({0}) + exp(-{0})) / 2",
    "log_sigmoid": "-softplus(-{})",
    "softplus": "where({0} * {1} > {2}, {0}, softplus({0} * {1}) / {1})",
    "silu": "{0} * sigmoid({0})",
    "elu": "where({0} > 0, {0}, {1} * expm1({0}))",
    "leaky_relu": "where({0} > 0, {0}, {1} * {0})",
    "gelu_none": "0.5 * {0} * (1 + erf({0} * 0.7071067811865476))",
    "gelu_tanh": "0.5 * {0} * (1 + tanh(0.7978845608028654 * ({0} + 0.044715 * {0} ** 3)))",
}
"""These give floats."""

ROUNDING = {
    "floor": "floor({})",
    "ceil": "ceil({})",
    "trunc": "where({0} < 0, ceil({0}), floor({0}))",
    "round": "floor({0} + 0.5) - ({0} % 2 == 0.5)",
}
"""These leave an integer as it is."""

PROMOTING = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "floor_divide": "{} // {}",
    "remainder": "{} % {}",
    "fmod": "where({0} < 0, -(-{0} % abs({1})), {0} % abs({1}))",
    "pow": "{} ** {}",
    "square": "{0} * {0}",
    "neg": "-{}",
    "abs": "abs({})",
    "sign": "({0} > 0) * 1 - ({0} < 0)",
    "relu": "where({0} <= 0, 0, {0})",
    "minimum": "minimum({}, {})",
    "maximum": "maximum({}, {})",
    "select": "where({2}, {0}, {1})",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "bitwise_xor": "{} ^ {}",
    "bitwise_not": "~{}",
    "bitwise_left_shift": "{} << {}",
    "bitwise_right_shift": "{} >> {}",
    "detach": "detach({})",
}
"""These give the widest kind of their operands: float, integer or boolean."""

EXPRESSIONS = LOGICAL | FLOATING | ROUNDING | PROMOTING

ARITHMETIC_OPERATORS = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "truediv": "true_divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
"""Python's operators that have a reflected form."""

COMPARISONS = {name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")}

SYNONYMS = {
    **{f"__{name}__": it for name, it in (ARITHMETIC_OPERATORS | COMPARISONS).items()},
    **{f"special_{name}": name for name in ("erf", "exp2", "expm1", "log1p")},
    "special_expit": "sigmoid",
    "__neg__": "neg",
    "__abs__": "abs",
    "__invert__": "bitwise_not",
    "absolute": "abs",
    "negative": "neg",
    "multiply": "mul",
    "subtract": "sub",
    "min": "minimum",
    "max": "maximum",
    "clamp_min": "maximum",
    "clamp_max": "minimum",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "not_equal": "ne",
}
