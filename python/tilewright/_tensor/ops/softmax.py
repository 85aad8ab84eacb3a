"""Softmax, logsumexp and cross entropy, as their plain definitions. The verb `rolling` can fuse
their reductions into one pass.
"""

from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.reductions import in_result_type
from tilewright._tensor.ops.rows import Rows
from tilewright._tensor.ops.slopes import only_where, stopped
from tilewright._tensor.types import INFINITY, Expr, is_float, limits_of, real_for, widened
from tilewright._tensor.values import Index, Read, Value, holds


def peak_and_total(rows: Rows, x: Read) -> tuple[Read, Read]:
    peak = rows.reduce("peak", tw.max, x)
    return peak, rows.reduce("total", tw.sum, lambda at: tw.exp(x(at) - peak(at)))


def softmax(op: Op, x: Value, dim: int, is_safe: bool = False) -> Value:
    """With `is_safe`, a row that is all -inf gives 0 rather than NaN."""
    rows, read = Rows(op, x, dim), in_result_type(op, x)
    if holds(rows.count == 0):
        return op.result(read)

    def score(at: Index) -> Expr:
        return only_where(read(at) != -INFINITY, read(at)) if is_safe else read(at)

    peak = rows.reduce("peak", tw.max, score)
    weight = op.func("weight", x.shape, lambda at: tw.exp(score(at) - peak(at)), x.order)
    total = rows.reduce("total", tw.sum, weight.read)
    if is_safe:
        return op.result(lambda at: tw.select(peak(at) == -INFINITY, 0, weight[at] / total(at)))
    shares = op.result(lambda at: weight[at] / total(at))
    shares.softmax_peak = peak
    return shares


def log_softmax(op: Op, x: Value, dim: int) -> Value:
    rows = Rows(op, x, dim)
    if holds(rows.count == 0):
        return op.result(x.read)
    peak, total = peak_and_total(rows, x.read)
    return op.result(lambda at: x[at] - peak(at) - tw.log(total(at)))


def logsumexp(op: Op, x: Value, dims: Any) -> Value:
    rows = Rows(op, x, dims)
    if holds(rows.count == 0):
        return op.result(lambda at: -INFINITY)
    most = limits_of(real_for(op.dtype)).max

    def read(at: Index) -> Expr:
        return widened(tw.Expr(x.read(at)), op.dtype)

    peak = rows.reduce("peak", tw.max, read)

    def base(at: Index) -> Expr:
        """The maximum, or 0 if that is infinite. A test for infinity would force every 16-bit op
        before it to round, which makes fused attention much slower.
        """
        finite = tw.clamp(peak(at), -most, most)
        return stopped(finite - tw.clamp(peak(at) - finite, -most, most))

    total = rows.reduce("total", tw.sum, lambda at: tw.exp(read(at) - base(at)))
    return rows.result(lambda at: base(at) + tw.log(total(at)))


def cross_entropy(
    op: Op,
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: str,
    ignored: int,
    smooth: float,
) -> Value:
    """`target` has labels or probabilities. `reduction` is "none", "mean" or "sum"."""
    d = min(1, x.rank - 1)
    classes = Rows(op, x, d)
    peak, total = peak_and_total(classes, x.read)
    # If x were read through a view, a bad label might land in the next row and go unreported.
    logits = op.stored(x)

    def surprise(at: Index) -> Expr:
        plain = peak(at) - logits[tuple(at)] + tw.log(total(at))
        return plain if weight is None else plain * weight.read([at[d]])

    def with_class(at: Index, label: Expr) -> list[Expr]:
        return [*at[:d], label, *at[d:]]

    uniform = smooth / widened(classes.count, op.dtype) if smooth else 0
    shape = tuple(x.shape[e] for e in classes.kept)
    if is_float(target.dtype):
        expected = classes.reduce(
            "expected", tw.sum, lambda at: surprise(at) * (target[at] * (1 - smooth) + uniform)
        )
        losses = op.func("loss", shape, lambda at: expected(with_class(at, 0)))
        return _reduced_loss(op, losses, reduction, lambda at: 1)
    spread = classes.reduce("spread", tw.sum, surprise) if smooth else None

    def label(at: Index) -> Expr:
        return tw.select(target[at] != ignored, target[at], 0)

    def loss(at: Index) -> Expr:
        own = surprise(with_class(at, label(at)))
        own = own if spread is None else own * (1 - smooth) + spread(with_class(at, 0)) * uniform
        return tw.select(target[at] != ignored, own, 0)

    def share(at: Index) -> Expr:
        counted = target[at] != ignored
        return counted if weight is None else tw.select(counted, weight.read([label(at)]), 0)

    return _reduced_loss(op, op.func("loss", shape, loss), reduction, share)


def _reduced_loss(op: Op, losses: Value, reduction: str, share: Read) -> Value:
    if reduction == "none":
        return op.result(losses.read)
    samples = Rows(op, losses, None)
    total = samples.reduce("losses", tw.sum, losses.read)
    if reduction != "mean":
        return samples.result(total)
    shares = samples.reduce("count", tw.sum, share)
    return samples.result(lambda at: total(at) / shares(at))
