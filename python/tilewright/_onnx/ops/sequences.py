"""Sequences and optionals. Their lengths are known at import, so a sequence is a list of tensors,
and an empty optional is None.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import tilewright as tw
from tilewright._onnx.node import Node, dimension
from tilewright._onnx.ops.shapes import joined, pieces, reshaped, squeeze
from tilewright._onnx.registry import Numbers, Sizes, lowers
from tilewright._tensor.origins import Refusal
from tilewright._tensor.values import Value, settled

_MOST_PIECES = 4096


def _position(sequence: list[Value], position: Sequence[int], beyond: int = 0) -> int:
    (n,) = position
    if not -len(sequence) <= n < len(sequence) + beyond:
        raise Refusal(f"has the position {n} in a sequence of {len(sequence)}")
    return n + len(sequence) * (n < 0)


@lowers("SequenceConstruct", "SequenceEmpty")
def construct(node: Node, *tensors: Value, dtype: int | None) -> list[Value]:
    return list(tensors)


@lowers("SequenceLength")
def length(node: Node, sequence: list[Value]) -> Value:
    return node.constants.sizes([len(sequence)], [])


@lowers("SequenceAt")
def item(node: Node, sequence: list[Value], position: Numbers) -> Value:
    return sequence[_position(sequence, position)]


@lowers("SequenceInsert")
def insert(node: Node, sequence: list[Value], x: Value, position: Numbers) -> list[Value]:
    n = _position(sequence, position or [len(sequence)], beyond=1)
    return [*sequence[:n], x, *sequence[n:]]


@lowers("SequenceErase")
def erase(node: Node, sequence: list[Value], position: Numbers) -> list[Value]:
    n = _position(sequence, position or [-1])
    return [*sequence[:n], *sequence[n + 1 :]]


@lowers("SplitToSequence")
def split(node: Node, x: Value, split: Sizes, *, axis: int, keepdims: int) -> list[Value]:
    d = dimension(axis, x.rank)
    if split is not None and node.input(1).rank == 1:
        return pieces(node, x, d, split)
    size, most = x.shape[d], split[0] if split else 1
    if not isinstance(parts := settled((size + most - 1) // most), int) or parts > _MOST_PIECES:
        raise Refusal(f"needs a fixed number of pieces, up to {_MOST_PIECES}. Fix the dims")
    cut = pieces(node, x, d, [settled(tw.minimum(most, size - n * most)) for n in range(parts)])
    return cut if split or keepdims else [squeeze(node, it, [d]) for it in cut]


def stacked(node: Node, tensors: Sequence[Value], axis: int) -> Value:
    d = dimension(axis, tensors[0].rank + 1)
    layers = [reshaped(node, x, [*x.shape[:d], 1, *x.shape[d:]]) for x in tensors]
    return joined(functools.partial(node.step, "stack"), node, layers, d)


@lowers("ConcatFromSequence")
def concatenate(node: Node, sequence: list[Value], *, axis: int, new_axis: int) -> Value:
    return stacked(node, sequence, axis) if new_axis else joined(node.op, node, sequence, axis)


@lowers("Optional", "OptionalGetElement")
def content(node: Node, x: Any, *, type: Any) -> Any:
    if x is None and node.op_type != "Optional":
        raise Refusal("reads an optional that is empty")
    return x


@lowers("OptionalHasElement")
def has_content(node: Node, x: Any) -> Value:
    return node.constants.constant(np.array(x is not None))
