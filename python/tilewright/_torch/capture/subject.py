"""The model that is being imported, and how to call it on other tensors than the examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tilewright._tensor.origins import Origin
from tilewright._torch.capture.module_state import Holdings
from tilewright._torch.tensors import order_of
from tilewright._torch.trees import with_tensors


@dataclass
class Subject:
    model: Any
    name: str
    origin: Origin
    holdings: Holdings
    device: torch.device
    """The device that the whole trace runs on."""
    arguments: Mapping[str, Any]
    by_position: int
    """How many of `arguments`, from the first, are passed by position."""
    grad: bool = False
    """Whether the model is imported to be trained."""

    def arguments_with(self, tensors: Sequence[Tensor]) -> dict[str, Any]:
        """A copy of the arguments, with `tensors` in the places of the examples' tensors."""
        given = iter(tensors)
        return {
            name: with_tensors(it, lambda _: next(given)) for name, it in self.arguments.items()
        }

    def call(self, arguments: Mapping[str, Any]) -> Any:
        items = list(arguments.items())
        args = (value for _, value in items[: self.by_position])
        return self.model(*args, **dict(items[self.by_position :]))

    def blank(self, like: Tensor, shape: Sequence[int] | None = None) -> Tensor:
        """An uninitialised tensor on `device`, with the type and memory format of `like`."""
        shape = like.shape if shape is None else shape
        return torch.empty_permuted(shape, order_of(like), dtype=like.dtype, device=self.device)
