"""Draws the usual layers that follow a convolution or a product."""

import math
from collections.abc import Callable
from functools import partial
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.layers import Layer, function, module
from unseen.program import Shape

ACTIVATIONS = (
    *("ReLU", "ReLU", "ReLU", "GELU", "GELU", "SiLU", "Tanh", "Tanh", "Sigmoid", "Sigmoid"),
    *("LeakyReLU", "Hardswish", "Hardtanh", "Hardsigmoid", "Mish", "ELU", "SELU", "Softplus"),
)

Follower = Callable[[Random, Shape, int], Layer | None]
"""Draws a layer for tensors of a shape, with channels along an axis. None means that none fits."""


class ByChannel(nn.Module):
    def __init__(self, combine: Callable[[Tensor, Tensor], Tensor], shape: Shape) -> None:
        super().__init__()
        self.combine, self.weight = combine, nn.Parameter(torch.randn(shape))

    def forward(self, x: Tensor) -> Tensor:
        return self.combine(x, self.weight)


def _position_axes(shape: Shape, channel: int) -> Shape:
    return tuple(range(2, len(shape))) if channel == 1 else ()


def activation(random: Random, shape: Shape, channel: int) -> Layer:
    if random.random() < 0.85:
        return module(random.choice(ACTIVATIONS))
    return random.choice(
        [
            module("GELU", approximate="tanh"),
            module("Softsign"),
            function("x * sigmoid(x)", lambda x: x * x.sigmoid()),
            function("x * tanh(softplus(x))", lambda x: x * F.softplus(x).tanh()),
            function("clamp(x, -1, 1)", lambda x: x.clamp(-1, 1)),
            function("minimum(x, 0.5)", lambda x: torch.minimum(x, x.new_full((), 0.5))),
        ]
    )


def affine(random: Random, shape: Shape, channel: int) -> Layer:
    weights = (shape[channel], *[1] * len(_position_axes(shape, channel)))
    return random.choice(
        [
            Layer("x + bias", partial(ByChannel, torch.add, weights)),
            Layer("x - bias", partial(ByChannel, torch.sub, weights)),
            Layer("x * scale", partial(ByChannel, torch.mul, weights)),
            function("x * 2", lambda x: x * 2.0),
            function("x / 3", lambda x: x / 3.0),
            function("x - 0.5", lambda x: x - 0.5),
        ]
    )


def residual(random: Random, shape: Shape, channel: int) -> Layer:
    return random.choice(
        [
            function("x + y", torch.add, shape),
            function("x + y", torch.add, shape),
            function("x + tanh(x)", lambda x: x + x.tanh()),
            function("x + x * sigmoid(x)", lambda x: x + x * x.sigmoid()),
        ]
    )


def norm(random: Random, shape: Shape, channel: int) -> Layer | None:
    width, axes = shape[channel], _position_axes(shape, channel)
    choices = []
    if shape[-1] >= 8:
        choices += [module("LayerNorm", shape[-1])]
    if channel == -1 and width >= 8:
        choices += [module("RMSNorm", width, eps=1e-6)]
    if (axes or len(shape) == 2) and math.prod(shape) >= 16 * width:
        kind = f"BatchNorm{max(len(axes), 1)}d"
        choices += [module(kind, width), module(kind, width, track_running_stats=False)]
        groups = math.gcd(width, random.choice((4, 8, 16, 32)))
        if math.prod(shape[1:]) >= 8 * groups:
            choices += [module("GroupNorm", groups, width)] * 2
    if axes and math.prod(shape[2:]) >= 16:
        choices += [module(f"InstanceNorm{len(axes)}d", width)]
    return random.choice(choices) if choices else None


def pool(random: Random, shape: Shape, channel: int) -> Layer | None:
    rank = len(_position_axes(shape, channel))
    if not rank or min(shape[2:]) < 4:
        return None
    window = random.choice(((2,), (2,), (2,), (3,), (4,), (3, 2, 1)))
    return module(f"{random.choice(('Max', 'Max', 'Avg'))}Pool{rank}d", *window)


def softmax(random: Random, shape: Shape, channel: int) -> Layer | None:
    kind = random.choice(("Softmax", "Softmax", "Softmax", "LogSoftmax"))
    return module(kind, channel) if shape[channel] > 1 else None


def concatenation(random: Random, shape: Shape, channel: int) -> Layer:
    return random.choice(
        [
            function("cat(x, relu(x))", lambda x: torch.cat((x, x.relu()), channel)),
            function("cat(x, y)", lambda x, y: torch.cat((x, y), channel), shape),
        ]
    )


def _reduction(name: str, axes: int | Shape) -> Layer:
    return function(f"{name}({axes})", lambda x: getattr(x, name)(axes, keepdim=True))


def extremum(random: Random, shape: Shape, channel: int) -> Layer | None:
    axis = 2 if len(shape) > 3 and random.random() < 0.2 else channel
    name = random.choice(("amin", "amax", "logsumexp"))
    return _reduction(name, axis) if shape[axis] > 1 else None


def total(random: Random, shape: Shape, channel: int) -> Layer | None:
    axes = _position_axes(shape, channel)
    choices = [_reduction("sum", channel), _reduction("mean", channel)] * (shape[channel] > 1)
    if axes and math.prod(shape[2:]) > 1:
        choices += [_reduction("mean", axes), module(f"AdaptiveAvgPool{len(axes)}d", 1)]
        choices += [_reduction("mean", random.choice((2, (1, *axes))))]
    return random.choice(choices) if choices else None


WEIGHTS: dict[Follower, float] = {
    activation: 7,
    affine: 5,
    residual: 1,
    norm: 3.5,
    pool: 3,
    softmax: 1.2,
    concatenation: 0.3,
    extremum: 1.5,
    total: 2,
}


def followers(random: Random, shape: Shape, channel: int, count: int) -> list[Layer]:
    layers: list[Layer] = []
    kinds: list[Follower] = []
    is_centred = False
    while len(layers) < count:
        (kind,) = random.choices([*WEIGHTS], [*WEIGHTS.values()])
        is_repeat = kinds.count(kind) >= (2 if kind in (activation, affine, pool) else 1)
        # The sum of normalised values is only rounding error, which no rule can check.
        if is_repeat or (is_centred and kind is total) or (softmax in kinds and kind is norm):
            continue
        if layer := kind(random, shape, channel):
            layers.append(layer)
            kinds.append(kind)
            shape = layer.result_shape(shape)
            is_centred = kind is norm or (is_centred and kind in (affine, pool))
    return layers
