"""Samples an image or a volume at the positions that a grid gives."""

import functools
import itertools
import operator

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.resize import cubic_taps
from tilewright._tensor.ops.slopes import only_where
from tilewright._tensor.types import Expr, real_for, widened
from tilewright._tensor.values import Index, Size, Value


def _reflected(position: Expr, low: float, span: Expr) -> Expr:
    """Folds `position` into the interval of length `span` that starts at `low`."""
    distance = abs(position - low)
    rest = tw.fmod(distance, span)
    is_turned = tw.fmod(tw.floor(distance / span), 2) != 0
    return tw.select(span > 0, low + tw.select(is_turned, span - rest, rest), 0)


def _position(coordinate: Expr, size: Size, align_corners: bool) -> Expr:
    """Maps a coordinate from [-1, 1] to a position in units of voxels."""
    length = tw.cast(real_for(coordinate.type), size)
    if align_corners:
        return (coordinate + 1) / 2 * (length - 1)
    return ((coordinate + 1) * length - 1) / 2


def _confined(position: Expr, size: Size, padding: str, align_corners: bool) -> Expr:
    """Applies the padding to a position. An i32 can hold the result."""
    length = tw.cast(real_for(position.type), size)
    if padding == "reflection":
        position = _reflected(position, *((0.0, length - 1) if align_corners else (-0.5, length)))
    margin = 2 if padding == "zeros" else 0
    inside = tw.clamp(position, -margin, length - 1 + margin)
    inside = only_where((position > -margin) & (position < length - 1 + margin), inside)
    return tw.select(tw.isnan(position), -2, inside)


def grid_sample(op: Op, x: Value, grid: Value, mode: str, padding: str, align: bool) -> Value:
    """`mode` is "nearest", "linear" or "cubic". `padding` is "zeros", "border" or "reflection"."""
    volume = op.padded(x)

    def corners(position: Expr, size: Size) -> list[tuple[Expr, Expr]]:
        """The voxels around `position` along one side, each with its weight."""
        if mode == "cubic":  # The padding applies to each voxel, and not to the position.
            below = tw.floor(position)
            return [
                (tw.cast(tw.i32, _confined(below + offset, size, padding, align)), weight)
                for offset, weight in cubic_taps(position - below)
            ]
        position = _confined(position, size, padding, align)
        if mode == "nearest":
            return [(tw.cast(tw.i32, tw.round(position)), 1.0)]
        below = tw.floor(position)
        first = tw.cast(tw.i32, below)
        return [(first, below + 1 - position), (first + 1, position - below)]

    def sample(at: Index) -> Expr:
        n, c, *place = at
        # The grid lists its coordinates as x, y, z, the reverse of the order of the dimensions.
        coordinates = [
            widened(grid.read([n, *place, d]), op.dtype) for d in range(x.rank - 2)[::-1]
        ]
        sides = [
            corners(_position(coordinate, size, align), size)
            for coordinate, size in zip(coordinates, x.shape[2:], strict=True)
        ]
        terms = []
        for corner in itertools.product(*sides):
            voxel, weights = zip(*corner, strict=True)
            terms.append(volume([n, c, *voxel]) * functools.reduce(operator.mul, weights[::-1]))
        return functools.reduce(operator.add, terms)

    return op.result(sample, "nc" + "opq"[2 - x.rank :])
