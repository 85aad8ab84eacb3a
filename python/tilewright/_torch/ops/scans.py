"""Running sums, products and extremes."""

from typing import Any

import torch

import tilewright as tw
from tilewright._torch.builder import Op
from tilewright._torch.ops.reductions import in_result_type
from tilewright._torch.registry import lowers
from tilewright._torch.values import (
    INFINITY,
    Expr,
    Index,
    Size,
    Value,
    count,
    flattened,
    holds,
    unflattened,
)


def _counter(size: Size) -> Any:
    """The narrowest type that can count `size` elements."""
    return tw.i32 if holds(size < 2**31) else tw.i64


@lowers("cumsum", "cumprod", "logcumsumexp")
def running(op: Op, x: Value, dim: int) -> Value:
    term, scan = in_result_type(op, x), getattr(tw, op.word)
    return op.result(term if x.rank == 0 else lambda at: scan(at[dim], term(at)))


@lowers("cummax", "cummin")
def running_extreme(op: Op, x: Value, dim: int) -> tuple[Value, Value]:
    """Gives the position of the last of equal values. A NaN replaces any earlier value."""
    if x.rank == 0:
        return x, op[1].result(lambda at: 0)
    is_max, scan = op.word == "cummax", getattr(tw, op.word)
    dtype = torch.uint8 if x.dtype == torch.bool else x.dtype
    ends = (
        (-INFINITY, INFINITY)
        if dtype.is_floating_point
        else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    )

    def merge(a: Any, b: Any) -> tuple[Expr, Expr]:
        wins = (b[1] >= 0) & (tw.isnan(b[0]) | (b[0] >= a[0] if is_max else b[0] <= a[0]))
        return tw.select(wins, b[0], a[0]), tw.select(wins, b[1], a[1])

    def position(at: Index) -> Expr:
        pair = x.read(at), tw.cast(_counter(x.shape[dim]), at[dim])
        return tw.associative_scan(at[dim], pair, (ends[not is_max], -1), merge)[1]

    return op.result(lambda at: scan(at[dim], x.read(at))), op[1].result(position)


@lowers("masked_scatter")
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
