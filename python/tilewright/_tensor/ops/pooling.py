"""Pooling over sliding and adaptive windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.convolution import Window
from tilewright._tensor.ops.slopes import differentiated_as
from tilewright._tensor.types import INFINITY, Expr, is_float, limits_of
from tilewright._tensor.values import (
    Index,
    Size,
    Value,
    count,
    flattened,
    holds,
    is_one,
    unflattened,
)


@dataclass
class _Side:
    """The windows along one dimension. Window p covers first(p) + gap * (0 .. length(p))."""

    first: Any
    longest: Size
    gap: int = 1
    length: Any = None
    """A function from p to the window's length, if some windows are shorter than `longest`."""


def _sliding(windows: Sequence[Window]) -> list[_Side]:
    return [
        _Side(lambda p, it=it: p * it.stride - it.before, it.size, it.dilation) for it in windows
    ]


def _adaptive(op: Op, x: Value, rank: int) -> list[_Side]:
    def side(size: Size, outputs: Size) -> _Side:
        def first(p: Expr) -> Expr:
            return p * size // outputs

        longest = (size + outputs - 1) // outputs + tw.clamp(size % outputs - 1, 0, 1)
        return _Side(
            first, longest, 1, lambda p: ((p + 1) * size + outputs - 1) // outputs - first(p)
        )

    return [side(x.shape[d], op.shape[d]) for d in range(-rank, 0)]


def _pooled(
    op: Op, x: Value, sides: list[_Side], role: str, over: Any, only: Value | None = None
) -> Value:
    """`only` has the number of a tap for each window, whose other taps then do not count."""
    lowest = -INFINITY if is_float(x.dtype) else limits_of(x.dtype).min
    nothing = 0 if over is tw.sum else lowest
    image = op.padded(x, lambda tensor: tw.pad(tensor, nothing))
    lengths = [side.longest for side in sides]
    window = op.axes(lengths, "trs")

    def body(at: Index) -> Expr:
        source = list(at[: -len(sides)])
        inside = True if only is None else only.read(at) == flattened(window, lengths)
        for p, r, side in zip(at[-len(sides) :], window, sides, strict=True):
            source.append(side.first(p) + r * side.gap)
            inside = inside if side.length is None else (r < side.length(p)) & inside
        return over(window, tw.select(inside, image(source), nothing))

    return op.func(role, op.shape, body, op.order, _letters(sides))


def _letters(sides: list[_Side]) -> str:
    return "nc" + "opq"[-len(sides) :]


def _greatest(op: Op, x: Value, sides: list[_Side]) -> Any:
    """The first of a window's equal maxima gets the whole gradient."""
    greatest, letters = _pooled(op, x, sides, "greatest", tw.max), _letters(sides)
    tap, sizes = _pooled(op, x, sides, "tap", tw.argmax), x.shape[-len(sides) :]
    # This is what a forward pass saves for its backward, so it is as narrow as it can be.
    short = tw.u8 if holds(count([side.longest for side in sides]) <= 256) else tw.i64
    choice = op.func("choice", op.shape, lambda at: tw.cast(short, tap.read(at)), op.order, letters)
    chosen = _pooled(op, x, sides, "chosen", tw.sum, only=choice)
    y = op.result(lambda at: differentiated_as(greatest.read(at), chosen.read(at)), letters)
    if len(op) == 1:
        return y

    def position(at: Index) -> Expr:
        taps = unflattened(tap.read(at), [side.longest for side in sides])
        found = []
        for p, r, side in zip(at[-len(sides) :], taps, sides, strict=True):
            # In a window that is all -inf, the first tap may lie in the padding.
            index = side.first(p) + r * side.gap
            found.append(tw.select(index < 0, index % side.gap, index))
        return flattened(found, sizes)

    return y, op[1].result(position, letters)


def max_pool(op: Op, x: Value, windows: Sequence[Window]) -> Any:
    """A second result is the position of each maximum in its own channel."""
    return _greatest(op, x, _sliding(windows))


def adaptive_max_pool(op: Op, x: Value, rank: int) -> Any:
    return _greatest(op, x, _adaptive(op, x, rank))


def average_pool(
    op: Op, x: Value, windows: Sequence[Window], counts_padding: bool, divisor: int | None = None
) -> Value:
    sides = _sliding(windows)
    total = _pooled(op, x, sides, "total", tw.sum)

    def covered(at: Index) -> Expr:
        lengths = []
        for d, it in enumerate(windows, x.rank - len(windows)):
            start, end = (-it.before, x.shape[d] + it.after) if counts_padding else (0, x.shape[d])
            lengths.append(_taps_within(it, at[d] * it.stride - it.before, start, end))
        return count(lengths)

    divide = tw.true_div if is_float(op.dtype) else tw.trunc_div
    return op.result(lambda at: divide(total.read(at), divisor or covered(at)), _letters(sides))


def _taps_within(window: Window, first: Expr, start: Size, end: Size) -> Expr:
    """How many taps of the window that begins at `first` lie from `start` up to `end`."""
    if is_one(window.dilation):
        return tw.minimum(first + window.size, end) - tw.maximum(first, start)

    def taps_before(position: Size) -> Expr:
        return tw.clamp(-((first - position) // window.dilation), 0, window.size)

    return taps_before(end) - taps_before(start)


def adaptive_average_pool(op: Op, x: Value, rank: int) -> Value:
    sides = _adaptive(op, x, rank)
    total = _pooled(op, x, sides, "total", tw.sum)

    def average(at: Index) -> Expr:
        lengths = [side.length(p) for p, side in zip(at[-len(sides) :], sides, strict=True)]
        return total.read(at) / count(lengths)

    return op.result(average, _letters(sides))
