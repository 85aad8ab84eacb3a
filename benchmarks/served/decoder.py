"""Steps of a language model with a cache of keys and values, at the sizes of Llama 3.2 1B."""

from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from served.case import Case, Maker

normal = partial(torch.randn, dtype=torch.bfloat16)
DEPTH = 64


class Sizes(NamedTuple):
    layers: int = 16
    heads: int = 32
    key_heads: int = 8
    hidden: int = 8192
    vocabulary: int = 128256
    room: int = 4096


TINY = Sizes(layers=1, heads=2, key_heads=1, hidden=64, vocabulary=96, room=32)


def _rotated(x: Tensor, angles: Tensor) -> Tensor:
    low, high = x.to(angles.dtype).chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat((low * cos - high * sin, high * cos + low * sin), -1).to(x.dtype)


def _normalised(x: Tensor, scale: Tensor) -> Tensor:
    return F.rms_norm(x, scale.shape, scale, 1e-5)


def _logits(sizes: Sizes, ids: Tensor, positions: Tensor, *tensors: Tensor) -> Tensor:
    """`tensors` are the caches, then the layers' weights, the last norm and the embeddings."""
    caches, (*weights, last_norm, tokens) = tensors[: 2 * sizes.layers], tensors[2 * sizes.layers :]
    real = torch.promote_types(tokens.dtype, torch.float32)
    exponents = torch.arange(0, DEPTH, 2, device=ids.device, dtype=real) / DEPTH
    angles = positions[:, None] * 5e5**-exponents
    is_seen = torch.arange(sizes.room, device=ids.device) <= positions[:, None]
    x = F.embedding(ids, tokens)
    for n in range(sizes.layers):
        keys, values = caches[2 * n : 2 * n + 2]
        first_norm, second_norm, qkv, out, up, down = weights[6 * n : 6 * n + 6]
        heads = F.linear(_normalised(x, first_norm), qkv).unflatten(-1, (-1, DEPTH)).transpose(1, 2)
        q, k, v = heads.split((sizes.heads, sizes.key_heads, sizes.key_heads), 1)
        keys[:, :, positions], values[:, :, positions] = _rotated(k, angles), v
        q = _rotated(q, angles)
        mixed = F.scaled_dot_product_attention(q, keys, values, is_seen, enable_gqa=True)
        x = x + F.linear(mixed.transpose(1, 2).flatten(2), out)
        gate, value = F.linear(_normalised(x, second_norm), up).chunk(2, -1)
        x = x + F.linear(F.silu(gate) * value, down)
    return F.linear(_normalised(x[:, -1], last_norm), tokens)


def step(batch: int, first: int, count: int, sizes: Sizes) -> Case:
    """Appends `count` tokens from position `first` on. Every call writes the same slots."""
    width = sizes.heads * DEPTH
    projected = width + 2 * sizes.key_heads * DEPTH
    layer = (projected, width), (width, width), (2 * sizes.hidden, width), (width, sizes.hidden)
    weights = []
    for _ in range(sizes.layers):
        weights += [1 + normal(width) / 8, 1 + normal(width) / 8]
        weights += [normal(shape) / shape[1] ** 0.5 for shape in layer]
    in_layers = sum(it.numel() for it in weights)
    weights += [1 + normal(width) / 8, normal(sizes.vocabulary, width)]
    caches = [normal(batch, sizes.key_heads, sizes.room, DEPTH) for _ in range(2 * sizes.layers)]
    ids = torch.randint(sizes.vocabulary, (batch, count))
    live = (it[:, :, : first + count] for it in caches)
    return Case(
        lambda *inputs: _logits(sizes, *inputs),
        (ids, torch.arange(first, first + count), *caches, *weights),
        weights=len(weights),
        flops=2 * batch * (count * in_layers + weights[-1].numel()),
        least_bytes=sum(it.nbytes for it in (*weights, *live)),
    )


DECODER: dict[str, Maker] = {
    "decode_1": lambda tiny: step(1, 9, 1, TINY) if tiny else step(1, 1000, 1, Sizes()),
    "decode_32": lambda tiny: step(3, 9, 1, TINY) if tiny else step(32, 1000, 1, Sizes()),
    "prefill_1024": lambda tiny: step(1, 0, 16, TINY) if tiny else step(1, 0, 1024, Sizes()),
}
