"""Kernels and stand-ins under torch.compile, dispatch modes and checkpointing."""

from functools import partial

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad
from torch.nn.attention.flex_attention import create_block_mask
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import attile
from attile import scaled_dot_product_attention as sdpa
from attile.flash_attn import (
    flash_attn_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_with_kvcache,
)
from attile.flex import flex_attention
from reference import assert_identical
from standins import assert_near, causal

pytestmark = pytest.mark.devices("cpu")
also_on_gpu = pytest.mark.devices("cpu", "cuda")

module = attile.compile("""
@kernel
def padded(x, extra, repeats: constexpr = 1, gain=1.0):
    (N,) = x.shape
    out = zeros((repeats, cdiv(N + extra, 4) * 4), x.dtype)
    for r, i in grid(repeats, tiles(N)):
        out[r, i] = gain * x[i] * x[i]
    return out, x, out

@kernel
def rooted(x):
    return zeros((sqrt(x.shape[0]).to(i64), constexpr(x.shape[1])), f32)

@kernel
def append(cache, x, place):
    (N,) = x.shape
    old = empty((N,), x.dtype)
    for i in grid(tiles(N)):
        old[i] = cache[place + i]
        cache[place + i] = x[i]
    return old
""")


@pytest.fixture(autouse=True)
def _forget_graphs():
    torch.compiler.reset()


def compiled(function, backend="aot_eager", dynamic=True):
    counter = CompileCounterWithBackend(backend)
    return torch.compile(function, backend=counter, fullgraph=True, dynamic=dynamic), counter


def leaves(device, length, batch=2):
    dtype = torch.float32 if device.name == "cpu" else torch.bfloat16
    shape = {"batch": batch, "heads": 4, "groups": 2, "d": 32, "dtype": dtype}
    return [t.requires_grad_() for t in device.qkv(length, length, **shape)]


def with_gradients(function, inputs, seed=0):
    torch.manual_seed(seed)
    out = function(*inputs)
    wanted = [t for t in inputs if torch.is_tensor(t) and t.requires_grad]
    return out, *torch.autograd.grad(out.float().sin().sum(), wanted)


def assert_same(function, original, inputs):
    pairs = zip(with_gradients(function, inputs), with_gradients(original, inputs), strict=True)
    for actual, expected in pairs:
        assert_near(actual, expected, inputs[0].dtype)


def heads_first(*tensors):
    return [t.transpose(1, 2) for t in tensors]


def ragged(q, k, v, table):
    length = q.shape[1]
    offsets = torch.arange(q.shape[0] + 1, dtype=torch.int32, device=q.device) * length
    rows = (t.flatten(0, 1) for t in (q, k, v))
    return flash_attn_varlen_func(*rows, offsets, offsets, length, length, alibi_slopes=table[:, 0])


def modded(q, k, v, table):
    reach = q.shape[1] // 2

    def score(s, b, h, i, j):
        return 3.0 * torch.tanh(s / 3) + table[h, (j - i).clamp(-3, 3)]

    def mask(b, h, i, j):
        return (j <= i) & (i - j < reach)

    return flex_attention(*heads_first(q, k, v), score, enable_gqa=True, mask_mod=mask)


