"""Draws convolutions and transposed convolutions of every style."""

import math
from functools import partial
from random import Random
from typing import Any

from unseen.layers import CHANNELS, Start, Starter, module, positions, usual_size
from unseen.program import Shape

DEPTHWISE_SLOWDOWN = 16  # A depthwise convolution has no use for tensor cores.


def _kernel(random: Random, rank: int, is_transposed: bool) -> Shape:
    sizes = (2, 3, 3, 3, 3, 4, 4, 5) if is_transposed else (3, 3, 3, 3, 3, 4, 5, 5, 7)
    if rank > 1 and random.random() < 0.15:
        return tuple(random.choice((1, 3, 3, 5, 7)) for _ in range(rank))
    return (random.choice((*sizes, 11) if rank < 3 and not is_transposed else sizes),) * rank


def _short(sizes: Shape) -> int | Shape:
    return sizes[0] if len(set(sizes)) == 1 else sizes


def _draw(random: Random, elements: float, rank: int, style: str, is_transposed: bool) -> Start:
    is_first_layer = style != "depthwise" and random.random() < (0.1 if is_transposed else 0.25)
    channels = random.choice((1, 3, 3, 3, 4)) if is_first_layer else random.choice(CHANNELS)
    nearby = [count for count in CHANNELS if channels / 4 <= count <= max(128, 4 * channels)]
    results = 3 if is_transposed and random.random() < 0.05 else random.choice(nearby)
    kernel = (1,) * rank if style == "pointwise" else _kernel(random, rank, is_transposed)
    stride = random.choice((1, 1, 2, 2, 2, 2, 3) if is_transposed else (1, 1, 1, 1, 1, 2, 2, 3))
    stride = 4 if kernel[0] == 11 and stride == 3 else min(stride, max(kernel) + 1)
    dilation = random.choice((2, 2, 3, 4)) if style == "dilated" else 1
    is_padded = random.random() < 0.6
    padding = tuple((size - 1) // 2 * dilation * is_padded for size in kernel)
    extra = random.randrange(stride) if is_transposed else 0
    groups = 1
    if style == "depthwise":
        groups, results = channels, channels * random.choice((1, 1, 1, 2))
    elif style == "grouped":
        groups = math.gcd(channels, results, random.choice((2, 4, 8, 32)))

    reaches = [(size - 1) * dilation + 1 for size in kernel]
    sides = tuple(map(max, positions(random, rank), reaches))
    result_sides = [
        (side - 1) * stride + reach - 2 * pad + extra
        if is_transposed
        else (side + 2 * pad - reach) // stride + 1
        for side, reach, pad in zip(sides, reaches, padding, strict=True)
    ]
    largest = max(channels * math.prod(sides), results * math.prod(result_sides))
    batch = usual_size(random, min(512, elements / largest))

    # Tensor cores pad thin convolutions.
    pairs = max(channels // groups, 8) * max(results // groups, 32) * groups
    pairs = DEPTHWISE_SLOWDOWN * results if style == "depthwise" else pairs
    taps = math.prod(kernel) * math.prod(sides if is_transposed else result_sides)
    if taps * max(channels, results) > 1e9:  # The float64 check unfolds a whole sample.
        pairs = math.inf

    chosen = {"stride": stride, "padding": _short(padding), "output_padding": extra}
    chosen |= {"dilation": dilation, "groups": groups, "bias": random.random() < 0.7}
    defaults = {"padding": 0, "output_padding": 0}
    settings: dict[str, Any] = {k: v for k, v in chosen.items() if v != defaults.get(k, 1)}
    kind = f"ConvTranspose{rank}d" if is_transposed else f"Conv{rank}d"
    inputs = ((batch, channels, *sides),)
    layer = module(kind, channels, results, _short(kernel), inputs=inputs, **settings)
    return Start(layer, batch * largest, 2 * batch * taps * pairs, channel=1)


def convolutions(random: Random, is_transposed: bool, is_alone: bool) -> Starter:
    """Fixes the rank and the style, so that those which seldom fit are no rarer than the others."""
    rank = random.choice((1, 2, 2, 2, 3, 3, 3) if is_transposed else (1, 2, 2, 2, 2, 3, 3))
    unusual = ["grouped", "dilated"] + ([] if is_transposed else ["depthwise", "pointwise"])
    style = random.choice(unusual) if random.random() < (0.55 if is_alone else 0.25) else "plain"
    return partial(_draw, rank=rank, style=style, is_transposed=is_transposed)
