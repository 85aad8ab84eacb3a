"""Random choices of positions: `multinomial` and `randperm`."""

import math

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.assertions import require
from tilewright._tensor.ops.draws import Draws
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import INFINITY, Expr, is_float
from tilewright._tensor.values import Index, Read, Size, Value, count, holds, is_one

_MOST_CATEGORIES = 1 << 24
"""PyTorch has this limit too."""
_HEAVIEST = 2.0**38
"""The integer weight of the likeliest category. The weights of all then add up within an i64."""


def multinomial(op: Op, weights: Value, samples: Size, replacement: bool) -> Value:
    categories = weights.shape[-1]
    if not is_float(weights.dtype) or weights.rank not in (1, 2):
        raise Refusal("needs a vector or a matrix of floats")
    if holds(samples < 1) or holds(categories < 1):
        raise Refusal("needs at least one sample and one category")
    if not replacement:
        op.require_positive(categories - samples + 1, "no more samples than categories")
    op.require_positive(_MOST_CATEGORIES + 1 - categories, "at most 2^24 categories")
    if holds(count(op.shape) == 0):
        return op.result(lambda at: 0)
    if replacement and not is_one(samples):
        return _by_search(op, weights)
    return _by_race(op, weights, samples)


def _require_distributions(op: Op, witness: Read) -> None:
    """Fails a call unless each row's `witness` is positive and finite."""
    rows = op.axes(op.shape[:-1], "i")
    is_bad = ~((witness(rows) > 0) & (witness(rows) < INFINITY))
    is_valid = tw.sum(rows, is_bad) == 0 if rows else ~is_bad
    require(op, is_valid, "negative_or_infinite_or_nan_or_all_zero_weights")


def _by_race(op: Op, weights: Value, samples: Size) -> Value:
    """Each category arrives after an exponential time, at the rate of its weight. The order of
    arrival is then a sample without replacement. A bad weight arrives first, where it is noticed.
    """
    draws, last = Draws(op, weights.shape), weights.shape[-1] - 1

    def speed(at: Index) -> Expr:
        weight = weights.read(at)
        return tw.select(weight < 0, math.nan, weight / draws.exponential(at, weights.dtype))

    speeds = op.func("speed", weights.shape, speed)
    if is_one(samples):
        (k,) = op.axes(weights.shape[-1:], "k")
        winners = op.result(lambda at: tw.argmax(k, speeds.read([*at[:-1], k])))
    else:
        order = tw.top_k(speeds.tensor, samples, name=op.name("race"))[1]
        winners = op.result(lambda at: order[tuple(at)])

    def first_weight(rows: Index) -> Expr:
        return weights.read([*rows, tw.clamp(winners.read([*rows, 0]), 0, last)])

    _require_distributions(op, first_weight)
    return winners


def _by_search(op: Op, weights: Value) -> Value:
    """Looks each sample up in the running sum of the weights. That sum is in integers, since the
    rounding of a parallel sum of floats could give a chance to a weight of 0.
    """
    *rows, k = op.axes(weights.shape, "ik")
    weight = weights.read([*rows, k])
    peak = tw.max(k, tw.select(weight < 0, math.nan, weight))
    peaks = op.builder.define(op.name("peak"), rows, peak)
    _require_distributions(op, peaks.read)
    share = weight / peaks.read(rows)
    running = tw.cumsum(k, tw.cast(tw.i64, tw.round(share * _HEAVIEST)))
    ends = op.builder.define(op.name("running"), [*rows, k], running)
    draws, last = Draws(op), weights.shape[-1] - 1
    points = op.func("point", op.shape, lambda at: draws.below(at, ends.read([*at[:-1], last])))

    def search(at: Index) -> Expr:
        return tw.minimum(tw.bisect(k, ends.read([*at[:-1], k]) > points.read(at)), last)

    return op.result(search)


def permutation(op: Op, length: Size) -> Value:
    if holds(length == 0):
        return op.result(lambda at: 0)
    draws = Draws(op)
    keys = op.func("key", op.shape, lambda at: draws.below(at, 2**64))
    order = tw.sort(keys.tensor, name=op.name("sorted"))[1]
    return op.result(lambda at: order[tuple(at)])
