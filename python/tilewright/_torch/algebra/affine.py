"""Recognises the ops that an average passes through: mean(a * x + b) is a * mean(x) + b."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from torch.fx import Node

from tilewright._torch.algebra.writer import Writer, aten, require, shape_of

Dims = list[int]

MOST_STEPS = 8
"""How many affine ops may lie between a product and the average of its result."""
ADDITIONS = (aten.add.Tensor, aten.sub.Tensor)
_COPIES = (aten.clone.default, aten.alias.default, aten.view.default)
_BATCH_NORM = aten._native_batch_norm_legit_no_training.default


class Affine(NamedTuple):
    operand: Node
    repeated_on: Callable[[Node], Node]
    """Writes the op again, with another tensor in place of `operand`."""
    has_offset: bool


def affine_step(write: Writer, node: Node, dims: Dims) -> Affine:
    """Describes `node` as an affine function whose coefficients are constant along `dims`."""
    norm = node.args[0] if node.target is operator.getitem and node.args[1] == 0 else node
    if norm.target is _BATCH_NORM:
        require(1 not in dims)

        def normalised(x: Node) -> Node:
            return write(operator.getitem, write(_BATCH_NORM, x, *norm.args[1:], like=norm), 0)

        return Affine(norm.args[0], normalised, True)
    if node.target in _COPIES:
        require(shape_of(node.args[0]) == shape_of(node))
        return Affine(node.args[0], lambda x: x, False)
    operand, other = operands_of(node)
    require(not varying_dims(other, shape_of(node), dims))
    has_offset = node.target in ADDITIONS
    return Affine(operand, lambda x: write(node.target, x, other, like=node), has_offset)


def operands_of(node: Node) -> tuple[Node, Any]:
    """The operands of + - * or /. The first is a computed tensor with the shape of the result."""

    def is_computed(x: Any) -> bool:
        return isinstance(x, Node) and x.op == "call_function" and shape_of(x) == shape_of(node)

    require(node.target in (*ADDITIONS, aten.mul.Tensor, aten.div.Tensor))
    require(not node.kwargs and len(node.args) == 2)
    x, other = node.args
    if node.target in (aten.add.Tensor, aten.mul.Tensor) and not is_computed(x):
        x, other = other, x
    require(is_computed(x))
    return x, other


def varying_dims(operand: Any, shape: list[int], dims: Dims) -> Dims:
    """Those of `dims` along which an operand is not broadcast to `shape`, counted from the end."""
    require(isinstance(operand, Node | int | float))
    own = shape_of(operand) if isinstance(operand, Node) else []
    from_end = (dim - len(shape) for dim in dims)
    return [dim for dim in from_end if -dim <= len(own) and own[dim] > 1]
