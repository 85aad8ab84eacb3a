"""Scatters: writes at indices that come from tensors. They are lowered as reductions, in which each
element of the result searches the indices for the writes that hit it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

import tilewright as tw
from tilewright._torch.builder import Op
from tilewright._torch.ops.creation import filled
from tilewright._torch.ops.elementwise import constant, element
from tilewright._torch.ops.gathers import Subscript, at_least_a_row
from tilewright._torch.ops.pointwise import scaled
from tilewright._torch.ops.views import checked
from tilewright._torch.origins import Refusal
from tilewright._torch.registry import lowers
from tilewright._torch.values import (
    INFINITY,
    Expr,
    Index,
    Patch,
    Size,
    Value,
    converted,
    count,
    flattened,
    holds,
    is_one,
    replaced,
    rounded,
    unflattened,
)

Writer = Callable[[Index, Index], Expr]
"""A function of an index into the result, and of one write's position among its rivals: all the
writes that might hit that element.
"""


def _written(
    op: Op,
    x: Value,
    rivals: Sequence[Size],
    hits: Writer,
    value: Writer,
    how: str | None,
    includes_x: bool = True,
) -> Value:
    """Returns `x` after a scatter. `rivals` is the shape of the writes that might hit one element.
    `hits` says whether a write does, and `value` gives what it writes.

    `how` names the reduction that combines writes. If it is None, the last write wins, as in eager
    on the CPU.
    """
    if holds(count(rivals) == 0):
        return x
    if how is None and holds(count(rivals) == 1):
        only = [0] * len(rivals)
        return op.result(lambda at: tw.select(hits(at, only), value(at, only), x[at]))
    k = op.axes(rivals or [1], "srk")

    def merged(role: str, over: Any, term: Writer, nothing: Any) -> Value:
        mine = k[: len(rivals)]
        return op.func(
            role, op.shape, lambda at: over(k, tw.select(hits(at, mine), term(at, mine), nothing))
        )

    if how is None:
        last = merged("last", tw.max, lambda at, k: flattened(k, rivals), -1)

        def winner(at: Index) -> Expr:
            return value(at, unflattened(tw.maximum(last[at], 0), rivals))

        return op.result(lambda at: tw.select(last[at] >= 0, winner(at), x[at]))
    over, combine, nothing = _combiner(how, op.dtype)
    total, writers = (
        merged("merged", over, value, nothing),
        merged("count", tw.sum, lambda *_: 1, 0),
    )

    def body(at: Index) -> Expr:
        own = x[at] if includes_x else tw.select(writers[at] == 0, x[at], nothing)
        result = combine(own, total[at])
        if how != "mean":
            return result
        divide = tw.true_div if op.dtype.is_floating_point else tw.floor_div
        return divide(result, tw.maximum(writers[at] + int(includes_x), 1))

    return op.result(body)


def _combiner(how: str, dtype: torch.dtype) -> tuple[Any, Any, Any]:
    if how in ("sum", "add", "mean"):
        return tw.sum, lambda a, b: a + b, 0
    if how in ("prod", "multiply"):
        return tw.product, lambda a, b: a * b, 1
    low, high = -INFINITY, INFINITY
    if not dtype.is_floating_point:
        low, high = (
            (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        )
    return (tw.max, tw.maximum, low) if how == "amax" else (tw.min, tw.minimum, high)


@lowers("scatter")
def scatter(
    op: Op, x: Value, dim: int, index: Value, new: Any, *, reduce: str | None = None
) -> Value:
    return scatter_reduce(op, x, dim, index, new, reduce, include_self=True)


@lowers("scatter_add")
def scatter_add(op: Op, x: Value, dim: int, index: Value, new: Value) -> Value:
    return scatter_reduce(op, x, dim, index, new, "sum", include_self=True)


@lowers("scatter_reduce")
def scatter_reduce(
    op: Op, x: Value, dim: int, index: Value, new: Any, how: str | None, *, include_self: bool
) -> Value:
    if holds(count(index.shape) == 0):
        return x
    if x.rank == 0:
        row = op.reshaped([1]), at_least_a_row(x)
        return _only_element(
            op, scatter_reduce(*row, 0, index, new, how, include_self=include_self)
        )
    index, new = (at_least_a_row(it) if isinstance(it, Value) else it for it in (index, new))
    d = dim % x.rank
    targets = op.padded(checked(op, index.shape, index.read, x.shape[d]), lambda t: tw.pad(t, -1))
    source = op.padded(new) if isinstance(new, Value) else lambda at: constant(new, op.dtype)
    return _written(
        op,
        x,
        [index.shape[d]],
        lambda at, k: targets(replaced(at, d, k[0])) == at[d],
        lambda at, k: source(replaced(at, d, k[0])),
        how,
        include_self,
    )


def _only_element(op: Op, row: Value) -> Value:
    return op.view(lambda at: row.read([0]), row)


@lowers("index_add")
def index_add(op: Op, x: Value, dim: int, index: Value, new: Value, *, alpha: Any) -> Value:
    def term(at: Index) -> Expr:
        return rounded(scaled(new.read(at), element(alpha, at, op.dtype)), op.dtype)

    return _put_along(op, x, dim, index, Value(new.shape, new.dtype, term, new.order), "sum")


@lowers("index_copy")
def index_copy(op: Op, x: Value, dim: int, index: Value, new: Value) -> Value:
    return _put_along(op, x, dim, index, new)


@lowers("index_fill")
def index_fill(op: Op, x: Value, dim: int, index: Value, fill: Any) -> Value:
    if not isinstance(fill, Value):
        number = constant(fill, op.dtype)
        fill = Value((), op.dtype, lambda at: number, ())
    return _put_along(op, x, dim, index, fill, wraps=True)


def _put_along(
    op: Op,
    x: Value,
    dim: int,
    index: Value,
    new: Value,
    how: str | None = None,
    wraps: bool = False,
) -> Value:
    if x.rank == 0:
        row = _put_along(op.reshaped([1]), at_least_a_row(x), 0, index, new, how, wraps)
        return _only_element(op, row)
    indices = [*[None] * (dim % x.rank), at_least_a_row(index)]
    return _put(op, x, Subscript(x, indices, wraps), new, how)


@lowers("index_put", "_unsafe_index_put")
def index_put(
    op: Op, x: Value, indices: Sequence[Value | None], new: Value, accumulate: bool
) -> Value:
    given = {d: each for d, each in enumerate(indices) if each is not None}
    if len(given) == 1 and all(each.dtype in (torch.bool, torch.uint8) for each in given.values()):
        return _masked_put(op, x, *given.popitem(), new, accumulate)
    return _put(op, x, Subscript(x, indices), new, "sum" if accumulate else None)


def _put(op: Op, x: Value, subscript: Subscript, new: Value, how: str | None) -> Value:
    rivals = subscript.shape
    targets = {d: checked(op, rivals, subscript.position(d), x.shape[d]) for d in subscript.tensors}

    def hits(at: Index, k: Index) -> Expr:
        agree = True
        for d, target in targets.items():
            agree = (target.read(k) == at[d]) & agree
        return agree

    def value(at: Index, k: Index) -> Expr:
        kept = [at[d] for d in subscript.kept]
        return converted(new[[*kept[: subscript.start], *k, *kept[subscript.start :]]], op.dtype)

    whole = _written(op, x, rivals, hits, value, how)
    if how is None and holds(count(rivals) == 1):
        _note_single_write(whole, x, subscript, value)
    return whole


def _note_single_write(whole: Value, x: Value, subscript: Subscript, value: Writer) -> None:
    """If the write goes to one position that Inputs give, as for a KV cache, records that in
    `whole.patch`. An in-place update then writes only that position.
    """
    if all(isinstance(each.tensor, tw.Input) for each in subscript.tensors.values()):
        only = [0] * subscript.rank
        shape = tuple(n if d in subscript.kept else 1 for d, n in enumerate(x.shape))
        offsets = [0 if d in subscript.kept else subscript.position(d)(only) for d in range(x.rank)]
        content = Value(shape, x.dtype, lambda at: value(at, only), x.order)
        whole.patch = Patch(x, tuple(offsets), content)


def _masked_put(op: Op, x: Value, d: int, mask: Value, new: Value, accumulate: bool) -> Value:
    after = x.rank - d - mask.rank
    if new.rank > after and not is_one(new.shape[-after - 1]):
        raise Refusal("writes as many values as a mask has, which depends on data. Use torch.where")

    def body(at: Index) -> Expr:
        value = converted(new[[*at[:d], 0, *at[d + mask.rank :]]], op.dtype)
        chosen = converted(mask.read(at[d : d + mask.rank]), torch.bool)
        return tw.select(chosen, x[at] + value if accumulate else value, x[at])

    return op.result(body)


@lowers("max_unpool2d", "max_unpool3d")
def unpool(op: Op, x: Value, index: Value, *sizes_and_window: Any) -> Value:
    """Each index is a position in its own channel of the result."""
    sides = 2 if "2d" in op.word else 3
    targets = checked(op, x.shape, index.read, count(op.shape[-sides:]))

    def hits(at: Index, k: Index) -> Expr:
        return targets.read([*at[:-sides], *k]) == flattened(at[-sides:], op.shape[-sides:])

    zeros = filled(op, 0)
    return _written(op, zeros, x.shape[-sides:], hits, lambda at, k: x[[*at[:-sides], *k]], None)


@lowers("one_hot")
def one_hot(op: Op, labels: Value, classes: Size) -> Value:
    known = checked(op, labels.shape, labels.read, op.shape[-1])
    return op.result(lambda at: known.read(at[:-1]) == at[-1])
