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


def assert_matches(ours, reference, *inputs):
    """Both functions take the float tensors `inputs`, and return a tensor or a tuple of them."""
    dtype = inputs[0].dtype
    actual, expected = (
        results if isinstance(results, tuple) else (results,)
        for results in (ours(*inputs), reference(*(t.double() for t in inputs)))
    )
    assert actual[0].dtype == dtype
    for index, pair in enumerate(zip(actual, expected, strict=True)):
        assert_near(*pair, dtype, f"result {index}")


def seeds(device, few, many):
    """Compiling for the emulator takes the longest, and only the GPU has time for a long sweep."""
    return range({"cpu": few, "emulator": 2, "cuda": many}[device.name])


def dtype_for(device, rng):
    """f32 gives the sharpest test of meaning, and 16 bits take the GPU's fast path."""
    halves = [torch.bfloat16, torch.float16]
    return torch.float32 if device.name == "cpu" else rng.choice(halves)


def causal(b, h, i, j):
    return j <= i


def flex_reference(q, k, v, score_mod=None, mask_mod=None, scale=None):
    """(out, lse, greatest scores), with the mods mapped over every pair as Flex defines it."""
    from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
    from torch.nn.attention.flex_attention import _vmap_for_bhqkv

    k, v = (t.double().repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    scores = q.double() @ k.mT * (q.shape[3] ** -0.5 if scale is None else scale)
    indices = [torch.arange(size, device=q.device) for size in scores.shape]
    with TransformGetItemToIndex():
        if score_mod:
            scores = _vmap_for_bhqkv(score_mod, prefix=(0,))(scores, *indices).double()
        if mask_mod:
            scores = scores.masked_fill(~_vmap_for_bhqkv(mask_mod, prefix=())(*indices), -torch.inf)
    empty = scores.isneginf().all(-1, keepdim=True)
    safe = scores.masked_fill(empty, 0)
    lse = safe.logsumexp(-1).masked_fill(empty[..., 0], -torch.inf)
    return safe.softmax(-1).masked_fill(empty, 0) @ v, lse, scores.amax(-1)
