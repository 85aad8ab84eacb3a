"""Linear and cubic resizing. A source position is a ratio of integers, which makes it an index."""

import math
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


class Line(NamedTuple):
    """Pixel p of the result lies at the position (p * step + start) / under in the source."""

    step: Size
    start: Size
    under: Size

    def position(self, p: Expr, real: tw.Type) -> tuple[Expr, Expr]:
        """The source pixel at or before pixel p, and the fraction beyond that one."""
        centre = p * self.step + self.start
        return centre // self.under, converted(centre % self.under, real) / self.under


class Kernel(NamedTuple):
    """A filter: the weight at a distance, which is 0 from `reach` pixels on."""

    weight: Callable[[Expr], Expr]
    reach: int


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

    def line(self, align_corners: bool = False) -> Line:
        """Aligns the centres of the corner pixels, or else the outer edges of the images."""
        over, under = self.ratio(align_corners)
        return Line(2 * over, 0 if align_corners else over - under, 2 * under)


def _lowest_terms(over: Size, under: Size) -> Ratio:
    if isinstance(over, int) and isinstance(under, int):
        return Fraction(over, max(under, 1)).as_integer_ratio()
    for whole in range(1, 9):
        if holds(under == whole * over):
            return 1, whole
    return over, under


def linear_taps(beyond: Expr) -> list[tuple[int, Expr]]:
    return [(0, 1 - beyond), (1, beyond)]


def linear_kernel() -> Kernel:
    return Kernel(lambda distance: tw.maximum(1 - distance, 0), 1)


def cubic_kernel(a: float) -> Kernel:
    return Kernel(lambda distance: _cubic_weight(distance, a), 2)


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
            between = blended(read, side.d, side.line(align_corners), taps, real_for(op.dtype))
            read = _unless(is_copied(side), read, between)
    return op.result(read)


def _unless(is_copied: Expr, before: Read, after: Read) -> Read:
    return lambda at: tw.select(is_copied, before(at), after(at))


def blended(read: Read, d: int, line: Line, taps: Taps, real: tw.Type) -> Read:
    """Resizes dimension d of an image that `read` extends beyond its edges."""

    def element(at: Index) -> Expr:
        pixel, beyond = line.position(at[d], real)
        first, *rest = (
            weight * read(replaced(at, d, pixel + offset)) for offset, weight in taps(beyond)
        )
        return sum(rest, first)

    return element


def windowed(
    op: Op, x: Value, d: int, line: Line, kernel: Kernel, stretch: float, skips_outside: bool
) -> Value:
    """Resizes dimension d by a filter that is `stretch` times wider than `kernel`. Beyond the edges
    the image repeats its last pixel, or with `skips_outside` does not count.
    """
    reach = math.ceil(kernel.reach * stretch)
    (k,), image = op.axes([2 * reach], "k"), op.padded(x, tw.pad_edge)

    def source(p: Expr, tap: Expr) -> Expr:
        return line.position(p, op.dtype)[0] + tap + 1 - reach

    def weight(at: Index) -> Expr:
        distance = abs(at[1] + 1 - reach - line.position(at[0], op.dtype)[1]) / stretch
        is_inside = (source(*at) >= 0) & (source(*at) < x.shape[d])
        return tw.select(is_inside if skips_outside else True, kernel.weight(distance), 0)

    raw = op.func("filter", [op.shape[d], 2 * reach], weight)
    total = op.func("total", [op.shape[d]], lambda at: tw.sum(k, raw.read([at[0], k])))
    share = op.func("share", raw.shape, lambda at: raw.read(at) / total.read(at[:1]))
    return op.result(
        lambda at: tw.sum(k, image(replaced(at, d, source(at[d], k))) * share.read([at[d], k]))
    )


def _in_fixed_point(op: Op, x: Value, side: Side, align_corners: bool, taps: Taps) -> Value:
    """Resizes a uint8 image along one dimension. As in PyTorch, the weights are fixed-point
    numbers of 15 bits, and the pass over each dimension rounds its result.
    """
    offsets = [offset for offset, _ in taps(tw.cast(tw.f64, 0))]
    p, k = op.axes([side.outputs, len(offsets)], "pk")
    pixel, beyond = side.line(align_corners).position(p, tw.f64)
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

    def mixed(at: Index) -> Expr:
        first = side.line(align_corners).position(at[side.d], tw.f64)[0]
        terms = (
            whole.read([at[side.d], n]) * image(replaced(at, side.d, first + offset))
            for n, offset in enumerate(offsets)
        )
        return tw.cast(tw.u8, tw.clamp(sum(terms, unit // 2) // unit, 0, 255))

    read = _unless(side.outputs == side.size, image, mixed)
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
        return (cubic_kernel(-0.5) if is_cubic else linear_kernel()).weight(distance)

    raw = op.func("filter", [side.outputs, side.size], weight)
    total = op.func("total", [side.outputs], lambda at: tw.sum(k, raw.read([at[0], k])))
    share = op.func("share", raw.shape, lambda at: raw.read(at) / total.read(at[:1]))
    return op.func(
        "filtered",
        replaced(x.shape, d, side.outputs),
        lambda at: tw.sum(k, x.read(replaced(at, d, k)) * share.read([at[d], k])),
    )
