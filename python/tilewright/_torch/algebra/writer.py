"""Reads the nodes of a graph, and writes new ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from tilewright._torch.ops import layers

aten = torch.ops.aten

WITHOUT_TF32 = "tilewright_without_tf32"
"""The key in a node's `meta` that keeps its operands in float32 even where TF32 is allowed."""
_IS_WRITTEN = "tilewright_is_written"
"""The key in the `meta` of a node that a rewrite wrote, which may be float64."""


class Inapplicable(Exception):
    """A rewrite would be wrong or would not pay, so the graph keeps its meaning as written."""


def require(condition: object) -> None:
    if not condition:
        raise Inapplicable


def shape_of(node: Node) -> list[int]:
    """The shape of a float32 tensor with elements and fixed sizes. Nothing else is rewritten."""
    example = node.meta.get("val")
    require(isinstance(example, torch.Tensor))
    require(example.dtype == torch.float32 or node.meta.get(_IS_WRITTEN))
    require(all(isinstance(size, int) and size > 0 for size in example.shape))
    return list(example.shape)


def arguments_of(node: Node) -> list[Any]:
    """All the arguments of an ATen op, in the order of its schema, with their defaults."""
    later = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in later)]


def per_side(numbers: Any, sides: int) -> list[int]:
    listed = layers.per_side(numbers, sides)
    require(all(isinstance(number, int) for number in listed))
    return listed


class Convolution(NamedTuple):
    """The arguments of aten.convolution."""

    x: Node
    w: Node
    bias: Node | None
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    is_transposed: bool
    output_padding: list[int]
    groups: int


def convolution_of(node: Node) -> Convolution:
    x, w, bias, stride, padding, dilation, is_transposed, extra, groups = arguments_of(node)
    sides = len(shape_of(w)) - 2
    require(len(shape_of(x)) == sides + 2)
    stride, padding, dilation, extra = (
        per_side(it, sides) for it in (stride, padding, dilation, extra)
    )
    return Convolution(x, w, bias, stride, padding, dilation, is_transposed, extra, groups)


class Writer:
    """Writes the nodes that compute `replaced` in another way. They get its place in the source."""

    def __init__(self, replaced: Node) -> None:
        self._replaced = replaced
        self._written: list[Node] = []
        self.dtype = torch.float32
        """The type in which the calls that follow compute."""

    def __call__(self, target: Any, *arguments: Any, like: Node | None = None) -> Node:
        """Adds a call of `target`. `like` is another node to take the place in the source from."""
        return self._add(target, map_arg(arguments, lambda x: self._as(self.dtype, x)), {}, like)

    def _as(self, dtype: torch.dtype, x: Node) -> Node:
        example = x.meta["val"]
        if not isinstance(example, torch.Tensor) or example.dtype == dtype:
            return x
        return self._add(aten._to_copy.default, (x,), {"dtype": dtype})

    def _add(self, target: Any, args: Any, kwargs: Any, like: Node | None = None) -> Node:
        node = self._replaced.graph.call_function(target, args, kwargs)
        example = target(*map_arg(args, lambda operand: operand.meta["val"]), **kwargs)
        node.meta = (like or self._replaced).meta | {"val": example, _IS_WRITTEN: True}
        self._written.append(node)
        return node

    def slice(self, x: Node, dim: int, start: int, end: int, step: int = 1) -> Node:
        """Keeps the type of `x`. A wider copy that several slices read would be stored."""
        return self._add(aten.slice.Tensor, (x, dim, start, end, step), {})

    def sum(self, x: Node, dims: Sequence[int]) -> Node:
        """Keeps the dimensions, with a size of 1."""
        longer = [dim for dim in dims if shape_of(x)[dim] > 1]
        return self(aten.sum.dim_IntList, x, longer, True) if longer else x

    def split(self, x: Node, dim: int, outer: int) -> Node:
        shape = shape_of(x)
        shape[dim : dim + 1] = outer, shape[dim] // outer
        return self._add(aten.view.default, (x, shape), {})

    def finish(self, result: Node) -> None:
        """Makes the replaced node a view of `result`, since the graph's results refer to nodes."""
        shape = shape_of(self._replaced)
        result = self._as(torch.float32, result)
        self._replaced.target = aten.view.default
        self._replaced.args, self._replaced.kwargs = (result, shape), {}

    def erase_unread(self) -> None:
        """Erases what was written for a rewrite that turned out not to apply."""
        for node in reversed(self._written):
            if not node.users:
                node.graph.erase_node(node)
