"""Running sums, products and extremes."""

from collections.abc import Callable
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.reductions import in_result_type
from tilewright._tensor.ops.slopes import differentiated_as
from tilewright._tensor.types import INFINITY, Expr, is_float, limits_of
from tilewright._tensor.values import (
    Index,
    Size,
    Value,
    count,
    flattened,
    holds,
    replaced,
    unflattened,
)


def _counter(size: Size) -> Any:
    """The narrowest type that can count `size` elements."""
    return tw.i32 if holds(size < 2**31) else tw.i64


def running(op: Op, x: Value, dim: int, scan: Callable[[Any, Expr], Expr]) -> Value:
    """`scan` takes an axis and a term, as tw.cumsum does."""
    term = in_result_type(op, x)
    return op.result(term if x.rank == 0 else lambda at: scan(at[dim], term(at)))


def running_extreme(op: Op, x: Value, dim: int, is_max: bool) -> tuple[Value, Value]:
    """Gives the position of the last of equal values. A NaN replaces any earlier value."""
    if x.rank == 0:
        return x, op[1].result(lambda at: 0)
    scan = tw.cummax if is_max else tw.cummin
    dtype = tw.u8 if x.dtype == tw.boolean else x.dtype
    limits = limits_of(dtype)
    ends = (-INFINITY, INFINITY) if is_float(dtype) else (limits.min, limits.max)

    def merge(a: Any, b: Any) -> tuple[Expr, Expr]:
        wins = (b[1] >= 0) & (tw.isnan(b[0]) | (b[0] >= a[0] if is_max else b[0] <= a[0]))
        return tw.select(wins, b[0], a[0]), tw.select(wins, b[1], a[1])

    def position(at: Index) -> Expr:
        pair = x.read(at), tw.cast(_counter(x.shape[dim]), at[dim])
        return tw.associative_scan(at[dim], pair, (ends[not is_max], -1), merge)[1]

    positions = op.func("position", op.shape, position, op.order)

    def value(at: Index) -> Expr:
        source = tw.clamp(positions.read(at), 0, x.shape[dim] - 1)
        chosen = x.read(replaced(at, dim % x.rank, source))
        return differentiated_as(scan(at[dim], x.read(at)), chosen)

    return op.result(value), op[1].result(position)


def masked_scatter(op: Op, x: Value, mask: Value, source: Value) -> Value:
    def flat(value: Value, shape: Any) -> Value:
        return Value(
            (count(shape),), value.dtype, lambda at: value[unflattened(at[0], shape)], (0,)
        )

    chosen, supply = flat(mask, op.shape), op.stored(flat(source, source.shape))
    counter = _counter(chosen.shape[0])
    taken = op.func(
        "taken",
        chosen.shape,
        lambda at: tw.cumsum(at[0], tw.cast(counter, chosen.read(at)), exclusive=True),
    )

    def body(at: Index) -> Expr:
        position = tw.select(mask[at], taken.read([flattened(at, op.shape)]), 0)
        return tw.select(mask[at], supply[position], x[at])

    return op.result(body)
