"""Caches whose unused parts hold NaN, and attention over the used ones."""

import torch

from reference import Attention, attention


def spoiled(cache, ends, starts=None):
    """A copy of cache [B, N, ...] with NaN outside each sequence."""
    cache = cache.clone()
    for b, end in enumerate(ends):
        cache[b, end:] = cache[b, : starts[b] if starts else 0] = torch.nan
    return cache


def paginate(caches, lengths, size):
    """Caches [B, N, ...] as shuffled pages among spare ones, and a table with -1 to spare."""
    batch, room = caches[0].shape[:2]
    width = -(-room // size)
    table = (1 + torch.randperm(batch * width, device=caches[0].device)).int().view(batch, width)
    paged = [it.new_full((batch * width + 2, size, *it.shape[2:]), torch.nan) for it in caches]
    for b, length in enumerate(lengths):
        j = torch.arange(length, device=table.device)
        for pages, cache in zip(paged, caches, strict=True):
            pages[table[b, j // size], j % size] = cache[b, :length]
        table[b, -(-length // size) :] = -1
    return *paged, table


def each_sequence(queries, k, v, lengths, options=lambda b, m, n: {}, **common):
    """`attention` of queries[b], which is [M, H, D], with its results laid end to end."""
    results = [
        attention(q[None], k[b, None, :n], v[b, None, :n], **options(b, len(q), n), **common)
        for b, (q, n) in enumerate(zip(queries, lengths, strict=True))
    ]
    out, lse, magnitude = ([it[0] for it in field] for field in zip(*results, strict=True))
    return Attention(torch.cat(out), torch.cat(lse, 1), torch.cat(magnitude))


def end_to_end(results):
    """out [B, M, H, E] and lse [B, H, M], as `each_sequence` has them."""
    out, lse = results
    return out.flatten(0, 1), lse.transpose(0, 1).flatten(1)
