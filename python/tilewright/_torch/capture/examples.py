"""An example tensor with its dynamic dimensions, and the same example at other sizes."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from tilewright._torch.sizes import Range
from tilewright._torch.tensors import order_of


@dataclass(frozen=True)
class Varying:
    """A dynamic dimension, whose size is scale * dim + offset for a torch.export.Dim in `range`."""

    range: Range
    scale: int = 1
    offset: int = 0
    may_be_fixed: bool = False
    """True for Dim.AUTO, which lets the trace fix the size."""


@dataclass
class Example:
    name: str
    tensor: Tensor
    varying: dict[int, Varying] = field(default_factory=dict)
    """The dynamic dimensions, by their numbers."""

    def shape_to_trace(self) -> list[int]:
        """PyTorch takes a size of 0 or 1 for a constant, so a Dim is traced at 2 if it can be."""
        shape = list(self.tensor.shape)
        for d, varying in self.varying.items():
            root, top = (shape[d] - varying.offset) // varying.scale, varying.range.max
            if root < 2 and (top is None or top >= 2) and not varying.may_be_fixed:
                shape[d] = 2 * varying.scale + varying.offset
        return shape

    def with_dim_fixed(self, dim: str, size: int) -> "Example":
        shape, varying = list(self.tensor.shape), dict(self.varying)
        for d, its in self.varying.items():
            if its.range.name == dim:
                shape[d] = varying.pop(d).scale * size + its.offset
        return Example(self.name, self._with_shape(shape), varying)

    def resized(self, size_of: Callable[[int, Range], int]) -> Tensor:
        """A meta tensor in which each Dim has the size that `size_of` gives for its traced size."""
        shape = self.shape_to_trace()
        for d, varying in self.varying.items():
            root = size_of((shape[d] - varying.offset) // varying.scale, varying.range)
            shape[d] = varying.scale * root + varying.offset
        return self._with_shape(shape)

    def _with_shape(self, shape: list[int]) -> Tensor:
        like = self.tensor
        return torch.empty_permuted(shape, order_of(like), dtype=like.dtype, device="meta")


def smaller(size: int, bounds: Range) -> int:
    """A size that is less than `larger` gives, if the range allows."""
    has_room = bounds.max is None or size < bounds.max
    return size if has_room else max(size // 2, bounds.min)


def larger(size: int, bounds: Range) -> int:
    return 2 * size if bounds.max is None else min(2 * size, bounds.max)
