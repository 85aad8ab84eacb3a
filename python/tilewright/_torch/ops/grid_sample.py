"""grid_sample in three dimensions. PyTorch decomposes the two-dimensional one itself."""

import functools
import itertools
import operator

import tilewright as tw
from tilewright._torch.builder import Op
from tilewright._torch.registry import lowers
from tilewright._torch.values import Expr, Index, Size, Value, widened

_NEAREST = 1
_ZEROS, _BORDER, _REFLECTION = range(3)


def _reflected(position: Expr, low: float, span: Expr) -> Expr:
    """Folds `position` into the interval of length `span` that starts at `low`."""
    distance = abs(position - low)
    rest = tw.fmod(distance, span)
    is_turned = tw.fmod(tw.floor(distance / span), 2) != 0
    return tw.select(span > 0, low + tw.select(is_turned, span - rest, rest), 0)


def _position(coordinate: Expr, size: Size, padding: int, align_corners: bool) -> Expr:
    """Maps a coordinate from [-1, 1] to a position in units of voxels, which an i32 can hold."""
    length = tw.cast(tw.f64 if coordinate.type == tw.f64 else tw.f32, size)
    if align_corners:
        position, low, span = (coordinate + 1) / 2 * (length - 1), 0.0, length - 1
    else:
        position, low, span = ((coordinate + 1) * length - 1) / 2, -0.5, length
    if padding == _REFLECTION:
        position = _reflected(position, low, span)
    margin = 2 if padding == _ZEROS else 0
    return tw.select(tw.isnan(position), -2, tw.clamp(position, -margin, length - 1 + margin))


@lowers("grid_sampler_3d")
def grid_sample(op: Op, x: Value, grid: Value, mode: int, padding: int, align: bool) -> Value:
    volume = op.padded(x)

    def corners(position: Expr) -> list[tuple[Expr, Expr]]:
        """The voxels around `position` along one side, each with its weight."""
        if mode == _NEAREST:
            return [(tw.cast(tw.i32, tw.round(position)), 1.0)]
        below = tw.floor(position)
        first = tw.cast(tw.i32, below)
        return [(first, below + 1 - position), (first + 1, position - below)]

    def sample(at: Index) -> Expr:
        n, c, *place = at
        # The grid lists its coordinates as x, y, z, the reverse of the order of the dimensions.
        coordinates = [widened(grid.read([n, *place, d]), op.dtype) for d in (2, 1, 0)]
        sides = [
            corners(_position(coordinate, size, padding, align))
            for coordinate, size in zip(coordinates, x.shape[2:], strict=True)
        ]
        terms = [
            volume([n, c, k, i, j]) * (across * down * deep)
            for (k, deep), (i, down), (j, across) in itertools.product(*sides)
        ]
        return functools.reduce(operator.add, terms)

    return op.result(sample, "ncopq")
