"""Head sizes from 1 to 512, for queries and keys (D) and for values (E)."""

import random

import pytest
from attile.kernels.attention import causal

from reference import assert_attention, attention

LARGEST = 512


def seeded_pairs(sizes):
    """Each size once, as D or as E."""
    shuffled = random.Random(0).sample(sizes, len(sizes))
    return list(zip(shuffled[::2], shuffled[1::2], strict=True))


USUAL = [(d, d) for d in (1, 8, 24, 32, 40, 72, 80, 96, 256, 264, 512)] + [(192, 128)]
EVERY_SIZE = seeded_pairs(range(1, LARGEST + 1))
# The copy engine takes only rows that are multiples of 16 bytes, which few of those pairs are.
ALIGNED_SIZES = seeded_pairs(range(8, LARGEST + 1, 8))
SAMPLE = USUAL + EVERY_SIZE[:3] + ALIGNED_SIZES[:3]


def check(device, m, n, d, e, **shape):
    q, k, v = device.qkv(m, n, d=d, e=e, **shape)
    # A late peak makes some rows change their shift.
    k[:, n // 2] *= 8
    assert_attention(device.run(causal, q, k, v), attention(q, k, v, causal=True))


@pytest.mark.parametrize(("d", "e"), SAMPLE)
def test_a_sample(device, d, e):
    if device.name == "cuda":
        check(device, 1100, 1300, d, e, batch=2, heads=12, groups=6)
    else:
        check(device, 70, 300, d, e)


@pytest.mark.exhaustive
@pytest.mark.devices("emulator", "cuda")
@pytest.mark.parametrize(("d", "e"), EVERY_SIZE + ALIGNED_SIZES)
def test_every_size(device, d, e):
    check(device, 70, 300, d, e)
