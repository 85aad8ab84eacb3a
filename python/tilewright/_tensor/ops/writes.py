"""Writes at positions, and their way through views to an input that the model changes.

PyTorch records `cache[layer][:, at] = k` as a write into a copy of the view `cache[layer]`, and
then a write of that whole copy into the cache. Here the first write is passed on to each view in
turn. It ends as one scatter onto the input, which then touches only what was written.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import tilewright as tw
from tilewright import _compiler
from tilewright._tensor.builder import Op, held_in
from tilewright._tensor.ops.slopes import stopped
from tilewright._tensor.types import Expr, is_float, rounded
from tilewright._tensor.values import (
    Index,
    Size,
    Value,
    Version,
    Write,
    count,
    holds,
    is_data,
    same_shape,
)

Move = Callable[[Index], Index]
"""Maps a position in one view of a tensor to the same element's position in another view."""

_Combiner = Callable[[Expr, Expr], Expr]
_COMBINERS: dict[str, tuple[_Combiner, _Combiner]] = {
    "sum": (operator.iadd, operator.ior),
    "prod": (operator.imul, operator.iand),
    "amax": (tw.maximum, operator.ior),
    "amin": (tw.minimum, operator.iand),
}
"""For numbers, and for booleans."""


def scattered(op: Op, write: Write, role: str = "") -> Value:
    """Defines a Func that is the write's base after the write."""
    may_replace = write.how is None and not write.is_distinct and write.credits_replaced
    if may_replace and is_float(write.base.dtype) and write.base.version is None:
        return _assigned(op, write, role)
    return _plainly_scattered(op, write, role)


def _assigned(op: Op, write: Write, role: str) -> Value:
    """As in PyTorch, a value gets the gradient at its position even if a later one replaces it."""
    base = write.base
    start = op.builder.copy(op.name("base"), base, base.order)
    values = op.func("values", write.shape, lambda at: tw.cast(base.dtype, write.value(at)))
    constant = replace(base, read=lambda at: stopped(base.read(at)), tensor=None)
    result = _plainly_scattered(
        op, replace(write, base=constant, value=lambda at: stopped(write.value(at))), role
    )

    def backward(given: Any) -> list[Any]:
        gradient = held_in(given, base.order)
        kept = _plainly_scattered(op, replace(write, base=gradient, value=lambda at: 0.0), "kept")
        taken = op.func("taken", write.shape, lambda at: gradient.read(write.position(at)))
        return [kept.tensor, taken.tensor]

    tw.custom_gradient([result.tensor], [start.tensor, values.tensor], backward)
    return result


def _plainly_scattered(op: Op, write: Write, role: str) -> Value:
    base = write.base
    result = op.builder.copy(op.name(role), base, base.order)
    axes = op.axes(write.shape, "pqrs")
    func = result.tensor.over(axes) if axes else result.tensor
    func = func.distinct() if write.is_distinct else func
    at, value = tuple(write.position(axes)), rounded(write.value(axes), base.dtype)
    if write.how is not None:
        value = _COMBINERS[write.how][base.dtype == tw.boolean](func[at], value)
    func[at] = value
    return result


def after(op: Op, write: Write, plain: Value | None = None) -> Value:
    """The write's base after the write. `plain` is that result as a view, where a view can say it.

    A view costs no kernel, so it is preferred, unless the base is an input that the model changes.
    """
    version = write.base.version
    if holds(count(write.shape) == 0):
        return write.base
    if version is not None and is_same(op, write.base, version.whole):
        whole = scattered(op, replace(write, base=version.whole))
        whole.version = Version(version.input, whole)
        return whole
    result = plain or scattered(op, write)
    return replace(result, version=None, write=write if version else None)


def viewed(op: Op, x: Value, view: Callable[[Value], Value], move: Move) -> Value:
    """Returns `view(x)`, for a view that has each element of `x` exactly once."""
    if x.write is None:
        return view(x)
    return after(op, _moved(x.write, view(x.write.base), move), view(x))


def placed(op: Op, x: Value, new: Value, move: Move, plain: Value) -> Value:
    """Returns `plain`, which is `x` with the element `at` of `new` in the place `move(at)`."""
    if x.version is None:
        return plain
    part = Value(new.shape, x.dtype, lambda at: x.read(move(at)), new.order)
    if new.write is not None and is_same(op, new.write.base, part):
        return after(op, _moved(new.write, x, move), plain)
    return after(op, Write(x, new.shape, move, new.read, is_distinct=True), plain)


def _moved(write: Write, base: Value, move: Move) -> Write:
    return replace(write, base=base, position=lambda at: move(write.position(at)))


def unless_outside(position: Expr, at: Index, shape: Sequence[Size]) -> Expr:
    """Returns `position`, or -1 if an index in `at` comes from data and lies outside `shape`. The
    scatter then reports the index, which might otherwise land elsewhere in the input.
    """
    tests = [
        (index >= 0) & (index < size)
        for index, size in zip(at, shape, strict=True)
        if is_data(index)
    ]
    return tw.select(functools.reduce(operator.and_, tests), position, -1) if tests else position


def is_same(op: Op, a: Value, b: Value) -> bool:
    """Whether the two Values are sure to hold the same elements."""
    if a.dtype != b.dtype or not same_shape(a.shape, b.shape):
        return False
    at = op.axes(a.shape)
    return a is b or bool(_compiler._is_same(a.read(at), b.read(at)))
