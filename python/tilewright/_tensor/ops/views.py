"""Ops that only map indices. They define no Func, and so cost no kernel."""

from collections.abc import Sequence
from typing import Any

import tilewright as tw
from tilewright import _compiler
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.slopes import stopped
from tilewright._tensor.ops.writes import unless_outside, viewed
from tilewright._tensor.types import Expr, converted, is_float
from tilewright._tensor.values import (
    Index,
    Read,
    Size,
    Value,
    count,
    divisor,
    flattened,
    holds,
    is_one,
    replaced,
    same_shape,
    unflattened,
)

_Groups = list[tuple[list[int], list[int]]]


def identity(op: Op, x: Value) -> Value:
    return x if x.order == op.order else op.view(x.read, x)


def detach(op: Op, x: Value) -> Value:
    """A tensor that the model changes in place has no gradient, and its writes must stay known."""
    if x.positional or not is_float(x.dtype) or x.version or x.write:
        return identity(op, x)
    return op.view(lambda at: stopped(x.read(at)), x)


def expand(op: Op, x: Value) -> Value:
    return x if same_shape(x.shape, op.shape) else op.view(x.__getitem__, x)


def broadcast_and_convert(op: Op, x: Value) -> Value:
    if x.dtype == op.dtype:
        return op.view(x.__getitem__, x)
    return op.view(lambda at: converted(x[at], op.dtype), x)


def permute(op: Op, x: Value, dims: Sequence[int]) -> Value:
    places = [d % x.rank for d in dims]

    def view(of: Value) -> Value:
        return op.view(lambda at: of.read([at[places.index(d)] for d in range(x.rank)]), of)

    return viewed(op, x, view, lambda at: [at[d] for d in places])


def reshape(op: Op, x: Value) -> Value:
    if same_shape(x.shape, op.shape):
        return x
    if holds(count(op.shape) == 0):
        return op.view(lambda at: converted(0, op.dtype))
    groups = _groups(x.shape, op.shape)
    backward = [(new, old) for old, new in groups]

    def view(of: Value) -> Value:
        result = op.view(lambda at: of.read(_regrouped(at, backward, op.shape, x.shape)), of)
        if op.rank == 2 < x.rank and holds(op.shape[1] == x.shape[-1]):
            result.rows_of = of
        return result

    def move(at: Index) -> Index:
        """Only an outermost index is still out of range after the move."""
        position = _regrouped(at, groups, x.shape, op.shape)
        inner = [d for d in range(x.rank) if all(old[:1] != [d] for old, _ in groups)]
        tested = [at[d] for d in inner], [x.shape[d] for d in inner]
        return [unless_outside(index, *tested) for index in position[:1]] + position[1:]

    return viewed(op, x, view, move) if op.rank else view(x)


def _regrouped(at: Index, groups: _Groups, old: Sequence[Size], new: Sequence[Size]) -> list[Expr]:
    """Converts an index into the shape `old` to that element's index into the shape `new`."""
    result: list[Expr] = [0] * len(new)
    for before, after in groups:
        position = flattened([at[d] for d in before], [old[d] for d in before])
        for d, index in zip(after, unflattened(position, [new[d] for d in after]), strict=True):
            result[d] = index
    return result


def _groups(old: Sequence[Size], new: Sequence[Size]) -> _Groups:
    """Pairs up runs of old and new dimensions that hold the same number of elements. Each run is as
    short as possible.
    """
    before, after = ([d for d, n in enumerate(it) if not is_one(n)] for it in (old, new))
    groups = []
    while before and after and holds(old[before[-1]] == new[after[-1]]):
        groups.append(([before.pop()], [after.pop()]))
    while before and after:
        cuts = (
            (m, n)
            for m in range(1, len(before) + 1)
            for n in range(1, len(after) + 1)
            if holds(count([old[d] for d in before[:m]]) == count([new[d] for d in after[:n]]))
        )
        m, n = next(cuts, (len(before), len(after)))
        groups.append((before[:m], after[:n]))
        before, after = before[m:], after[n:]
    return groups


