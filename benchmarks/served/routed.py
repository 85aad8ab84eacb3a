"""Work that data directs: mixtures of experts, paged and packed attention, and sampling."""

import itertools
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from served.case import Case, Maker

normal = partial(torch.randn, dtype=torch.bfloat16)
DEPTH, PAGE = 128, 16


def _by_a_loop(x: Tensor, w: Tensor, ends: Tensor) -> Tensor:
    parts = x.tensor_split(ends[:-1].tolist())
    return torch.cat([rows @ matrix for rows, matrix in zip(parts, w, strict=True)])


def experts(tokens: int, count: int = 64, width: int = 2048, hidden: int = 768) -> Case:
    """A whole layer, which sends each token to four experts."""
    chosen = 4

    def layer(grouped: Callable[..., Tensor], x: Tensor, *weights: Tensor) -> Tensor:
        router, up, down = weights
        share, expert = F.linear(x.float(), router.float()).softmax(-1).topk(chosen)
        expert, order = expert.flatten().sort(stable=True)
        ends = torch.searchsorted(expert, torch.arange(count, device=x.device), right=True).int()
        gate, value = grouped(x[order // chosen], up.mT, ends).chunk(2, -1)
        out = grouped(F.silu(gate) * value, down.mT, ends)[order.argsort()]
        return (out.view(tokens, chosen, width) * share[..., None]).sum(1).to(x.dtype)

    shapes = (count, width), (count, 2 * hidden, width), (count, width, hidden)
    inputs = normal(tokens, width), *(normal(shape) / shape[-1] ** 0.5 for shape in shapes)
    used = count * (1 - (1 - chosen / count) ** tokens)
    return Case(
        lambda *inputs: layer(torch._grouped_mm, *inputs),
        inputs,
        weights=3,
        exact=lambda: layer(_by_a_loop, *(it.double() for it in inputs)),
        flops=6 * tokens * chosen * width * hidden,
        least_bytes=int(used * 6 * width * hidden),
    )


def paged_decode(batch: int, longest: int) -> Case:
    """Each sequence has one query of 32 heads, on 8 heads of keys in shuffled pages."""
    pages = batch * longest // PAGE
    q, (keys, values) = normal(batch, 32, 1, DEPTH), (normal(pages, PAGE, 8, DEPTH) for _ in "kv")
    table = torch.randperm(pages).view(batch, -1).int()
    lengths = torch.linspace(longest, longest // 4, batch).int()

    def attend(q: Tensor, keys: Tensor, values: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
        k, v = (cache[table].flatten(1, 2).transpose(1, 2) for cache in (keys, values))
        is_seen = torch.arange(longest, device=q.device) < lengths[:, None, None, None]
        return F.scaled_dot_product_attention(q, k, v, is_seen, enable_gqa=True)

    def exact(b: int) -> Tensor:
        own = torch.arange(table.shape[1], device=q.device)[None]
        pages = (cache[table[b]].double() for cache in (keys, values))
        return attend(q[b, None].double(), *pages, own, lengths[b, None])

    unpaged = [cache[table].flatten(0, 2) for cache in (keys, values)]
    starts = torch.arange(batch + 1).int()
    flash = q[:, :, 0], *unpaged, starts, starts * longest, 1, longest, 0.0, False, False
    return Case(
        attend,
        (q, keys, values, table, lengths),
        exact=lambda: torch.cat([exact(b) for b in range(batch)]),
        peers={"flash_not_paged": partial(_flash, *flash, seqused_k=lengths)},
        least_bytes=int(lengths.sum()) * 2 * 8 * DEPTH * 2,
    )


def _flash(*arguments: object, **options: Tensor) -> Tensor:
    return torch.ops.aten._flash_attention_forward(*arguments, **options)[0]


def packed_prefill(count: int, heads: int) -> Case:
    """Causal sequences of 128, 256 and so on tokens lie end to end."""
    lengths = [128 * n for n in range(1, count + 1)]
    starts = torch.tensor([0, *itertools.accumulate(lengths)]).int()
    q, k, v = (normal(sum(lengths), heads, DEPTH) for _ in range(3))

    def attend(q: Tensor, k: Tensor, v: Tensor, starts: Tensor) -> Tensor:
        at = torch.arange(len(q), device=q.device)
        first = starts[torch.searchsorted(starts, at, right=True) - 1]
        is_seen = (first[:, None] <= at) & (at <= at[:, None])
        by_head = (it.transpose(0, 1)[None] for it in (q, k, v))
        return F.scaled_dot_product_attention(*by_head, is_seen)[0].transpose(0, 1)

    def exact() -> Tensor:
        sequences = zip(*(it.double().split(lengths) for it in (q, k, v)), strict=True)
        return torch.cat([attend(*each, starts[:1]) for each in sequences])

    flash = q, k, v, starts, starts, lengths[-1], lengths[-1], 0.0, True, False
    return Case(
        attend,
        (q, k, v, starts),
        exact=exact,
        peers={"flash_varlen": partial(_flash, *flash)},
        flops=2 * heads * DEPTH * sum(n * n for n in lengths),
    )


def nucleus_sampling(batch: int, vocabulary: int) -> Case:
    """Each draw is in the middle of one of the likeliest tokens, so rounding changes no token."""

    def sample(logits: Tensor, uniform: Tensor) -> Tensor:
        chance, token = logits.softmax(-1).sort(descending=True, stable=True)
        total = chance.cumsum(-1)
        kept = torch.where(total - chance < 0.9, total, 0).amax(-1, keepdim=True)
        return token.gather(-1, (total < uniform * kept).sum(-1, keepdim=True))

    logits = torch.randn(batch, vocabulary) * 3
    best = logits.softmax(-1).topk(2).values
    return Case(sample, (logits, (best[:, :1] + best[:, 1:] / 2) / 0.9))


ROUTED: dict[str, Maker] = {
    "experts_8192": lambda tiny: experts(24, 8, 64, 64) if tiny else experts(8192),
    "experts_16": lambda tiny: experts(2, 8, 64, 64) if tiny else experts(16),
    "paged_decode_64": lambda tiny: paged_decode(3, 64) if tiny else paged_decode(64, 4096),
    "paged_decode_2": lambda tiny: paged_decode(2, 64 if tiny else 32768),
    "packed_prefill": lambda tiny: packed_prefill(2, 1) if tiny else packed_prefill(16, 16),
    "nucleus_sampling": lambda tiny: nucleus_sampling(*((2, 500) if tiny else (32, 128256))),
}
