"""Programs that write by index, scan, sort, transform or recur.

Each has a twin that is ten times as large or a tenth as large, along the dimension that a quadratic
algorithm would suffer from. The twins show how time and workspace grow.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.cliffs import function
from unseen.program import Program, Shape, integers_below


class Recurrent(nn.Module):
    """Gives a recurrent layer's outputs without its final state."""

    def __init__(self, layer: nn.RNNBase) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Any:
        return self.layer(x)[0]


def recurrent(shape: Shape, kind: type[nn.RNNBase], *sizes: int, **settings: Any) -> Program:
    return Program(lambda: Recurrent(kind(shape[-1], *sizes, **settings)), (shape,))


def add_rows(count: int, hot_share: float = 0) -> Program:
    """`hot_share` of the rows are added to the first row of the result."""
    places = count // 5

    def positions(noise: Tensor) -> Tensor:
        return integers_below(places)(noise) * (torch.rand_like(noise) >= hot_share)

    return function(
        lambda into, at, rows: into.index_add(0, at, rows),
        *((places, 128), (count,), (count, 128)),
        draws=(None, positions),
    )


def embedding_bags(count: int) -> Program:
    def starts(noise: Tensor) -> Tensor:
        return torch.arange(count, device=noise.device) * 20

    return function(
        lambda table, ids, starts: F.embedding_bag(ids, table, starts, mode="sum"),
        *((500000, 64), (20 * count,), (count,)),
        draws=(None, integers_below(500000), starts),
    )


_SIZED: dict[str, tuple[Callable[[int], Program], int, float]] = {
    "running_sum_of_rows": (lambda n: function(lambda x: x.cumsum(1), (12000, n)), 30000, 0.1),
    "running_sum_long": (lambda n: function(lambda x: x.cumsum(0), (n,)), 2**26, 0.1),
    "add_rows": (add_rows, 100000, 10),
    "embedding_bags": (embedding_bags, 8000, 10),
    "sort_rows": (lambda n: function(lambda x: x.sort(-1).values, (64, n)), 32000, 10),
    "top_8": (lambda n: function(lambda x: x.topk(8).values, (16384, n)), 256, 10),
    "top_50_of_vocabulary": (lambda n: function(lambda x: x.topk(50).values, (32, n)), 128256, 10),
    "spectrum_4096": (lambda n: function(lambda x: torch.fft.rfft(x).abs(), (8192, n)), 4096, 10),
    "lstm": (lambda n: recurrent((16, n, 96), nn.LSTM, 256, 2, batch_first=True), 200, 10),
    "gru_both_ways": (lambda n: recurrent((n, 32, 80), nn.GRU, 128, bidirectional=True), 200, 10),
}
"""For each program: how to make it at a size, its own size, and its twin's size over that."""

IRREGULAR = {name: make(size) for name, (make, size, _) in _SIZED.items()} | {
    "add_rows_repeatably": replace(add_rows(100000), is_deterministic=True),
    "add_rows_to_one_place": add_rows(100000, hot_share=0.99),
}
TWINS = {f"{name}@{by}": make(int(size * by)) for name, (make, size, by) in _SIZED.items()}
