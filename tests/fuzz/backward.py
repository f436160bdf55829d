"""Compares the gradients of a generated kernel with those that autograd finds for its model.

The model runs again with noise wherever a kernel rounds, and how far its gradients then move sets
the bound.
"""

import random
import re
from dataclasses import replace

import model
import torch
from case import LIMITS, DoesNotFit, Tensor, compare
from tiles import DTYPES, rounded

import attile

# The routes, and the options of each.
ROUTES = {
    "grad-cpu": {"device": "cpu"},
    "grad-emulator": {"device": "emulator"},
    "grad-deterministic": {"device": "emulator", "deterministic": True},
    "grad-cpu-deterministic": {"device": "cpu", "deterministic": True},
    "grad-cuda": {"device": "cuda"},
}
# What a valid kernel may be refused for.
REFUSALS = ("this cannot be differentiated", "cannot be made deterministic")
MOST_NOISY_RUNS, MARGIN = 12, 4


class HasNoGradient(Exception):
    pass


def with_new_results(case):
    """The case, with a new tensor in place of each argument that it stores to and returns."""
    decorator, header, *body = case.source.splitlines(keepends=True)
    stored = re.findall(r"\bt_\d+", body[-1])
    fresh = [f"    {name} = zeros({name}.shape, {name}.dtype)\n" for name in stored]
    return replace(case, source="".join([decorator, header, *fresh, *body]))


def wanted_of(case):
    floats = [
        name
        for name, it in case.arguments.items()
        if isinstance(it, Tensor) and DTYPES[it.dtype].is_floating_point
    ]
    pick = random.Random(len(floats))
    return [name for name in floats if pick.random() < 0.8]


def incoming_for(results):
    generator = torch.Generator().manual_seed(0)
    return [
        torch.randint(-2, 3, it.shape, generator=generator).to(it.dtype)
        if it.is_floating_point()
        else None
        for it in results
    ]


def derived(case, wanted, **options):
    memory = "cuda" if options["device"] == "cuda" else "cpu"
    arguments, _ = case.inputs(memory)
    # The axes of the backward pass play other parts, so it takes only the settings.
    settings = ",".join(f"{name}={it}" for name, it in case.schedule.items() if name.isalpha())
    kernel = case.kernel.with_options(schedule=settings, backward_schedule=settings, **options)
    try:
        forward = kernel.forward(*wanted)
        results, saved = forward.call_saving(**arguments)
        arguments |= {f"saved{number}": it for number, it in enumerate(saved)}
        for number, it in enumerate(incoming_for(results)):
            arguments[f"grad_result{number}"] = it if it is None else it.to(memory)
        gradients = forward.backward(len(results), len(saved))(**arguments)
    except attile.Error as error:
        if any(refusal in str(error) for refusal in REFUSALS):
            raise HasNoGradient from error
        if settings and any(limit in str(error) for limit in LIMITS):
            raise DoesNotFit from error
        raise
    attile.synchronize(memory)
    return [it.cpu().double() for it in gradients]


def modelled(case, wanted, noise=None):
    arguments = case.modelled()
    leaves = [arguments[name].data.requires_grad_() for name in wanted]
    results = [it.data for it in model.run(case.source, arguments, noise)]
    total = sum(0 * leaf.flatten()[:0].sum() for leaf in leaves)
    for result, incoming in zip(results, incoming_for(results), strict=True):
        if result.requires_grad:
            total = total + (result * incoming).sum()
    return torch.autograd.grad(total, leaves)


def largest(tensor):
    return float(tensor.abs().max()) if tensor.numel() else 0


def compare_gradient(what, dtype, actual, expected, moved):
    expected = rounded(expected, dtype)
    rounding = torch.finfo(dtype).eps * expected.abs() + 2**-16 * largest(expected) + 2**-9
    compare(what, actual, expected, MARGIN * moved + rounding)


def check(case, *routes):
    case = with_new_results(case)
    if not (wanted := wanted_of(case)):
        raise HasNoGradient
    actual = {route: derived(case, wanted, **ROUTES[route]) for route in routes}
    expected = modelled(case, wanted)
    torch.manual_seed(0)
    is_coarse = any(name in str(case) for name in ("f16", "e4m3", "e5m2"))
    noise = model.Noise(2**-8 if is_coarse else 2**-13, in_values=any(map(any, case.tolerances)))
    moved = [0] * len(wanted)
    # One run may move a gradient of few elements by little, so a failure is tried again.
    for runs_left in reversed(range(MOST_NOISY_RUNS)):
        pairs = zip(moved, modelled(case, wanted, noise), expected, strict=True)
        moved = [max(most, largest(noisy - exact)) for most, noisy, exact in pairs]
        if noise.largest_gradient > 2**15:
            raise HasNoGradient("it could overflow f16")
        try:
            for route, gradients in actual.items():
                for name, *versions in zip(wanted, gradients, expected, moved, strict=True):
                    dtype = DTYPES[case.arguments[name].dtype]
                    compare_gradient(f"the gradient of {name} on {route}", dtype, *versions)
        except AssertionError:
            if not runs_left:
                raise
        else:
            return
