"""A benchmark program: a module, and the shapes and format of its random inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import starmap, zip_longest
from typing import Any

import torch
from torch import Tensor, nn

Shape = tuple[int, ...]
Draw = Callable[[Tensor], Tensor]
"""Turns normal noise into an input of another distribution."""

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def integers_below(end: int) -> Draw:
    return lambda noise: torch.randint_like(noise, end, dtype=torch.int64)


class Apply(nn.Module):
    """A function as a layer."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


@dataclass(frozen=True)
class Program:
    construct: Callable[[], nn.Module]
    shapes: tuple[Shape, ...]
    dtype: torch.dtype = torch.float32
    is_channels_last: bool = False
    description: str = ""
    draws: tuple[Draw | None, ...] = ()  # For the first inputs. The others are normal.
    is_deterministic: bool = False  # PyTorch must then give the same bits on every run, as we do.

    def _format(self, tensor: Tensor) -> dict[str, Any]:
        wanted = CHANNELS_LAST.get(tensor.dim()) if self.is_channels_last else None
        dtype = self.dtype if tensor.is_floating_point() else tensor.dtype
        return {"dtype": dtype, "memory_format": wanted or torch.contiguous_format}

    def module(self, device: str) -> nn.Module:
        """Its weights are the same in every process."""
        torch.manual_seed(0)
        module = self.construct().eval().requires_grad_(False)
        for tensor in (*module.parameters(), *module.buffers()):
            tensor.data = tensor.to(device, **self._format(tensor))
        for layer in module.modules():
            if isinstance(layer, nn.RNNBase):  # Or cuDNN would pack the weights at every call.
                layer.flatten_parameters()
        return module

    def inputs(self, device: str) -> tuple[Tensor, ...]:
        def drawn(shape: Shape, draw: Draw | None) -> Tensor:
            noise = torch.randn(shape, device=device)
            values = draw(noise) if draw else noise
            return values.to(**self._format(values))

        return tuple(starmap(drawn, zip_longest(self.shapes, self.draws)))

    def blanks(self, device: str) -> tuple[Tensor, ...]:
        """Inputs with no values, which are enough to compile with and cost no time."""
        return tuple(torch.empty_like(each, device=device) for each in self.inputs("meta"))
