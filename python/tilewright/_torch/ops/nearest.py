"""`interpolate` in the modes nearest and nearest-exact.

A source position is computed as a ratio of integers, which makes it an index. Where eager's float
rounding would pick another pixel, the position is computed in floats as eager does it. Eager has
three kernels, which round differently and ignore a scale factor for some sizes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import tilewright as tw
from tilewright import _compiler
from tilewright._tensor.ops.resize import Side
from tilewright._tensor.types import Expr, converted, name_of
from tilewright._tensor.values import Index, Value, settled
from tilewright._torch.op import AtenOp
from tilewright._torch.ops.resized_sides import Resizing, resizing_of
from tilewright._torch.registry import lowers

_LONGEST_COMPARED = 1 << 20
"""Along a dynamic side, eager's pixels are compared with the exact ones up to this position."""


@lowers(
    *(f"{name}{n}d" for name in ("upsample_nearest", "_upsample_nearest_exact") for n in (1, 2, 3))
)
def nearest(op: AtenOp, x: Value, shape: Any, *scales: Any) -> Value:
    resizing = resizing_of(op, x, scales)
    maps = [_nearest_map(op, resizing, side) for side in resizing.sides]

    def read(at: Index) -> Expr:
        return x.read([*at[:2], *(source(p) for source, p in zip(maps, at[2:], strict=True))])

    return op.view(read, x)


def _nearest_map(op: AtenOp, resizing: Resizing, side: Side) -> Callable[[Expr], Expr]:
    """Maps a position in the result to its source, as eager's kernel for this call does."""
    is_centred = "exact" in op.word
    usual = general = _rounded_map(side, is_centred, tw.f32)
    if not op.is_cuda and op.dtype == tw.f64:
        general = _rounded_map(side, is_centred, tw.f64)
    elif not op.is_cuda and is_centred:
        general = _rounded_map(side, is_centred, tw.f32, fused=True)

    def source(p: Expr) -> Expr:
        rounded = _either(resizing.is_vectorized(), usual(p), general(p))
        whole = p // max(int(side.factor or 1), 1)
        return tw.minimum(_either(resizing.ignores_factor(side), whole, rounded), side.size - 1)

    return source


def _either(condition: Expr, chosen: Expr, other: Expr) -> Expr:
    """Like tw.select, but returns one branch if the condition is known or the branches are equal.
    An index then stays an index.
    """
    known = str(chosen) == str(other) or settled(condition)
    if isinstance(known, tw.Expr):
        return tw.select(known, chosen, other)
    return chosen if known else other


def _rounded_map(
    side: Side, is_centred: bool, real: tw.Type, fused: bool = False
) -> Callable[[Expr], Expr]:
    """Returns the map from a position to floor(f32(centre * step)), with the step in the type
    `real`. If exact integer arithmetic picks the same pixels, the map uses that instead.

    A `fused` kernel subtracts 0.5 before it rounds the product, and then adds 0.5 again.
    """

    def source(p: Any, size: Any, outputs: Any, to: Callable[[Any, tw.Type], Any]) -> Any:
        exact_step = 1 / side.factor if side.factor else to(size, tw.f64) / outputs
        step = to(exact_step, real)
        centre = to(p, tw.f64 if fused else real)
        product = (centre + 0.5 if is_centred else centre) * step
        if fused:
            product = to(to(product - 0.5, tw.f32), tw.f64) + 0.5
        return to(to(product, tw.f32), tw.i64)

    over, under = side.ratio()

    def exact(p: Any) -> Any:
        return (2 * p + int(is_centred)) * over // (2 * under)

    def in_numpy(value: Any, dtype: tw.Type) -> Any:
        return np.asarray(value).astype(name_of(dtype))

    if isinstance(over, int) and isinstance(under, int):
        most = side.outputs
        if not isinstance(most, int):
            most = min(_compiler._range_of(most)[1], _LONGEST_COMPARED)
        p = np.arange(most)
        if np.array_equal(source(p, over, under, in_numpy), exact(p)):
            return exact
    return lambda p: source(p, side.size, side.outputs, converted)
