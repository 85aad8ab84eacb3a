"""Seeded programs as people write and benchmark them.

A third are one op. The others are a convolution, a transposed convolution or a product, followed by
two to five usual layers. Seeds from 1000 up are kept for measurement: do not develop on them.
"""

import math
from functools import partial
from random import Random

import torch

from unseen import products, single_ops
from unseen.convolutions import convolutions
from unseen.followers import followers
from unseen.layers import Chain, Start, Starter
from unseen.program import Program

SMALL, LARGE, MOST_ELEMENTS = 2.5e5, 2.4e7, 2.7e8
MOST_FLOPS = 4e11  # About 2 ms of TF32 on an H100.

SINGLE_OPS: dict[Starter, float] = {
    products.matmul: 5,
    products.batched_matmul: 3,
    products.thin_matmul: 4,
    products.matrix_vector: 2,
    products.structured_matmul: 3,
    products.attention: 4,
    single_ops.activation: 7,
    single_ops.softmax: 3,
    single_ops.norm: 11,
    single_ops.pool: 8,
    single_ops.reduction: 9,
    single_ops.loss: 7,
}


def _starter(random: Random, is_alone: bool) -> Starter:
    if random.random() < (0.35 if is_alone else 0.66):
        return convolutions(random, is_transposed=random.random() < 0.5, is_alone=is_alone)
    if is_alone:
        return random.choices([*SINGLE_OPS], [*SINGLE_OPS.values()])[0]
    return products.linear if random.random() < 0.88 else products.scores


def _start(random: Random, is_alone: bool) -> Start:
    """Draws sizes until the largest tensor is as large as was wanted, and the call is short."""
    starter = _starter(random, is_alone)
    least, most = (SMALL, LARGE) if random.random() < 0.15 else (LARGE, MOST_ELEMENTS)
    wanted = math.exp(random.uniform(math.log(least), math.log(most)))
    while True:
        start = starter(random, wanted)
        if wanted / 2 <= start.elements <= min(2 * wanted, MOST_ELEMENTS):
            if start.flops <= MOST_FLOPS:
                return start
            wanted = max(SMALL, wanted * 0.95)  # A square matmul cannot be both large and quick.


def generated(seed: int) -> Program:
    random = Random(seed)
    is_alone = random.random() < 1 / 3
    start = _start(random, is_alone)
    layers = [start.layer]
    if not is_alone:
        count = random.choice((2, 2, 3, 3, 4, 5))
        layers += followers(random, start.layer.result_shape(), start.channel, count)
    shapes = tuple(shape for layer in layers for shape in layer.inputs)
    is_plain = random.random() < 0.7
    dtypes = [torch.float32] * is_plain or [torch.float32, *[torch.float16, torch.bfloat16] * 2]
    dtype = random.choice(dtypes)
    is_image = start.channel == 1 and len(shapes[0]) > 3
    is_channels_last = (
        is_image and not is_plain and (dtype == torch.float32 or random.random() < 0.5)
    )
    form = str(dtype).removeprefix("torch.") + ", ".join(str([*shape]) for shape in shapes)
    words = [form + " channels last" * is_channels_last, *(layer.description for layer in layers)]
    description = "; ".join(words)
    return Program(
        partial(Chain, layers), shapes, dtype, is_channels_last, description, start.draws
    )
