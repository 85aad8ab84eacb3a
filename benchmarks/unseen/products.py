"""Draws linear layers, matrix products of every shape, and attention."""

import math
from random import Random

import torch
import torch.nn.functional as F

from unseen.layers import FEATURES, Start, function, module, usual_size


def linear(random: Random, elements: float) -> Start:
    features, results = random.choice(FEATURES), random.choice((10, *FEATURES))
    tokens = random.choice(((), (), (), (), (77,), (197,), (512,)))
    count = elements / max(features, results)
    if features * results >= elements / 2:  # The weights are large enough for any batch.
        count = random.choice((1, 16, 128, 128, 1024, 1024, 2048))
    leading = (usual_size(random, count / math.prod(tokens)), *tokens)
    count = math.prod(leading)
    layer = module("Linear", features, results, inputs=((*leading, features),))
    return Start(layer, max(count, features) * results, 2 * count * features * results)


def scores(random: Random, elements: float) -> Start:
    length, depth = random.choice((49, 197, 256, 512, 1000, 2048)), random.choice((32, 64, 80, 256))
    shape = (usual_size(random, elements / length / max(length, depth)), length, depth)
    layer = function("a @ b.mT / sqrt(depth)", lambda a, b: a @ b.mT / depth**0.5, shape, shape)
    return Start(layer, shape[0] * length**2, 2 * math.prod(shape) * length)


def _matmul(random: Random, m: int, n: int, k: int, batch: tuple[int, ...] = ()) -> Start:
    form = random.choice(("a @ b", "a @ b", "a @ b", "a @ b.mT", "a.mT @ b", "a.mT @ b.mT"))
    turns_a, turns_b = form.startswith("a.mT"), form.endswith("b.mT")
    a, b = (k, m) if turns_a else (m, k), (n, k) if turns_b else (k, n)
    layer = function(
        form,
        lambda a, b: (a.mT if turns_a else a) @ (b.mT if turns_b else b),
        (*batch, *a),
        (*batch, *b) if random.random() < 0.7 else b,
    )
    return Start(layer, math.prod(batch) * m * n, 2 * math.prod(batch) * m * n * k)


def matmul(random: Random, elements: float) -> Start:
    """Its sides are within a factor of 8 of each other, and sometimes all odd."""
    is_odd = random.random() < 0.3
    sides = (elements**0.5 * random.choice((1, 1, 1, 0.5, 0.25, 0.125)) for _ in range(3))
    return _matmul(
        random, *(int(side) | 1 if is_odd else usual_size(random, side) for side in sides)
    )


def batched_matmul(random: Random, elements: float) -> Start:
    m, n, k = (random.choice((32, 64, 100, 128, 256, 512, 768, 1024, 2048)) for _ in range(3))
    return _matmul(random, m, n, k, (usual_size(random, elements / max(m * n, m * k, k * n)),))


def thin_matmul(random: Random, elements: float) -> Start:
    """One side is short and two are long, or one is very long and two are short."""
    short = random.choice((4, 16, 20, 32, 64, 128, 256))
    sides = [short, *[usual_size(random, elements**0.5)] * 2]
    if random.random() < 0.5:
        sides = [short, random.choice((short, 64, 256)), usual_size(random, elements / 256)]
    return _matmul(random, *random.sample(sides, 3))


def matrix_vector(random: Random, elements: float) -> Start:
    m = random.choice((256, 1000, 2048, 4096, 16384, 100000))
    k = usual_size(random, elements / m)
    shapes = random.choice((((m, k), (k,)), ((m, k), (k, 1)), ((m,), (m, k))))
    return Start(function("a @ b", torch.matmul, *shapes))


def structured_matmul(random: Random, elements: float) -> Start:
    n = usual_size(random, elements**0.5)
    layer = random.choice(
        [
            function("tril(a @ b)", lambda a, b: (a @ b).tril(), (n, n), (n, n)),
            function("triu(a) @ triu(b)", lambda a, b: a.triu() @ b.triu(), (n, n), (n, n)),
            function("tril(a) @ b", lambda a, b: a.tril() @ b, (n, n), (n, n)),
            function("diag(a) @ b", lambda a, b: a.diag() @ b, (n,), (n, n)),
            function("a @ a.mT", lambda a: a @ a.mT, (n, n)),
        ]
    )
    return Start(layer, flops=2 * n**3)


def attention(random: Random, elements: float) -> Start:
    """`elements` is the number of scores, which the float64 check stores."""
    heads, depth = random.choice((4, 8, 12, 16, 32)), random.choice((32, 64, 64, 80, 128, 256, 512))
    length = random.choice((128, 197, 256, 512, 577, 1024, 2048, 4096))
    batch = usual_size(random, elements / heads / length / max(length, depth))
    shapes = [(batch, heads, length, depth)] * 3
    fused = F.scaled_dot_product_attention
    description, work = random.choice(
        [
            ("attention", fused),
            ("causal attention", lambda q, k, v: fused(q, k, v, is_causal=True)),
            ("softmax(q @ k.mT) @ v", lambda q, k, v: (q @ k.mT / depth**0.5).softmax(-1) @ v),
        ]
    )
    count = batch * heads * length**2
    return Start(function(description, work, *shapes), count, 8 * count * depth)
