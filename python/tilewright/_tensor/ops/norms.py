"""Layer, RMS, group, instance and batch normalisation."""

from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.rows import Rows
from tilewright._tensor.ops.slopes import stopped
from tilewright._tensor.types import Expr
from tilewright._tensor.values import Index, Read, Value

Maybe = Value | None


def _affine(value: Expr, weight: Maybe, bias: Maybe, at: Index) -> Expr:
    value = value if weight is None else value * weight[at]
    return value if bias is None else value + bias[at]


def _moments(rows: Rows, x: Read) -> tuple[Read, Read]:
    """The mean and the variance. They take two passes, since the one-pass formula
    E[x * x] - E[x] ** 2 suffers from cancellation.
    """

    def average(axes: Any, term: Expr) -> Expr:
        return tw.sum(axes, term) / rows.count

    mean = rows.reduce("mean", average, x)
    return mean, rows.reduce("variance", average, lambda at: (x(at) - mean(at)) ** 2)


def _statistics(rows: Rows, x: Read, eps: float) -> tuple[Read, Read]:
    """The mean and 1 / standard deviation."""
    mean, variance = _moments(rows, x)
    return mean, lambda at: tw.rsqrt(variance(at) + eps)


def _with_statistics(op: Op, y: Value, rows: Rows, *statistics: Read) -> Any:
    """The statistics are further results, which have no gradient."""

    def result(n: int, statistic: Read) -> Value:
        return rows.result(lambda at: stopped(statistic(at)), op[n])

    return y if len(op) == 1 else (y, *(result(*it) for it in enumerate(statistics, 1)))


def layer_norm(op: Op, x: Value, rank: int, weight: Maybe, bias: Maybe, eps: float) -> Any:
    """Normalises the last `rank` dimensions. Further results are each row's mean and scale."""
    rows = Rows(op, x, range(-rank, 0))
    mean, scale = _statistics(rows, x.read, eps)
    y = op.result(lambda at: _affine((x[at] - mean(at)) * scale(at), weight, bias, at))
    return _with_statistics(op, y, rows, mean, scale)


def rms_norm(op: Op, x: Value, rank: int, weight: Maybe, eps: float) -> Any:
    """Normalises the last `rank` dimensions. A second result is the scale of each row."""
    rows = Rows(op, x, range(-rank, 0))
    power = rows.reduce("power", tw.mean, lambda at: x[at] ** 2)

    def scale(at: Index) -> Expr:
        return tw.rsqrt(power(at) + eps)

    y = op.result(lambda at: _affine(x[at] * scale(at), weight, None, at))
    return _with_statistics(op, y, rows, scale)


def group_norm(op: Op, x: Value, weight: Maybe, bias: Maybe, groups: int, eps: float) -> Any:
    width = x.shape[1] // groups

    def member(at: Index) -> Expr:
        return x.read([at[0], at[1] * width + at[2], *at[3:]])

    order = tuple(e for d in x.order for e in ((0,), (1, 2), (d + 1,))[min(d, 2)])
    grouped = Value((x.shape[0], groups, width, *x.shape[2:]), x.dtype, member, order)
    rows = Rows(op, grouped, range(2, grouped.rank))
    mean, scale = _statistics(rows, member, eps)

    def normalised(at: Index) -> Expr:
        group = [at[0], at[1] // width]
        return _affine((x[at] - mean(group)) * scale(group), weight, bias, at[1:2])

    y = op.result(normalised)
    return y if len(op) == 1 else (y, rows.result(mean, op[1]), rows.result(scale, op[2]))


def batch_norm_by_batch(
    op: Op,
    x: Value,
    weight: Maybe,
    bias: Maybe,
    eps: float,
    running: tuple[Value, Value, float] | None = None,
) -> Any:
    """`running` has the running mean and variance, and the share that this batch gets in them.
    Their new values are then the last two results.
    """
    rows = Rows(op, x, [0, *range(2, x.rank)])
    mean, variance = _moments(rows, x.read)

    def scale(at: Index) -> Expr:
        return tw.rsqrt(variance(at) + eps)

    y = op.result(lambda at: _affine((x[at] - mean(at)) * scale(at), weight, bias, at[1:2]))
    if running is None:
        return _with_statistics(op, y, rows, mean, scale)
    old_mean, old_variance, share = running

    def new_mean(at: Index) -> Expr:
        return share * mean(at) + (1 - share) * old_mean[at[1:2]]

    def new_variance(at: Index) -> Expr:
        unbiased = variance(at) * rows.count / (rows.count - 1)
        return share * unbiased + (1 - share) * old_variance[at[1:2]]

    return _with_statistics(op, y, rows, mean, scale, new_mean, new_variance)


def batch_norm(
    op: Op, x: Value, weight: Maybe, bias: Maybe, mean: Value, var: Value, eps: float
) -> Value:
    """Batch norm with fixed statistics, as a scale and a shift that depend only on weights. The
    bias of a convolution or linear layer just before it is folded into the shift.
    """
    x, own_bias = x.unbiased or (x, None)

    def shift_of(at: Index) -> Expr:
        centre = -mean[at] if own_bias is None else own_bias[at] - mean[at]
        return _affine(centre, scale, bias, at)

    channels = x.shape[1:2]
    scale = op.func("scale", channels, lambda c: _affine(tw.rsqrt(var[c] + eps), weight, None, c))
    shift = op.func("shift", channels, shift_of)
    return op.result(lambda at: _affine(x[at], scale, shift, at[1:2]))
