"""Attention over a paged cache or over packed sequences reads only what a query sees."""

import pytest
from eager import assert_equal, on, torch

import tilewright as tw

F = torch.nn.functional
PAGE, LONGEST = 16, 128


def paged(q, keys, values, table, lengths):
    """The queries are the last tokens of their sequences."""
    at = lengths[:, None, None, None] + torch.arange(-q.shape[2], 0, device=q.device)[:, None]
    k, v = (cache[table].flatten(1, 2).transpose(1, 2) for cache in (keys, values))
    is_seen = torch.arange(LONGEST, device=q.device) <= at
    return F.scaled_dot_product_attention(q, k, v, is_seen, enable_gqa=True)


@pytest.mark.parametrize("queries", [1, 3])
def test_what_is_past_a_sequence_may_be_anything(queries, import_target):
    q, lengths = torch.randn(3, 4, queries, 64).half(), torch.tensor([128, 5, 70])
    keys, values = (torch.randn(24, PAGE, 2, 64).half() for _ in range(2))
    table = torch.randperm(24).view(3, -1).int()
    inputs = q, keys, values, table, lengths
    wanted = paged(*(it.float() if it.is_floating_point() else it for it in inputs))
    library = tw.build(tw.from_torch(paged, inputs), target=import_target)

    is_dead = (torch.arange(LONGEST) >= lengths[:, None]).view(3, -1, PAGE)
    for cache in (keys, values):
        cache[table] = cache[table].masked_fill(is_dead[..., None, None], torch.nan)
    table[1, 1:], table[2, 5:] = -1, 2**31 - 1
    assert_equal(library(*on(import_target, inputs)), wanted, 3e-3)
    table[2, 4] = 24
    with pytest.raises(tw.ArgumentError, match="(keys|values) is out of range"):
        library(*on(import_target, inputs))


def packed(q, k, v, starts):
    at = torch.arange(len(q), device=q.device)
    first = starts[torch.searchsorted(starts, at, right=True) - 1]
    is_seen = (first[:, None] <= at) & (at <= at[:, None])
    heads = (it.transpose(0, 1)[None] for it in (q, k, v))
    return F.scaled_dot_product_attention(*heads, is_seen)[0].transpose(0, 1)


def test_packed_sequences_skip_the_sequences_before(hopper_target):
    q, k, v = (torch.randn(832, 1, 64).half() for _ in range(3))
    starts = torch.tensor([0, 3, 500, 768, 800, 832])
    wanted = packed(q.float(), k.float(), v.float(), starts)
    library = tw.build(tw.from_torch(packed, (q, k, v, starts)), target=hopper_target)
    assert_equal(library(*on(hopper_target, (q, k, v, starts))), wanted, 3e-3)
    v[:256] = torch.nan
    assert_equal(library(*on(hopper_target, (q, k, v, starts)))[768:], wanted[768:], 3e-3)
