"""Decomposes each `_foreach_` op into one plain op for each of its tensors."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_PREFIX = "_foreach_"


def _powsum(x: Tensor, ord: Any = 2, dtype: Any = None) -> Tensor:
    return x.abs().to(dtype or x.real.dtype).pow(ord).sum()


# Any other op has the name of a function of torch that takes the same arguments.
_FOR_ONE: dict[str, Callable[..., Tensor]] = {
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "copy": torch.ops.aten.copy.default,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "powsum": _powsum,
    "zero": torch.zeros_like,
}


def _one_by_one(word: str, *args: Any, **kwargs: Any) -> list[Tensor]:
    """A list gives each tensor a value of its own, and any other argument is the same for all."""
    count = next(len(it) for it in args if isinstance(it, list | tuple))
    columns = [it if isinstance(it, list | tuple) else [it] * count for it in args]
    function = _FOR_ONE.get(word) or getattr(torch, word)
    return [function(*row, **kwargs) for row in zip(*columns, strict=True)]


@functools.cache
def foreach_decompositions() -> dict[Any, Callable[..., Any]]:
    """Covers the functional overloads, into which an export turns those that work in place."""
    words = {
        name.removeprefix(_PREFIX).rstrip("_") for name in dir(torch) if name.startswith(_PREFIX)
    }
    table: dict[Any, Callable[..., Any]] = {}
    for word in sorted(words):
        packet = getattr(torch.ops.aten, _PREFIX + word)
        for overload in (getattr(packet, name) for name in packet.overloads()):
            if not overload._schema.is_mutable:
                table[overload] = functools.partial(_one_by_one, word)
    return table
