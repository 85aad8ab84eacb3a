"""Ops on segments whose ends come from a tensor, such as bags of embeddings, and searches."""

from collections.abc import Callable
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.assertions import require
from tilewright._tensor.ops.elementwise import element
from tilewright._tensor.ops.gathers import frequencies
from tilewright._tensor.ops.slopes import differentiated_as
from tilewright._tensor.types import Expr, is_float
from tilewright._tensor.values import Index, Size, Value, holds, replaced, settled

_REDUCTIONS: dict[str, tuple[Callable[..., Expr], Callable[[Expr, Expr], Expr]]] = {
    "sum": (tw.sum, lambda a, b: a + b),
    "mean": (tw.sum, lambda a, b: a + b),
    "prod": (tw.product, lambda a, b: a * b),
    "min": (tw.min, tw.minimum),
    "max": (tw.max, tw.maximum),
}


def _common_length(op: Op, offsets: Value, bags: Size, total: Size) -> Size | None:
    """The length of every bag, if the offsets are a known formula that makes them all alike. That
    is how PyTorch passes a matrix of ids.
    """
    if not offsets.positional or holds(bags == 0):
        return None
    (bag,) = op.axes([bags])
    length = settled(offsets.read([1]) - offsets.read([0]))
    is_even = holds(offsets.read([bag]) == bag * length) and holds(bags * length == total)
    return length if is_even else None


def embedding_bag(
    op: Op,
    table: Value,
    ids: Value,
    offsets: Value,
    mode: str,
    weights: Value | None,
    padding: int,
    scales_gradient: bool = False,
) -> Value:
    """`mode` is "sum", "mean" or "max". The id `padding` is left out, unless that is -1.
    `scales_gradient` is as for an embedding.
    """
    (total,), rows = ids.shape, op.stored(table)
    reads = frequencies(op, table, ids) if scales_gradient else None
    common = _common_length(op, offsets, op.shape[0], total)
    (k,) = op.axes([total if common is None else common], "k")
    if common is None:
        # Reading the ids from a tensor of their own checks the offsets.
        op.stored(offsets), op.stored(ids)

    def start_and_length(bag: Expr) -> tuple[Expr, Expr]:
        if common is not None:
            return bag * common, common
        start = tw.cast(tw.i64, offsets.tensor[bag])
        end = tw.select(bag + 1 < offsets.shape[0], offsets.tensor[bag + 1], total)
        return start, end - start

    def over_members(bag: Expr, reduce: Callable[..., Expr], term: Callable[..., Expr]) -> Expr:
        start, length = start_and_length(bag)
        row = ids.tensor[start + k] if common is None else ids.read([start + k])
        members = k.where(k < length) if common is None else k
        return reduce(
            members.where(row != padding) if padding >= 0 else members, term(start + k, row)
        )

    def merge(at: Index) -> Expr:
        def term(position: Expr, row: Expr) -> Expr:
            value = rows[row, at[1]]
            value = value if reads is None else differentiated_as(value, value / reads[row])
            return value if weights is None else value * weights.read([position])

        return over_members(at[0], tw.max if mode == "max" else tw.sum, term)

    def place_of_greatest(at: Index) -> Expr:
        return over_members(at[0], tw.argmax, lambda position, row: rows[row, at[1]])

    def only_at(place: Expr, at: Index) -> Expr:
        return over_members(
            at[0], tw.sum, lambda _, row: tw.select(k == place, rows[row, at[1]], 0)
        )

    def count(at: Index) -> Expr:
        if padding < 0:
            return start_and_length(at[0])[1]
        return over_members(at[0], tw.sum, lambda position, row: tw.cast(tw.i32, 1))

    if holds(total == 0) or (common is not None and holds(common == 0)):
        return op.result(lambda at: 0)
    merged = op.func("merged", op.shape, merge)
    if mode == "sum":
        return op.result(merged.read)
    members = op.func("count", op.shape[:1], count)
    if mode == "mean":
        return op.result(lambda at: tw.select(members[at[:1]] > 0, merged[at] / members[at[:1]], 0))
    # The first of equal maxima gets the whole gradient.
    place = op.func("place", op.shape, place_of_greatest)
    chosen = op.func("chosen", op.shape, lambda at: only_at(place[at], at))
    return op.result(
        lambda at: tw.select(members[at[:1]] > 0, differentiated_as(merged[at], chosen[at]), 0)
    )


