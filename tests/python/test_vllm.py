"""The back end inside vLLM's own attention layer. Needs `pip install '.[vllm]'`, but no model."""

import itertools
import pkgutil
import tomllib
from pathlib import Path

import pytest
import torch

from caches import each_sequence
from standins import assert_near

pytest.importorskip("vllm")

from vllm.config import CacheConfig, DeviceConfig, VllmConfig, set_current_vllm_config
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.attention import Attention
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.attention.backend import CommonAttentionMetadata
from vllm.v1.attention.backends.registry import AttentionBackendEnum

HEADS, GROUPS, SIZE, PAGE = 4, 2, 64, 16


@pytest.fixture(scope="module")
def backend():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    pkgutil.resolve_name(project["entry-points"]["vllm.general_plugins"]["attile"])()
    return AttentionBackendEnum.CUSTOM.get_class()


class Engine:
    """Does for one layer what vLLM's model runner does."""

    def __init__(self, backend, device, cache_dtype="auto", **options):
        self.device = device
        cache = CacheConfig(block_size=PAGE, cache_dtype=cache_dtype)
        self.config = VllmConfig(cache_config=cache, device_config=DeviceConfig(device.memory))
        with set_current_vllm_config(self.config), set_default_torch_dtype(torch.bfloat16):
            self.layer = Attention(
                *(HEADS, SIZE, SIZE**-0.5, GROUPS),
                cache_config=cache,
                prefix="layer",
                attn_backend=backend,
                **options,
            ).to(device.memory)
            shape = backend.get_kv_cache_shape(24, PAGE, GROUPS, SIZE)
            order = backend.get_kv_cache_stride_order()
        # All ones are NaN in every type.
        memory = torch.full([shape[dim] for dim in order], -1, device=device.memory)
        memory = memory.short().view(torch.bfloat16) if cache_dtype == "auto" else memory.byte()
        self.layer.kv_cache = memory.permute([order.index(dim) for dim in range(4)])
        self.table = torch.randperm(24, device=device.memory).int().view(3, 8)
        self.builder = backend.get_builder_cls()(None, ["layer"], self.config, device.memory)

    def step(self, inputs, before, after):
        """Runs the positions from `before` up to `after` of each sequence, and two of padding."""
        places = [(b, j) for b in range(3) for j in range(before[b], after[b])]
        b, j = torch.tensor([*places, (0, 0), (0, 0)], device=self.device.memory).T
        slots = self.table[b, j // PAGE] * PAGE + j % PAGE
        slots[-2:] = -1
        counts = [y - x for x, y in zip(before, after, strict=True)]
        starts = self.device.ints([*itertools.accumulate(counts, initial=0)])
        batch = CommonAttentionMetadata(
            *(starts, starts.cpu(), self.device.ints(after), 3, len(slots)),
            *(max(counts), max(after), self.table, slots),
        )
        metadata = {"layer": self.builder.build(0, batch)}
        with set_forward_context(metadata, self.config, slot_mapping={"layer": slots}):
            out = self.layer(*(t[b, j].flatten(1) for t in inputs))
        return out[:-2].view(-1, HEADS, SIZE)


def check_steps(engine, inputs, seen, options=lambda b, m, n: {}, tolerance=torch.bfloat16):
    """Prefill, then a mixed batch, then decoding. `seen` is what the kernels make of the inputs."""
    for before, after in itertools.pairwise([[0, 0, 0], [70, 5, 0], [71, 90, 3], [72, 91, 4]]):
        queries = [q[x:y] for q, x, y in zip(seen[0], before, after, strict=True)]
        expected = each_sequence(queries, *seen[1:], after, options, causal=True)
        assert_near(engine.step(inputs, before, after), expected.out, tolerance)


def test_prefill_and_decode(backend, routed):
    inputs = routed.qkv(128, 128, batch=3, heads=HEADS, groups=GROUPS, d=SIZE)
    check_steps(Engine(backend, routed), inputs, inputs)


@pytest.mark.devices("cpu", "cuda")
def test_a_window_a_cap_and_slopes(backend, routed):
    slopes = [0.5, 0.1, 0.02, 0]
    engine = Engine(
        backend, routed, alibi_slopes=slopes, logits_soft_cap=2.0, per_layer_sliding_window=20
    )

    def options(b, m, n):
        own, j = (torch.arange(first, n, device=routed.memory) for first in (n - m, 0))
        distance = own[:, None] - j
        bias = -torch.tensor(slopes, device=routed.memory)[:, None, None] * distance
        bias = bias.masked_fill(distance >= 20, -torch.inf)
        return {"score": lambda s: 2 * torch.tanh(s / 2) + bias}

    inputs = routed.qkv(128, 128, batch=3, heads=HEADS, groups=GROUPS, d=SIZE)
    check_steps(engine, inputs, inputs, options)


@pytest.mark.devices("cpu", "cuda")
def test_an_8_bit_cache(backend, routed):
    engine = Engine(backend, routed, cache_dtype="fp8")
    engine.layer._k_scale.fill_(0.25)
    engine.layer._v_scale.fill_(4)
    q, k, v = inputs = routed.qkv(128, 128, batch=3, heads=HEADS, groups=GROUPS, d=SIZE)
    k, v = ((t / x).to(torch.float8_e4m3fn).double() * x for t, x in ((k, 0.25), (v, 4)))
    check_steps(engine, inputs, (q, k, v))


@pytest.mark.devices("cpu")
def test_an_encoder_has_no_cache_and_no_mask(backend, routed):
    engine, lengths = Engine(backend, routed, attn_type="encoder_only"), [30, 0, 7]
    q, k, v = routed.qkv(32, 32, batch=3, heads=HEADS, groups=GROUPS, d=SIZE)
    expected = each_sequence([q[b, :n] for b, n in enumerate(lengths)], k, v, lengths)
    assert_near(engine.step((q, k, v), [0, 0, 0], lengths), expected.out, q.dtype)


def test_vllm_accepts_what_the_back_end_does_and_no_more(backend):
    def objections(**changes):
        features = dict.fromkeys(("use_mla", "use_sparse", "use_mm_prefix"), False)
        return backend.validate_configuration(
            *(72, torch.float16, "fp8", 1),
            has_sink=True,
            use_per_head_quant_scales=True,
            device_capability=(9, 0),
            attn_type="decoder",
            has_sliding_window=True,
            use_batch_invariant=True,
            **features | changes,
        )

    assert objections() == []
    assert objections(use_mla=True) == ["MLA not supported"]
