"""Sums, extremes, variances and norms of vectors."""

from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.functions import root, scaled
from tilewright._tensor.ops.rows import Reduction, Rows
from tilewright._tensor.ops.slopes import differentiated_as, only_where, stopped
from tilewright._tensor.types import INFINITY, Expr, converted, widened
from tilewright._tensor.values import Index, Read, Value, holds


def in_result_type(op: Op, x: Value) -> Read:
    """Reads `x` in the result's type. The elements are converted before they are reduced."""
    if x.dtype == op.dtype:
        return x.read
    return lambda at: tw.cast(op.dtype, x.read(at))


def accumulate(op: Op, x: Value, dims: Any, over: Reduction) -> Value:
    """`over` is tw.sum or tw.product."""
    rows = Rows(op, x, dims)
    return rows.result(rows.reduce("reduced", over, in_result_type(op, x)))


def mean(op: Op, x: Value, dims: Any) -> Value:
    rows = Rows(op, x, dims)
    total = rows.reduce("total", tw.sum, in_result_type(op, x))
    return rows.result(lambda at: total(at) / rows.count)


def extreme(op: Op, x: Value, dims: Any, over: Reduction) -> Value:
    """`over` is tw.max or tw.min."""
    rows = Rows(op, x, dims)
    return rows.result(rows.reduce("reduced", over, x.read))


def position_of_extreme(op: Op, x: Value, dim: int | None, over: Reduction) -> Value:
    """`over` is tw.argmax or tw.argmin."""
    rows = Rows(op, x, dim)
    return rows.result(rows.reduce("position", over, x.read, row_major=True))


def extreme_and_position(op: Op, x: Value, dim: int, is_max: bool) -> tuple[Value, Value]:
    """The element at the position gets the whole gradient, which `extreme` shares among ties."""
    rows = Rows(op, x, dim)
    value = rows.reduce("reduced", tw.max if is_max else tw.min, x.read)
    position = rows.reduce("position", tw.argmax if is_max else tw.argmin, x.read, row_major=True)

    def if_chosen(at: Index) -> Expr:
        return tw.select((at[dim] if at else 0) == position(at), x.read(at), 0)

    chosen = rows.reduce("chosen", tw.sum, if_chosen)
    y = rows.result(lambda at: differentiated_as(value(at), chosen(at)))
    return y, rows.result(position, op[1])


def any_or_all(op: Op, x: Value, dims: Any, is_any: bool) -> Value:
    if dims is not None and not isinstance(dims, int) and len(dims) == 0:
        return op.result(lambda at: converted(x[at], tw.boolean))
    rows = Rows(op, x, dims)

    def decides(at: Index) -> Expr:
        truth = converted(x.read(at), tw.boolean)
        return truth if is_any else ~truth

    found = rows.reduce("count", tw.sum, decides)
    return rows.result(lambda at: (found(at) != 0) if is_any else (found(at) == 0))


def variance(
    op: Op, x: Value, dims: Any, correction: Any, *, is_root: bool, is_scaled: bool
) -> Any:
    """The variance, or with `is_root` the standard deviation. A second result is the mean. With
    `is_scaled` the terms are first brought near 1, so that no square overflows or underflows.
    """
    rows = Rows(op, x, dims)
    freedom = tw.maximum(rows.count - correction, 0)
    scale = rows.reduce("scale", _inverse_size, x.read) if is_scaled else lambda at: 1

    def term(at: Index) -> Expr:
        return scaled(x.read(at), scale(at))

    def unscaled(value: Expr, at: Index) -> Expr:
        return scaled(value, 1 / scale(at))

    # The variance takes two passes, since E[x * x] - E[x] ** 2 suffers from cancellation.
    mean = rows.reduce("mean", lambda axes, it: tw.sum(axes, it) / rows.count, term)
    squares = rows.reduce("squares", tw.sum, lambda at: (term(at) - mean(at)) ** 2)

    def spread(at: Index) -> Expr:
        power = squares(at) / freedom
        deviation = differentiated_as(tw.sqrt(power), root(power, 2))
        return unscaled(deviation if is_root else unscaled(power, at), at)

    y = rows.result(spread)
    return (y, rows.result(lambda at: unscaled(mean(at), at), op[1])) if len(op) == 2 else y


def _inverse_size(axes: Any, term: Expr) -> Expr:
    """A scale that brings the terms near 1. It is a power of two, so scaling rounds nothing."""
    return stopped(tw.exp2(-tw.clamp(tw.round(tw.log2(tw.sum(axes, abs(term)))), -120, 120)))


def norm(op: Op, x: Value, order: float, dims: Any) -> Value:
    rows = Rows(op, x, dims)
    if order != 0 and holds(rows.count == 1):  # A power of a single element might overflow.
        order = 1
    return rows.result(p_norm(rows, lambda at: widened(x.read(at), op.dtype), order))


def p_norm(rows: Rows, x: Read, p: float) -> Read:
    if abs(p) == INFINITY:
        return rows.reduce("reduced", tw.max if p > 0 else tw.min, lambda at: abs(x(at)))
    if p in (0, 1):
        return rows.reduce("total", tw.sum, lambda at: abs(x(at)) if p else x(at) != 0)

    def power(at: Index) -> Expr:
        return x(at) ** 2 if p == 2 else abs(only_where(x(at) != 0, x(at))) ** p

    total = rows.reduce("total", tw.sum, power)
    return lambda at: root(total(at), p)


def _distance(rows: Rows, gap: Read, p: float) -> Read:
    """Unlike a norm, the greatest gap gives its whole gradient to each tie."""
    length = p_norm(rows, gap, p)
    if p != INFINITY:
        return length
    ties = rows.reduce(
        "ties", tw.sum, lambda at: tw.select(abs(gap(at)) == length(at), abs(gap(at)), 0)
    )
    return lambda at: differentiated_as(length(at), ties(at))


def distances_within(op: Op, x: Value, p: float) -> Value:
    """pdist: the distances between the rows i < j, ordered by i and then by j. The i of a pair is
    found by counting the rows whose pairs all come before it.
    """
    n = x.shape[0]
    (k,) = op.axes([n], "k")

    def pairs_before(i: Expr) -> Expr:
        return i * (2 * n - i - 1) // 2

    row = op.func("row", op.shape, lambda at: tw.sum(k, (k > 0) & (pairs_before(k) <= at[0])))

    def gap(at: Index) -> Expr:
        i = converted(row.read(at[:1]), tw.i64)
        return x.read([i, at[1]]) - x.read([at[0] - pairs_before(i) + i + 1, at[1]])

    rows = Rows(op, Value((*op.shape, x.shape[1]), x.dtype, gap, (0, 1)), -1)
    return rows.result(_distance(rows, gap, p))


def distances(op: Op, a: Value, b: Value, p: float) -> Value:
    def gap(at: Index) -> Expr:
        return a[[*at[:-2], at[-1]]] - b[[*at[:-3], *at[-2:]]]

    shape = (*op.shape, a.shape[-1])
    rows = Rows(op, Value(shape, a.dtype, gap, tuple(range(len(shape)))), -1)
    return rows.result(_distance(rows, gap, p))
