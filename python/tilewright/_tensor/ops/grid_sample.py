"""Samples an image or a volume at the positions that a grid gives."""

import functools
import itertools
import operator

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.types import Expr, widened
from tilewright._tensor.values import Index, Size, Value


def _reflected(position: Expr, low: float, span: Expr) -> Expr:
    """Folds `position` into the interval of length `span` that starts at `low`."""
    distance = abs(position - low)
    rest = tw.fmod(distance, span)
    is_turned = tw.fmod(tw.floor(distance / span), 2) != 0
    return tw.select(span > 0, low + tw.select(is_turned, span - rest, rest), 0)


def _position(coordinate: Expr, size: Size, padding: str, align_corners: bool) -> Expr:
    """Maps a coordinate from [-1, 1] to a position in units of voxels, which an i32 can hold."""
    length = tw.cast(tw.f64 if coordinate.type == tw.f64 else tw.f32, size)
    if align_corners:
        position, low, span = (coordinate + 1) / 2 * (length - 1), 0.0, length - 1
    else:
        position, low, span = ((coordinate + 1) * length - 1) / 2, -0.5, length
    if padding == "reflection":
        position = _reflected(position, low, span)
    margin = 2 if padding == "zeros" else 0
    return tw.select(tw.isnan(position), -2, tw.clamp(position, -margin, length - 1 + margin))


def grid_sample(op: Op, x: Value, grid: Value, mode: str, padding: str, align: bool) -> Value:
    """`mode` is "linear" or "nearest", and `padding` is "zeros", "border" or "reflection"."""
    volume = op.padded(x)

    def corners(position: Expr) -> list[tuple[Expr, Expr]]:
        """The voxels around `position` along one side, each with its weight."""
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
            corners(_position(coordinate, size, padding, align))
            for coordinate, size in zip(coordinates, x.shape[2:], strict=True)
        ]
        terms = []
        for corner in itertools.product(*sides):
            voxel, weights = zip(*corner, strict=True)
            terms.append(volume([n, c, *voxel]) * functools.reduce(operator.mul, weights[::-1]))
        return functools.reduce(operator.add, terms)

    return op.result(sample, "nc" + "opq"[2 - x.rank :])