def _require_none(op: Op, axes: Index, is_wrong: Expr, problem: str) -> None:
    require(op, op.func("wrong", [], lambda at: tw.sum(axes, is_wrong)).read([]) == 0, problem)


def _ends_of(op: Op, lengths: Value, total: Size, checks: bool = True) -> Value:
    """The running sum of `lengths` along their last dimension. If `checks` is set, a call fails
    unless the lengths divide `total` positions among themselves.
    """
    ends = op.func(
        "ends", lengths.shape, lambda at: tw.cumsum(at[-1], tw.cast(tw.i64, lengths.read(at)))
    )
    if checks and not holds(lengths.shape[-1] == 0):
        at = op.axes(lengths.shape)
        misses = (at[-1] == lengths.shape[-1] - 1) & (ends.read(at) != total)
        is_wrong = (lengths.read(at) < 0) | misses
        _require_none(op, at, is_wrong, "lengths_are_negative_or_have_another_sum")
    return ends


def segment_reduce(
    op: Op,
    x: Value,
    how: str,
    *,
    lengths: Value | None,
    offsets: Value | None,
    axis: int,
    unsafe: bool,
    initial: Any,
) -> Value:
    d, source = axis % x.rank, op.stored(x)
    (k,) = op.axes([x.shape[d]], "k")
    if offsets is None:
        assert lengths is not None
        ends = op.padded(_ends_of(op, lengths, x.shape[d], not unsafe))
    elif not unsafe:
        every = op.axes(offsets.shape)
        is_outside = (offsets.read(every) < 0) | (offsets.read(every) > x.shape[d])
        _require_none(op, every, is_outside, "offsets_are_out_of_range")

    def bounds(at: Index) -> list[Expr]:
        if offsets is None:
            return [ends([*at[:d], at[d] + n]) for n in (-1, 0)]
        return [op.stored(offsets)[(*at[:d], at[d] + n)] for n in (0, 1)]

    reduce, combine = _REDUCTIONS[{"amin": "min", "amax": "max"}.get(how, how)]
    merged = op.func(
        "merged",
        op.shape,
        lambda at: reduce(k.between(*bounds(at)), source[tuple(replaced(at, d, k))]),
    )

    def body(at: Index) -> Expr:
        value, (start, end) = merged[at], bounds(at)
        if initial is not None:
            value = combine(value, element(initial, at, op.dtype))
        if how != "mean":
            return value
        return value / (end - start if initial is None else tw.maximum(end - start, 1))

    return op.result(body)


def repeat_interleave(op: Op, repeats: Value) -> Value:
    """Gives the position in `repeats` that each element of the result repeats."""
    ends, (k,) = _ends_of(op, repeats, op.shape[0]), op.axes(repeats.shape, "k")
    last = tw.maximum(repeats.shape[0] - 1, 0)
    return op.result(lambda at: tw.minimum(tw.bisect(k, ends.read([k]) > at[0]), last))


def search(
    op: Op, edges: Value, x: Any, dtype: tw.Type, right: bool, sorter: Value | None = None
) -> Value:
    """The position of x among sorted `edges`, compared in `dtype`. NaN is placed after every edge,
    and an edge that is NaN after every number.
    """
    (k,) = op.axes(edges.shape[-1:], "k")
    if holds(edges.shape[-1] == 0):
        return op.result(lambda at: 0)
    if sorter is not None:
        unsorted = op.stored(edges)
        edges = op.func("edges", edges.shape, lambda at: unsorted[(*at[:-1], sorter.read(at))])

    def body(at: Index) -> Expr:
        edge, value = element(edges, [*at[:-1], k], dtype), element(x, at, dtype)
        is_after = edge > value if right else edge >= value
        if is_float(dtype):
            is_after |= tw.isnan(edge) & ~tw.isnan(tw.cast(edge.type, value))
        return tw.bisect(k, is_after)

    return op.result(body)
