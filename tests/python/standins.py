"""Compares a stand-in with a reference that runs in float64."""

import torch

TOLERANCES = {torch.float32: 2e-5, torch.float16: 2**-9, torch.bfloat16: 2**-6}
"""Of an error's norm over the result's: four roundings, or in f32 a long sum."""


def assert_near(actual, expected, dtype, what="result"):
    assert actual.shape == expected.shape, what
    finite = expected.isfinite()
    assert torch.equal(actual[~finite].double(), expected[~finite].double()), what
    actual, expected = actual[finite].double(), expected[finite].double()
    # A gradient that should be 0, as where a row has one key, is a difference of rounded terms.
    size = max(expected.norm(), 0.1 * expected.numel() ** 0.5)
    error = (actual - expected).norm()
    assert error <= TOLERANCES[dtype] * size, f"{what} is off by {error / size:.3g}"


def assert_matches(ours, reference, *inputs, gradients=True):
    """Both functions take the float tensors `inputs`, and return a tensor or a tuple of them."""
    dtype = inputs[0].dtype
    given = [t.detach().requires_grad_(gradients) for t in inputs]
    exact = [t.detach().double().requires_grad_(gradients) for t in inputs]
    actual, expected = (
        results if isinstance(results, tuple) else (results,)
        for results in (ours(*given), reference(*exact))
    )
    assert actual[0].dtype == dtype
    for index, pair in enumerate(zip(actual, expected, strict=True)):
        assert_near(*pair, dtype, f"result {index}")
    if not gradients:
        return
    incoming = [torch.randn_like(t) * t.isfinite() for t in actual]
    actual = torch.autograd.grad(actual, given, incoming)
    loss = sum(
        (t.nan_to_num(neginf=0) * seed).sum() for t, seed in zip(expected, incoming, strict=True)
    )
    expected = torch.autograd.grad(loss, exact, materialize_grads=True)
    for index, pair in enumerate(zip(actual, expected, strict=True)):
        assert_near(*pair, dtype, f"gradient {index}")


def seeds(device, cpu, cuda):
    """Each seed compiles two kernels for the emulator or the GPU, but none for the CPU."""
    return range({"cpu": cpu, "emulator": 2, "cuda": cuda}[device.name])


def dtype_for(device, rng):
    """f32 gives the sharpest test of meaning, and 16 bits take the GPU's fast path."""
    halves = [torch.bfloat16, torch.float16]
    return torch.float32 if device.name == "cpu" else rng.choice(halves)


def causal(b, h, i, j):
    return j <= i


class Gathering(torch.overrides.TorchFunctionMode):
    """Lets vmap take subscripts of rank 0, whose values PyTorch would otherwise read."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is not torch.Tensor.__getitem__:
            return function(*args, **kwargs or {})
        tensor, subscripts = args[0], args[1] if isinstance(args[1], tuple) else args[1:]
        return torch.ops.aten.index(tensor, [torch.as_tensor(x) for x in subscripts])


def flex_reference(q, k, v, score_mod=None, mask_mod=None, scale=None):
    """(out, lse, greatest scores), with the mods mapped over every pair as Flex defines it."""
    from torch.nn.attention.flex_attention import _vmap_for_bhqkv

    k, v = (t.double().repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    scores = q.double() @ k.mT * (q.shape[3] ** -0.5 if scale is None else scale)
    indices = [torch.arange(size, device=q.device) for size in scores.shape]
    with Gathering():
        if score_mod:
            scores = _vmap_for_bhqkv(score_mod, prefix=(0,))(scores, *indices).double()
        if mask_mod:
            scores = scores.masked_fill(~_vmap_for_bhqkv(mask_mod, prefix=())(*indices), -torch.inf)
    empty = scores.isneginf().all(-1, keepdim=True)
    safe = scores.masked_fill(empty, 0)
    lse = safe.logsumexp(-1).masked_fill(empty[..., 0], -torch.inf)
    return safe.softmax(-1).masked_fill(empty, 0) @ v, lse, scores.amax(-1)
