"""Writes a mod's steps as a function of the language."""

from typing import Any

import torch

from attile._capture import TYPE_NAMES
from attile._mods.operations import EXPRESSIONS, FLOATING, LOGICAL, ROUNDING
from attile._native import Error

Step = tuple[Any, ...]
"""An operation's name, then its operands, which are mostly the places of earlier steps."""

INPUTS: tuple[Step, ...] = (("s",), ("b",), ("h",), ("i",), ("j",))
CAPTURES = ("number", "tensor")


def kind_of(dtype: torch.dtype) -> int:
    return 2 if dtype.is_floating_point else int(dtype != torch.bool)


def types_of(steps: tuple[Step, ...]) -> list[torch.dtype]:
    """The type of each step. Of two of one kind it is the first's, as all compute at full width."""
    types = [torch.float32] + [torch.int32] * 4
    for operation, *operands in steps[len(INPUTS) :]:
        if operation in CAPTURES or operation == "to":
            types.append(operands[-1])
        elif operation == "load":
            types.append(types[operands[0]])
        elif operation in LOGICAL:
            types.append(torch.bool)
        elif operation in FLOATING or operation == "dot":
            types.append(torch.float32)
        else:
            types.append(max((types[place] for place in operands[:2]), key=kind_of))
    return types


def sources_of(steps: tuple[Step, ...], place: int) -> set[int]:
    """The steps whose values reach one, other than as subscripts."""
    found = {place}
    for earlier in range(place, -1, -1):
        if earlier in found and steps[earlier][0] not in ("load", "dot"):
            found |= {x for x in steps[earlier][1:] if isinstance(x, int)}
    return found


def function_source(name: str, steps: tuple[Step, ...]) -> tuple[list[str], list[str]]:
    """The lines that define `name`, which is "score" or "mask", and the names that it captures."""
    if not steps:
        return [f"{name} = None"], []
    types = types_of(steps)
    names = [step[0] for step in INPUTS]
    captured: list[str] = []
    before, body = [], []

    def subscripts(tensor: int, *places: int) -> str:
        return f"wrapped({names[tensor]}, ({''.join(f'{names[x]}, ' for x in places)}))"

    for place, (operation, *operands) in enumerate(steps[len(INPUTS) :], len(INPUTS)):
        if operation in CAPTURES:
            captured.append(f"{name}_mod_capture_{len(captured)}")
            names.append(captured[-1])
            continue
        if operation == "load":
            text = f"{names[operands[0]]}[{subscripts(*operands)}]"
        elif operation == "dot":
            axis, (first, second) = f"{name}_axis_{place}", (names[row[0]] for row in operands)
            before.append(f"{axis} = shared_axis({first}, {second})")
            rows = (f"{names[row[0]]}[(*{subscripts(*row)}, {axis})]" for row in operands)
            text = f"mma({', '.join(rows)}, over={axis})"
        elif operation == "to":
            text = converted(names[operands[0]], *operands[1:])
        elif operation == "return":
            text = names[operands[0]]
            # A softmax needs a score for each pair, even of a mod that ignores the old one.
            if name == "score" and 0 not in sources_of(steps, operands[0]):
                text = f"where(j >= 0, {text}, s)"
        elif operation in ROUNDING and not types[place].is_floating_point:
            text = names[operands[0]]
        else:
            text = EXPRESSIONS[operation].format(*(names[x] for x in operands))
            if types[place] == torch.bool and operation in ("add", "mul", "minimum", "maximum"):
                text = f"{text} != 0"
        names.append(f"x{place}")
        body.append(f"    return {text}" if operation == "return" else f"    x{place} = {text}")
    parameters = "s, b, h, i, j" if name == "score" else "b, h, i, j"
    return [*before, f"def {name}({parameters}):", *body], captured


def converted(value: str, dtype: torch.dtype) -> str:
    if dtype not in TYPE_NAMES:
        raise Error(f"a score_mod or mask_mod cannot convert to {dtype}, which Attile lacks")
    return f"{value}.to({TYPE_NAMES[dtype]})"
