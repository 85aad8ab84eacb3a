"""The parts that generated programs are made of, and the sizes that people give them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from unseen.program import Apply, Draw, Shape

FEATURES = (64, 100, 256, 384, 512, 768, 1000, 1024, 2048, 3072, 4096, 5120, 8192, 16384)
CHANNELS = (8, 12, 16, 16, 24, 32, 32, 48, 64, 64, 64, 80, 96, 128, 128, 192, 256, 384, 512, 1024)
SIDES = {
    1: (500, 1024, 3001, 8000, 16384, 50000, 65536, 131072),
    2: (7, 14, 28, 32, 35, 56, 64, 73, 96, 112, 128, 128, 160, 224, 256, 256, 300, 384, 512),
    3: (8, 12, 16, 16, 21, 24, 32, 32, 40, 48, 64, 64, 96, 128),
}


@dataclass(frozen=True)
class Layer:
    """A layer takes the result of the layer before it, if any, and then the program's `inputs`."""

    description: str
    make: Callable[[], nn.Module]
    inputs: tuple[Shape, ...] = ()

    def result_shape(self, *previous: Shape) -> Shape:
        with torch.device("meta"):
            return tuple(self.make().eval()(*map(torch.empty, (*previous, *self.inputs))).shape)


@dataclass(frozen=True)
class Start:
    """A program's first layer, with what the generator must know to keep the program in bounds."""

    layer: Layer
    largest: int = 0  # The elements of its largest tensor, if that is not an input.
    flops: float = 0  # As many as the tensor cores would do in the time that its arithmetic takes.
    channel: int = -1  # The axis of its result's channels or features.
    draws: tuple[Draw | None, ...] = ()

    @property
    def elements(self) -> int:
        return max(self.largest, *map(math.prod, self.layer.inputs))


Starter = Callable[[Random, float], Start]
"""Draws a first layer whose largest tensor has about the given number of elements."""


class Chain(nn.Module):
    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.steps = nn.ModuleList(layer.make() for layer in layers)
        self.counts = [len(layer.inputs) for layer in layers]

    def forward(self, *inputs: Tensor) -> Tensor:
        unused, previous = iter(inputs), ()
        for step, count in zip(self.steps, self.counts, strict=True):
            previous = (step(*previous, *islice(unused, count)),)
        return previous[0]


def module(kind: str, *arguments: object, inputs: tuple[Shape, ...] = (), **settings: Any) -> Layer:
    """The layer `torch.nn.<kind>`."""
    words = [*map(str, arguments), *(f"{key}={value}" for key, value in settings.items())]
    make = partial(getattr(nn, kind), *arguments, **settings)
    return Layer(f"{kind}({', '.join(words)})", make, inputs)


def function(description: str, work: Callable[..., Tensor], *inputs: Shape) -> Layer:
    return Layer(description, partial(Apply, work), inputs)


def usual_size(random: Random, wanted: float) -> int:
    """A size of at most `wanted`: mostly a power of two or 1.5 times one, and else any number."""
    if wanted < 2 or random.random() < 0.25:
        return max(1, int(wanted))
    power = 2 ** int(math.log2(wanted))
    return power * 3 // 2 if power * 1.5 <= wanted and random.random() < 0.5 else power


def positions(random: Random, rank: int) -> Shape:
    """The sides of a signal, an image or a volume. A volume is often shallower than it is wide."""
    sides = [random.choice(SIDES[rank])] * rank
    if rank > 1 and random.random() < (0.25 if rank == 2 else 0.6):
        sides[0] = random.choice([side for side in SIDES[rank] if sides[0] / 4 <= side <= sides[0]])
    return tuple(sides)


def images(random: Random, elements: float, rank: int) -> Shape:
    """A batch of signals, images or volumes, with channels first."""
    sample = (random.choice(CHANNELS), *positions(random, rank))
    return usual_size(random, min(256, elements / math.prod(sample))), *sample


def rows(random: Random, elements: float) -> Shape:
    """A matrix, or a batch of sequences of feature vectors."""
    width = random.choice((*FEATURES, 2999, 4095, 32768, 50257, 65535, 262144))
    tokens = random.choice(((), (), (197,), (512,), (4096,))) if width <= 8192 else ()
    return usual_size(random, elements / width / math.prod(tokens)), *tokens, width
