"""The pictures of masks in `explain`, against the masks themselves."""

import pytest
import torch

import attile

TILE = 64


def explain(mask, m, n, *tables):
    names = "".join(f", t{number}" for number in range(len(tables)))
    kernel = attile.compile(f"""
        from attile.kernels.attention import attend
        @kernel
        def masked(q, k, v{names}):
            return attend(q, k, v, mask=lambda b, h, i, j: {mask})
    """).masked.with_options(schedule=f"i={TILE},j={TILE},warpgroups=1", device="emulator")
    q, k = (torch.empty(1, length, 1, 16, dtype=torch.bfloat16) for length in (m, n))
    return str(kernel.explain(q, k, k, *tables))


def picture_in(text):
    return text.split(" full (#)")[1].split("\n", 1)[1].split()


def picture_of(keep):
    return [
        "".join("#" if tile.all() else "+" if tile.any() else "." for tile in row.split(TILE, 1))
        for row in keep.split(TILE)
    ]


@pytest.mark.parametrize("mask", ["j <= i", "(j <= i + 100) & (j > i - 200)"])
def test_the_picture_and_the_shares_are_those_of_the_mask(mask):
    i, j = torch.arange(512)[:, None], torch.arange(640)
    expected = picture_of(eval(mask, {"i": i, "j": j}))
    text = explain(mask, 512, 640)
    assert picture_in(text) == expected
    assert f" {100 * ''.join(expected).count('.') / 80:.1f}% skipped" in text
    assert "sample" not in text


def test_a_loaded_bound_is_read():
    text = explain("j < t0[b]", 64, 320, torch.tensor([150], dtype=torch.int32))
    assert picture_in(text) == ["##+.."]


def test_a_mask_that_the_compiler_cannot_decide_is_partial_everywhere():
    assert picture_in(explain("tanh(i - j) * 3 > 1", 128, 192)) == ["+++"]


def test_a_long_sequence_is_sampled():
    text = explain("j <= i", 1 << 17, 1 << 17)
    picture = picture_in(text)
    assert "50.0% skipped" in text or "49.9% skipped" in text
    assert "sample" in text
    assert len(picture) == 32
    assert {len(row) for row in picture} == {64}
    assert picture[16].startswith("#" * 31)
    assert picture[16].endswith("." * 30)
