"""Linear and cubic resizing. A source position is a ratio of integers, which makes it an index."""

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.types import Expr, converted, real_for
from tilewright._tensor.values import (
    Index,
    Read,
    Size,
    Value,
    holds,
    replaced,
    settled,
    simplest_ratio,
)

Taps = Callable[[Expr], Sequence[tuple[int, Expr]]]
"""Takes a source position's fractional part, and returns the offset and the weight of each pixel
that is blended.
"""


Ratio = tuple[Size, Size]
"""Source pixels for each pixel of the result, as a numerator and a denominator."""


class Side(NamedTuple):
    """One dimension that is resized."""

    d: int
    size: Size
    outputs: Size
    factor: float | None

    def ratio(self, align_corners: bool = False) -> Ratio:
        if align_corners:
            gaps = settled(tw.maximum(self.outputs - 1, 1))
            spread = settled(tw.clamp(self.outputs - 1, 0, 1))  # A lone pixel lies at the start.
            return _lowest_terms((self.size - 1) * spread, gaps)
        if self.factor is None:
            return _lowest_terms(self.size, self.outputs)
        return (1 / simplest_ratio(self.factor)).as_integer_ratio()


def _lowest_terms(over: Size, under: Size) -> Ratio:
    if isinstance(over, int) and isinstance(under, int):
        return Fraction(over, max(under, 1)).as_integer_ratio()
    for whole in range(1, 9):
        if holds(under == whole * over):
            return 1, whole
    return over, under


def linear_taps(beyond: Expr) -> list[tuple[int, Expr]]:
    return [(0, 1 - beyond), (1, beyond)]


def _cubic_weight(distance: Expr, a: float) -> Expr:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((distance - 5) * distance + 8) * distance * a - 4 * a
    return tw.select(distance <= 1, near, tw.select(distance < 2, far, 0))


def cubic_taps(beyond: Expr, a: float = -0.75) -> list[tuple[int, Expr]]:
    return [(offset, _cubic_weight(abs(beyond - offset), a)) for offset in (-1, 0, 1, 2)]


def interpolate(
    op: Op,
    x: Value,
    sides: Sequence[Side],
    align_corners: bool,
    taps: Taps,
    is_copied: Callable[[Side], Expr],
) -> Value:
    """Where `is_copied(side)` holds, that side is left as it is."""
    if op.dtype == tw.u8:
        for side in reversed(sides):
            x = _in_fixed_point(op, x, side, align_corners, taps)
        return op.result(x.read)
    read = op.padded(x, tw.pad_edge)
    for side in reversed(sides):
        if not holds(operator.eq(*side.ratio(align_corners))):
            blended = _between(op, read, side, align_corners, taps)
            read = _unless(is_copied(side), read, blended)
    return op.result(read)


def _unless(is_copied: Expr, before: Read, after: Read) -> Read:
    return lambda at: tw.select(is_copied, before(at), after(at))


def _position(side: Side, p: Expr, align_corners: bool, real: tw.Type) -> tuple[Expr, Expr]:
    """The source pixel at or before the centre of pixel p, and the fraction beyond that one."""
    over, under = side.ratio(align_corners)
    centre = 2 * p * over + (0 if align_corners else over - under)
    return centre // (2 * under), converted(centre % (2 * under), real) / (2 * under)


def _between(op: Op, read: Read, side: Side, align_corners: bool, taps: Taps) -> Read:
    real = real_for(op.dtype)

    def blended(at: Index) -> Expr:
        pixel, beyond = _position(side, at[side.d], align_corners, real)
        first, *rest = (
            weight * read(replaced(at, side.d, pixel + offset)) for offset, weight in taps(beyond)
        )
        return sum(rest, first)

    return blended


def _in_fixed_point(op: Op, x: Value, side: Side, align_corners: bool, taps: Taps) -> Value:
    """Resizes a uint8 image along one dimension. As in PyTorch, the weights are fixed-point
    numbers of 15 bits, and the pass over each dimension rounds its result.
    """
    offsets = [offset for offset, _ in taps(tw.cast(tw.f64, 0))]
    p, k = op.axes([side.outputs, len(offsets)], "pk")
    pixel, beyond = _position(side, p, align_corners, tw.f64)
    # The weights of pixels past an edge are added to the edge pixel's weight before rounding.
    shares = (
        tw.select(tw.clamp(pixel + offset, 0, side.size - 1) == pixel + offsets[0] + k, weight, 0)
        for offset, weight in taps(beyond)
    )
    weights = op.builder.define(op.name("weights"), [p, k], sum(shares))
    peak = op.func("peak", [], lambda at: tw.max([p, k], weights.read([p, k]))).read([])
    unit = tw.select(peak < 1 - 2**-16, tw.select(peak < 0.5 - 2**-17, 2**16, 2**15), 2**14)

    def whole_weight(at: Index) -> Expr:
        weight = weights.read(at) * unit
        return tw.cast(tw.i32, weight + tw.select(weight < 0, -0.5, 0.5))

    whole, image = op.func("whole_weights", weights.shape, whole_weight), op.padded(x, tw.pad_edge)

    def blended(at: Index) -> Expr:
        first = _position(side, at[side.d], align_corners, tw.f64)[0]
        terms = (
            whole.read([at[side.d], n]) * image(replaced(at, side.d, first + offset))
            for n, offset in enumerate(offsets)
        )
        return tw.cast(tw.u8, tw.clamp(sum(terms, unit // 2) // unit, 0, 255))

    read = _unless(side.outputs == side.size, image, blended)
    return op.func("pass", replaced(x.shape, side.d, side.outputs), read, x.order)


def antialiased(
    op: Op,
    x: Value,
    sides: Sequence[Side],
    align_corners: bool,
    is_cubic: bool,
    is_copied: Callable[[Side], Expr],
) -> Value:
    for side in sides:
        x = _filtered(op, x, side, align_corners, is_cubic, is_copied(side))
    return op.result(x.read)


def _filtered(
    op: Op, x: Value, side: Side, align_corners: bool, is_cubic: bool, is_copied: Expr
) -> Value:
    """Resizes one dimension with antialiasing, as a product with a matrix of filter weights. The
    filter is stretched where the image shrinks.
    """
    (over, under), d = side.ratio(align_corners), side.d
    step = converted(over, real_for(op.dtype)) / under
    step = tw.select(is_copied, 1, step)
    (k,) = op.axes([side.size], "k")

    def weight(at: Index) -> Expr:
        distance = abs(at[1] + 0.5 - step * (at[0] + 0.5)) / tw.maximum(step, 1)
        return _cubic_weight(distance, -0.5) if is_cubic else tw.maximum(1 - distance, 0)

    raw = op.func("filter", [side.outputs, side.size], weight)
    total = op.func("total", [side.outputs], lambda at: tw.sum(k, raw.read([at[0], k])))
    share = op.func("share", raw.shape, lambda at: raw.read(at) / total.read(at[:1]))
    return op.func(
        "filtered",
        replaced(x.shape, d, side.outputs),
        lambda at: tw.sum(k, x.read(replaced(at, d, k)) * share.read([at[d], k])),
    )
