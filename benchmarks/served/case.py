"""A case: the plain PyTorch that defines a result, its inputs, and PyTorch's own fast calls."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn


@dataclass(frozen=True)
class Case:
    definition: Callable[..., Tensor]
    inputs: tuple[Tensor, ...]
    weights: int = 0
    """How many of the last inputs are weights, which a contender may repack beforehand."""
    exact: Callable[[], Tensor] | None = None
    """Gives the result in float64. Without it, the definition is run on float64 inputs."""
    peers: dict[str, Callable[[], Tensor]] = field(default_factory=dict)
    """Calls that only a GPU need run. Eager and Inductor run the definition beside them."""
    baseline: str = ""
    """The peer against which the speed-up is taken, if that is not the fastest one."""
    flops: float = 0.0
    least_bytes: int | None = None
    """The bytes that must be moved, if only a part of the inputs is needed."""

    @property
    def arguments(self) -> tuple[Tensor, ...]:
        return self.inputs[: len(self.inputs) - self.weights]

    def module(self) -> nn.Module:
        """The definition as a module that holds the weights, and takes the arguments."""
        return _WithWeights(self.definition, self.inputs[len(self.arguments) :])


class _WithWeights(nn.Module):
    def __init__(self, definition: Callable[..., Tensor], weights: tuple[Tensor, ...]) -> None:
        super().__init__()
        self.definition = definition
        for n, weight in enumerate(weights):
            self.register_buffer(f"weight{n}", weight)

    def forward(self, *arguments: Tensor) -> Any:
        return self.definition(*arguments, *self.buffers())


Maker = Callable[[bool], Case]
"""Makes a case with new random inputs on the default device, at a tiny size if given True."""