CALLS = {
    "kernel": lambda q, k, v, table: attile.kernels.attention.relative_position(q, k, v, table)[0],
    "flash": lambda q, k, v, table: flash_attn_func(
        q, k, v, 0.2, causal=True, window_size=(q.shape[1] // 2, 0), alibi_slopes=table[:, 0]
    ),
    "ragged": ragged,
    "sdpa": lambda q, k, v, table: sdpa(
        *heads_first(q, k, v), table[:, :1, None] * k[0, :, 0, 0], scale=0.3, enable_gqa=True
    ),
    "ranks": lambda q, k, v, table: (
        sdpa(
            q[0].transpose(0, 1), k[0, :, :1].transpose(0, 1), v[0].transpose(0, 1), enable_gqa=True
        )
        * table.sum()
    ),
    "flex": modded,
}


@pytest.mark.parametrize("name", CALLS)
def test_one_graph_serves_every_length(device, name):
    function, _ = compiled(CALLS[name])
    table = torch.rand(4, 7, device=device.memory, requires_grad=True)
    for batch, length, stance in ((3, 20, "default"), (5, 37, "fail_on_recompile")):
        with torch.compiler.set_stance(stance):
            assert_same(function, CALLS[name], [*leaves(device, length, batch), table])


def test_block_masks_and_rebound_captures(device):
    blocks = create_block_mask(causal, None, None, 20, 20, device.memory)
    captured = {}

    def attend(*qkv):
        def score(s, b, h, i, j):
            return s * captured["gain"] + captured["bias"][j]

        return flex_attention(*heads_first(*qkv), score, blocks, enable_gqa=True)

    function, _ = compiled(attend, dynamic=None)
    for gain in (0.5, 2.0):
        captured.update(gain=gain, bias=torch.randn(20, device=device.memory))
        assert_same(function, attend, leaves(device, 20))


@also_on_gpu
@pytest.mark.parametrize(
    "backend", ["cudagraphs", pytest.param("inductor", marks=pytest.mark.exhaustive)]
)
def test_back_ends_that_manage_memory(device, backend):
    def block(qkv):
        return flash_attn_qkvpacked_func(qkv * 2, causal=True).flatten(2) + 1

    options = {"mode": "reduce-overhead"} if backend == "inductor" else {}
    function = torch.compile(block, fullgraph=True, backend=backend, **options)
    for length in (20, 20, 20, 36):
        torch.compiler.cudagraph_mark_step_begin()
        assert_same(function, block, [device.randn(2, length, 3, 4, 32).requires_grad_()])


def test_sizes_follow_the_arguments_and_constants_are_guarded(device):
    def call(x, extra, repeats):
        out, same, again = module.padded(x, extra, repeats)
        return (out + again).cumsum(1) + same.sum()

    function, counter = compiled(call)
    for length, extra, repeats, graphs in ((5, 2, 3, 1), (9, 6, 3, 1), (9, 6, 4, 2)):
        assert_same(function, call, [torch.randn(length, requires_grad=True), extra, repeats])
        assert counter.frame_count == graphs

    function, counter = compiled(lambda x: sum(module.rooted(x).shape))
    assert [function(torch.ones(shape)) for shape in ((9, 2), (16, 2), (16, 5))] == [5, 6, 9]


@also_on_gpu
def test_a_store_to_an_argument_keeps_its_order(device):
    def step(cache, x, place):
        before = cache.sum()
        return before, module.append(cache, x + 1, place), cache.sum()

    function, counter = compiled(step)
    cache = torch.arange(8.0, device=device.memory)
    for place, expected in ((2, [28, [2, 3], 25]), (3, [25, [1, 4], 22])):
        assert [t.tolist() for t in function(cache, cache.new_zeros(2), place)] == expected
    assert cache.tolist() == [0, 1, 1, 1, 1, 5, 6, 7]
    assert counter.frame_count == 1


def test_a_decoding_step_appends_to_its_cache(device):
    def step(q, k, v, caches, lengths):
        return flash_attn_with_kvcache(q, *caches, k, v, cache_seqlens=lengths, causal=True)

    function, _ = compiled(step)
    actual = [t.detach() for t in leaves(device, 16, batch=3)[1:]]
    expected = [t.clone() for t in actual]
    for length in (3, 4):
        inputs, lengths = leaves(device, 1, batch=3), device.ints([length, 9, 0])
        assert_identical(function(*inputs, actual, lengths), step(*inputs, expected, lengths))
        assert_identical(actual, expected)


class Operators(TorchDispatchMode):
    """Lists the calls of Attile's operators."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "attile":
            self.calls.append((operator, args))
        return operator(*args, **kwargs or {})


@also_on_gpu
def test_opcheck(device):
    table = torch.rand(4, 7, device=device.memory, requires_grad=True)
    with Operators() as seen:
        CALLS["flash"](*leaves(device, 20), table)
        module.padded(table[0].detach().requires_grad_(), 3, gain=0.5)
        module.append(*torch.ones(2, 8, device=device.memory).unbind(), 2)
    assert len(seen.calls) == 3
    for operator, args in seen.calls:
        torch.library.opcheck(operator, args, atol=0.05, rtol=0.02)


def test_export(device):
    class Model(torch.nn.Module):
        def forward(self, q, k, v):
            return flash_attn_func(q, k, v, causal=True)

    shapes = [{1: torch.export.Dim("length", min=2, max=1000)}] * 3
    program = torch.export.export(Model(), tuple(leaves(device, 20)), dynamic_shapes=shapes)
    assert_same(program.module(), Model(), leaves(device, 33))


def test_a_graph_never_drops_a_gradient(device):
    q, k, v = leaves(device, 20)
    with Operators() as seen:
        flash_attn_func(q, k.detach(), v)
    [(operator, (key, form, _, *numbers))] = seen.calls
    with pytest.raises(attile.Error, match="'k' needed no gradient when"):
        operator(key, form, [q, k, v], *numbers)[0].sum().backward()
    with pytest.raises(attile.Error, match="made by another process"):
        operator("other", form, [q, k, v], *numbers)


def test_tensors_with_no_memory_go_through_the_operator(device):
    q, k, v = leaves(device, 20)
    assert flash_attn_func(*(t.to("meta") for t in (q, k, v))).shape == q.shape
    pair = flash_attn_func(TwoTensor(q.detach(), -q.detach()), k.detach(), v.detach())
    assert_identical((pair.a, pair.b), (flash_attn_func(q, k, v), flash_attn_func(-q, k, v)))


def test_transforms_that_would_miss_a_kernel_are_errors(device):
    q, k, v = (t.detach() for t in leaves(device, 20))
    if hasattr(torch.jit, "trace"):
        with pytest.raises(attile.Error, match="trace cannot record"):
            torch.jit.trace(lambda *qkv: attile.kernels.attention.full(*qkv), (q, k, v))
    with forward_ad.dual_level(), pytest.raises(attile.Error, match="no forward-mode derivative"):
        flash_attn_func(forward_ad.make_dual(q, q), k, v)
    with pytest.raises(attile.Error, match="cannot transform"):
        torch.vmap(flash_attn_func)(q[None], k[None], v[None])


dropped = partial(flash_attn_func, dropout_p=0.3, causal=True)


def with_one_hot_values(device):
    """With these, the result is the weights after dropout."""
    q, k, _ = leaves(device, 32, batch=1)
    v = torch.eye(32, device=q.device, dtype=q.dtype)[None, :, None].repeat(1, 1, 2, 1)
    return q, k, v.requires_grad_()


def assert_shares_dropout(weights, gradient):
    """`gradient` is that of the weights' sum, for the values."""
    totals = weights.double().sum(1).unflatten(1, (2, 2)).sum(2)
    assert_near(gradient[..., 0], totals.mT, weights.dtype)


@also_on_gpu
@pytest.mark.parametrize("how", ["reentrant", "plain", "compiled"])
def test_checkpointing_draws_the_same_dropout_again(device, how):
    def function(*inputs):
        return checkpoint(dropped, *inputs, use_reentrant=how == "reentrant")

    q, k, v = with_one_hot_values(device)
    weights = (compiled(function)[0] if how == "compiled" else function)(q, k, v)
    weights.sum().backward()
    assert_shares_dropout(weights, v.grad)


def test_selective_checkpointing_can_keep_attention(device):
    import attile.operators  # noqa: F401

    keep = partial(create_selective_checkpoint_contexts, [torch.ops.attile.call.default])

    def function(*inputs):
        return checkpoint(dropped, *inputs, use_reentrant=False, context_fn=keep)

    with Operators() as seen:
        with_gradients(function, leaves(device, 20))
    assert ["backward" in args[0] for _, args in seen.calls] == [False, True]
    assert_same(function, dropped, leaves(device, 20))


@also_on_gpu
@pytest.mark.parametrize("is_compiled", [False, True])
def test_autocast(device, is_compiled):
    def function(*inputs):
        with torch.autocast(device.memory, torch.bfloat16):
            return flash_attn_func(*inputs, causal=True)

    inputs = [t.detach().float().requires_grad_() for t in leaves(device, 20)]
    actual = with_gradients(compiled(function)[0] if is_compiled else function, inputs)
    assert [t.dtype for t in actual] == [torch.bfloat16] + [torch.float32] * 3
    expected = with_gradients(function, [t.bfloat16() for t in inputs])
    for pair in zip(actual, expected, strict=True):
        assert_near(*pair, torch.bfloat16)


@pytest.mark.devices("cuda")
def test_each_replay_draws_a_dropout_that_its_backward_pass_shares(device):
    q, k, v = with_one_hot_values(device)
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())

    def step():
        weights = dropped(q, k, v)
        return weights.detach(), torch.autograd.grad(weights.sum(), (q, k, v))[2]

    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        weights, gradient = step()
    masks = []
    for _ in range(2):
        graph.replay()
        masks.append(weights == 0)
        assert_shares_dropout(weights, gradient)
    assert not torch.equal(*masks)
