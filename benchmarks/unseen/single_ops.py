"""Draws programs of one memory-bound op: an activation, a norm, a pool, a reduction or a loss."""

import math
from dataclasses import replace
from functools import partial
from random import Random

import torch
import torch.nn.functional as F

from unseen import followers
from unseen.layers import Start, function, images, module, rows, usual_size
from unseen.program import Shape, integers_below


def _any_shape(random: Random, elements: float) -> Shape:
    rank = random.choice((0, 0, 0, 1, 2, 2))
    return images(random, elements, rank) if rank else rows(random, elements)


def activation(random: Random, elements: float) -> Start:
    shape = _any_shape(random, elements)
    return Start(replace(followers.activation(random, shape, -1), inputs=(shape,)))


def softmax(random: Random, elements: float) -> Start:
    shape = _any_shape(random, elements)
    kind = random.choice(("Softmax", "LogSoftmax"))
    return Start(module(kind, random.choice((1, -1)), inputs=(shape,)))


def norm(random: Random, elements: float) -> Start:
    rank = random.choice((1, 2, 2, 2, 3))
    shape, matrix = images(random, elements, rank), rows(random, elements)
    width, image = shape[1], partial(module, inputs=(shape,))
    either = random.choice((shape, matrix))
    layer = random.choice(
        [
            image(f"BatchNorm{rank}d", width),
            image(f"BatchNorm{rank}d", width, track_running_stats=False),
            image(f"InstanceNorm{rank}d", width),
            image("GroupNorm", math.gcd(width, random.choice((4, 8, 32))), width),
            image("LayerNorm", shape[1:]),
            module("LayerNorm", matrix[-1], inputs=(matrix,)),
            module("RMSNorm", matrix[-1], eps=1e-6, inputs=(matrix,)),
            function("x / rms(1)", lambda x: x / (x.square().mean(1, True) + 1e-5).sqrt(), shape),
            function("x / norm(1)", lambda x: x / x.norm(dim=1, keepdim=True), either),
            function("x / mean(abs(x), 1)", lambda x: x / x.abs().mean(1, True), either),
            function("x / norm(x)", lambda x: x / x.norm(), either),
        ]
    )
    return Start(layer, channel=1 if layer.inputs == (shape,) else -1)


def pool(random: Random, elements: float) -> Start:
    rank, kind = random.choice((1, 2, 2, 3)), random.choice(("Max", "Avg"))
    shape = images(random, elements, rank)
    size = min(random.choice({1: (2, 3, 4, 8), 2: (2, 3, 3, 4, 5, 7), 3: (2, 3)}[rank]), *shape[2:])
    settings = {"stride": random.choice((1, 2, size)), "padding": random.randint(0, size // 2)}
    if kind == "Max" and min(shape[2:]) >= 3 * size and random.random() < 0.4:
        settings["dilation"] = random.choice((2, 3))
    return Start(module(f"{kind}Pool{rank}d", size, inputs=(shape,), **settings), channel=1)


def reduction(random: Random, elements: float) -> Start:
    shape = _any_shape(random, elements)
    name = random.choice(("sum", "mean", "amax", "amin", "argmax", "argmin", "var", "logsumexp"))
    axis = random.choice([axis for axis, size in enumerate(shape) if size > 1])
    return Start(function(f"{name}({axis})", lambda x: getattr(x, name)(axis), shape))


def loss(random: Random, elements: float) -> Start:
    width = random.choice((10, 128, 1000, 4096, 8192, 16384, 32000))
    shape = (usual_size(random, elements / width), width)
    if random.random() < 0.2:
        layer = function("cross_entropy", F.cross_entropy, shape, shape[:1])
        return Start(layer, draws=(None, integers_below(width)))
    if random.random() < 0.15:
        layer = function(
            "kl_div", lambda p, q: F.kl_div(p.log(), q, reduction="batchmean"), shape, shape
        )
        return Start(layer, draws=(lambda noise: (noise / 4).softmax(-1),) * 2)
    return Start(
        random.choice(
            [
                function("mse_loss", F.mse_loss, shape, shape),
                function("l1_loss", F.l1_loss, shape, shape),
                function("smooth_l1_loss", F.smooth_l1_loss, shape, shape),
                function("hinge", lambda x, y: torch.relu(1 - x * y).mean(), shape, shape),
                function(
                    "cosine", lambda x, y: (1 - F.cosine_similarity(x, y)).mean(), shape, shape
                ),
                function("triplet_margin_loss", F.triplet_margin_loss, shape, shape, shape),
            ]
        )
    )