def wrapped(index: Any, size: Size) -> Expr:
    """A negative index counts from the end."""
    if holds(index >= 0) or holds(index < 0):
        return index if holds(index >= 0) else index + size
    return tw.select(index < 0, index + size, index)


def checked(op: Op, shape: Sequence[Size], index: Read, size: Size) -> Value:
    """Returns the values of `index`, read through an identity table of `size` elements, so that a
    call reports any value that is out of range.
    """
    table = op.func("positions", [size], lambda at: at[0]).tensor
    return op.func("index", shape, lambda at: table[index(at)])


def checked_position(op: Op, position: Expr, size: Size) -> Expr:
    """Returns `position`, and makes each call check it if it comes from `item()`."""
    if _compiler._range_of(tw.Expr(position)) is not None:
        return position
    return checked(op, [], lambda at: position, size).read([])


def select(op: Op, x: Value, dim: int, index: Any) -> Value:
    d = dim % x.rank
    position = wrapped(index, x.shape[d])
    # x is a view, so an unchecked bad position might land in the next row of its base tensor.
    if x.tensor is None:
        position = checked_position(op, position, x.shape[d])
    return op.view(lambda at: x.read([*at[:d], position, *at[d:]]), x)


def _strided(op: Op, x: Value, d: int, first: Size, step: Size = 1) -> Value:
    return op.view(lambda at: x.read(replaced(at, d, first + at[d] * step)), x)


def slice_along(op: Op, x: Value, dim: int, first: Size, step: Size) -> Value:
    """The elements first, first + step and so on, as many as the result has."""
    if same_shape(x.shape, op.shape) and is_one(step):
        return x
    return _strided(op, x, dim % x.rank, first, step)


def split(op: Op, x: Value, sizes: Sequence[Size], dim: int) -> list[Value]:
    parts, first = [], 0
    for n, size in enumerate(sizes):
        parts.append(_strided(op[n], x, dim % x.rank, first))
        first = first + size
    return parts


def flip(op: Op, x: Value, dims: Sequence[int]) -> Value:
    flipped = {d % max(x.rank, 1) for d in dims}
    return op.view(
        lambda at: x.read([x.shape[d] - 1 - i if d in flipped else i for d, i in enumerate(at)]), x
    )


def roll(op: Op, x: Value, shifts: Sequence[Size], dims: Sequence[int]) -> Value:
    def read(at: Index) -> Expr:
        if not dims:
            return x.read(
                unflattened((flattened(at, x.shape) - shifts[0]) % divisor(count(x.shape)), x.shape)
            )
        for shift, d in zip(shifts, dims, strict=True):
            at = replaced(at, d % x.rank, (at[d] - shift) % divisor(x.shape[d]))
        return x.read(at)

    return x if holds(count(x.shape) == 0) else op.view(read, x)


def repeat(op: Op, x: Value) -> Value:
    def read(at: Index) -> Expr:
        return x.read(
            [i % divisor(size) for i, size in zip(at[op.rank - x.rank :], x.shape, strict=True)]
        )

    return op.view(read, x)


def diagonal(op: Op, x: Value, offset: int, dim1: int, dim2: int) -> Value:
    shifts = {dim1 % x.rank: max(-offset, 0), dim2 % x.rank: max(offset, 0)}

    def read(at: Index) -> Expr:
        others = iter(at)
        return x.read([at[-1] + shifts[d] if d in shifts else next(others) for d in range(x.rank)])

    return op.view(read, x)


def unfold(op: Op, x: Value, dim: int, size: int, step: int) -> Value:
    if x.rank == 0:
        return op.view(x.__getitem__, x)
    d = dim % x.rank
    return op.view(lambda at: x.read(replaced(at[:-1], d, at[d] * step + at[-1])), x)
