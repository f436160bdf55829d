"""One process of test_distributed.py: its part of each result against the whole in float64."""

import sys

import pytest
import torch
import torch.distributed as dist

import attile
from attile.distributed import attend_by_exchange, attend_by_gathering, shard, unshard
from reference import attention
from standins import assert_near

HEADS = 4


def check(attend, groups, length, device):
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    torch.manual_seed(0)
    q, k, v, seed = (
        torch.randn(2, heads, length, 32).to(device, dtype)
        for heads in (HEADS, groups, groups, HEADS)
    )
    table = torch.randn(HEADS, length).to(device).requires_grad_()
    parts = [shard(t).requires_grad_() for t in (q, k, v)]
    assert torch.equal(unshard(parts[0]), q)
    out = attend(
        *parts,
        score_mod=lambda s, b, h, i, j: s + table[h, i - j],
        mask_mod=lambda b, h, i, j: (j <= i) & (i - j < 9 * (h + b + 1)),
    )

    wholes = [t.detach().double().requires_grad_() for t in (q, k, v, table)]
    b, h, i, j = torch.meshgrid(
        *(torch.arange(n, device=device) for n in (2, HEADS, length, length)), indexing="ij"
    )
    expected = attention(
        *(t.transpose(1, 2) for t in wholes[:3]),
        bias=wholes[3][h, i - j],
        keep=(j <= i) & (i - j < 9 * (h + b + 1)),
    ).out.transpose(1, 2)
    assert_near(out, shard(expected), dtype)
    out.backward(shard(seed))
    expected.backward(seed.double())
    for part, whole in zip(parts, wholes[:3], strict=True):
        assert_near(part.grad, shard(whole.grad), dtype, "a gradient")
    dist.all_reduce(table.grad)
    assert_near(table.grad, wholes[3].grad, dtype, "the table's gradient")


def main(device):
    # NCCL refuses processes that share a GPU.
    dist.init_process_group("gloo")
    for attend in (attend_by_gathering, attend_by_exchange):
        for groups in (2,) if device == "cuda" else (HEADS, 2):
            check(attend, groups, 1000 if device == "cuda" else 40, device)
    with pytest.raises(attile.Error, match="equal chunks"):
        shard(torch.zeros(1, 1, 7))
    with pytest.raises(attile.Error, match="cannot be shared"):
        attend_by_exchange(*torch.zeros(3, 1, 3, 4, 8))
    print(f"rank {dist.get_rank()} passed")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
