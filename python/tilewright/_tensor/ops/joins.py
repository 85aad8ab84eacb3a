"""Concatenation, padding, and writes into slices. Each chooses a source tensor by the index."""

import itertools
from collections.abc import Sequence
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.elementwise import constant, require_in_range
from tilewright._tensor.ops.views import checked_position, wrapped
from tilewright._tensor.ops.writes import placed, unless_outside
from tilewright._tensor.types import Expr, converted, number_in, rounded
from tilewright._tensor.values import Index, Read, Size, Value, holds, is_one, replaced, same_shape

_MOST_PARTS = 8
"""A longer concatenation is made of groups of this many parts. One kernel can copy a group."""


def in_type_of_result(op: Op, x: Value, at: Index) -> Expr:
    return x[at] if x.dtype == op.dtype else converted(x[at], op.dtype)


def concatenate(op: Op, tensors: Sequence[Value], dim: int) -> Value:
    d = dim % op.rank
    parts = [x for x in tensors if x.rank == op.rank and not holds(x.shape[d] == 0)]
    if not parts:
        return op.view(lambda at: constant(0, op.dtype))
    is_short = len(parts) <= _MOST_PARTS or all(x.positional for x in parts)
    if len(parts) == 1 or (is_short and any(x.tensor is None for x in parts)):
        return op.view(_joined(op, parts, d), *parts)
    # Otherwise the concatenation is a Func, so that a schedule can store its parts in place. One
    # that extends an earlier concatenation, as in DenseNet, reads that as its first part.
    key = (d, op.dtype, *parts)
    if (start := op.builder.concatenations.get(key[:-1])) is not None:
        parts = [start, parts[-1]]
    elif len(parts) > _MOST_PARTS:
        groups = [parts[n : n + _MOST_PARTS] for n in range(0, len(parts), _MOST_PARTS)]
        parts = [_joined_func(op, "group", group, d) for group in groups]
    whole = op.builder.concatenations[key] = _joined_func(op, "", parts, d)
    return whole


def _joined_func(op: Op, role: str, parts: Sequence[Value], d: int) -> Value:
    shape = replaced(op.shape, d, sum(x.shape[d] for x in parts)) if role else op.shape
    return op.func(role, shape, _joined(op, parts, d), op.order)


def _joined(op: Op, parts: Sequence[Value], d: int) -> Read:
    sizes = [x.shape[d] for x in parts]
    starts = [0, *itertools.accumulate(sizes)]
    # If the parts have equal sizes, each is read at the index modulo that size. That is always in
    # bounds, so the loads need no mask and may be shared.
    are_equal = isinstance(sizes[0], int) and same_shape(sizes, sizes[:1] * len(sizes))

    def among(at: Index, first: int, end: int) -> Expr:
        if end - first == 1:
            index = at[d] % sizes[0] if are_equal else at[d] - starts[first]
            return in_type_of_result(op, parts[first], replaced(at, d, index))
        middle = (first + end) // 2
        return tw.select(at[d] < starts[middle], among(at, first, middle), among(at, middle, end))

    return lambda at: rounded(among(at, 0, len(parts)), op.dtype)


def write_slice(op: Op, x: Value, new: Value, dim: int, first: Size, step: Size) -> Value:
    d = dim % x.rank
    if same_shape(x.shape, new.shape) and x.dtype == new.dtype and is_one(step):
        return new
    if holds(new.shape[d] == 0):
        return x

    def read(at: Index) -> Expr:
        offset = at[d] - first
        inside = (offset >= 0) & (offset < new.shape[d] * step) & (offset % step == 0)
        index = offset // step
        if not is_one(step) or not isinstance(first, int):
            index = tw.clamp(index, 0, new.shape[d] - 1)
        return rounded(
            tw.select(inside, in_type_of_result(op, new, replaced(at, d, index)), x[at]), op.dtype
        )

    def move(at: Index) -> Index:
        return replaced(at, d, unless_outside(first + at[d] * step, [at[d]], [new.shape[d]]))

    return placed(op, x, new, move, op.view(read, x, new))


def write_row(op: Op, x: Value, new: Value, dim: int, index: Any) -> Value:
    d = dim % x.rank
    position = wrapped(index, x.shape[d])
    known = checked_position(op, position, x.shape[d])

    def row(at: Index) -> Expr:
        return in_type_of_result(op, new, [*at[:d], *at[d + 1 :]])

    whole = op.view(lambda at: rounded(tw.select(at[d] == known, row(at), x[at]), op.dtype), x, new)
    return placed(op, x, new, lambda at: [*at[:d], position, *at[d:]], whole)


def write_diagonal(op: Op, x: Value, new: Value, offset: int, dim1: int, dim2: int) -> Value:
    rows, columns = dim1 % x.rank, dim2 % x.rank

    def read(at: Index) -> Expr:
        others = [i for d, i in enumerate(at) if d not in (rows, columns)]
        along = tw.minimum(tw.minimum(at[rows], at[columns]), new.shape[-1] - 1)
        chosen = tw.select(at[columns] - at[rows] == offset, new[[*others, along]], x[at])
        return rounded(chosen, op.dtype)

    return x if holds(new.shape[-1] == 0) else op.view(read, x, new)


def pad(op: Op, x: Value, before: Sequence[Size], mode: str = "constant", fill: Any = 0) -> Value:
    """`before` is the padding at the start of each dimension, and a negative width crops. `mode` is
    "constant", "reflect", "replicate" or "circular".
    """

    def source(at: Index) -> list[Expr]:
        return [i - shift for i, shift in zip(at, before, strict=True)]

    def around(d: int, index: Expr) -> Expr:
        """The source index for circular padding. A negative width crops before the wrapping."""
        first = tw.maximum(-before[d], 0)
        end = tw.minimum(op.shape[d] - before[d], x.shape[d])
        return first + (index - first) % (end - first)

    if mode == "circular":
        return op.view(lambda at: x.read([around(*it) for it in enumerate(source(at))]), x)
    if same_shape(x.shape, op.shape) and same_shape(before, [0] * x.rank):
        return x
    if mode == "constant" and (x.positional or isinstance(fill, tw.Expr)):
        return op.view(lambda at: _inside_or(op, x, source(at), fill), x)
    if mode == "constant":
        require_in_range(fill, op.dtype)
        endless = op.padded(x, lambda tensor: tw.pad(tensor, number_in(fill, op.dtype)))
    else:
        endless = op.padded(x, tw.pad_reflect if mode == "reflect" else tw.pad_edge)
    view = op.view(lambda at: endless(source(at)))
    view.positional = False
    return view


def _inside_or(op: Op, x: Value, at: Index, fill: Any) -> Expr:
    inside = True
    for index, size in zip(at, x.shape, strict=True):
        inside = (index >= 0) & (index < size) & inside
    return rounded(tw.select(inside, x[at], constant(fill, op.dtype)), op.dtype)
