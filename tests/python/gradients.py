"""Compares a kernel's gradients with those that autograd finds for a definition in float64."""

import torch

import attile
from reference import roundoff


def is_float(value):
    return torch.is_tensor(value) and value.is_floating_point()


def as_tuple(results):
    return (results,) if torch.is_tensor(results) else tuple(results)


def gradients_of(function, arguments, incoming=None, wanted=None):
    """Gives the incoming gradients, random unless given, and those of the `wanted` positions."""
    wanted = wanted or [position for position, it in enumerate(arguments) if is_float(it)]
    leaves = [it.detach().requires_grad_() if n in wanted else it for n, it in enumerate(arguments)]
    results = as_tuple(function(*leaves))
    incoming = incoming or [torch.randn_like(it) if is_float(it) else None for it in results]
    pairs = [
        (result, gradient.to(result.dtype))
        for result, gradient in zip(results, incoming, strict=False)
        if gradient is not None and result.requires_grad
    ]
    outputs, seeds = zip(*pairs, strict=True)
    inputs = [leaves[position] for position in wanted]
    return incoming, torch.autograd.grad(outputs, inputs, seeds, materialize_grads=True)


def check_gradients(device, kernel, define, *arguments, incoming=None, wanted=None, slack=1):
    """`slack` widens the bound for sums whose terms cancel. Returns the kernel's gradients."""
    incoming, actual = gradients_of(
        kernel.with_options(device=device.name), arguments, incoming, wanted
    )
    attile.synchronize(device.memory)
    exact = [it.double() if is_float(it) else it for it in arguments]
    _, expected = gradients_of(define, exact, incoming, wanted)
    unit = max(roundoff(it.dtype) for it in arguments if is_float(it))
    for number, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert ours.shape == theirs.shape
        if ours.numel():
            # Weights, their gradients, the saved output and the result are each rounded once.
            error, size = ours.double() - theirs, theirs.abs().max().clamp(min=1e-3)
            limit = 2 * unit * slack
            assert error.norm() <= limit * theirs.norm().clamp(min=size), f"gradient {number}"
            assert error.abs().max() <= 2 * limit * size, f"an element of gradient {number}"
    return actual
