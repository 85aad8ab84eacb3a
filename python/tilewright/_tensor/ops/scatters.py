"""Scatters: writes at indices that come from tensors. An index out of range fails the call."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.creation import filled
from tilewright._tensor.ops.elementwise import constant, element
from tilewright._tensor.ops.functions import scaled
from tilewright._tensor.ops.gathers import Subscript, at_least_a_row
from tilewright._tensor.ops.slopes import differentiated_as, stopped
from tilewright._tensor.ops.views import checked, wrapped
from tilewright._tensor.ops.writes import after, scattered
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import INFINITY, Expr, converted, is_float, limits_of, rounded
from tilewright._tensor.values import (
    Index,
    Value,
    Write,
    count,
    flattened,
    holds,
    is_one,
    replaced,
    unflattened,
)


def reduced_into(op: Op, write: Write, includes_base: bool = True) -> Value:
    """Performs a write whose combiner may be "mean", and may leave out the base's own element."""
    x = write.base
    if (includes_base and write.how != "mean") or holds(count(write.shape) == 0):
        return after(op, write)
    how = "sum" if write.how == "mean" else write.how

    def full(number: Any, dtype: tw.Type) -> Value:
        return Value(x.shape, dtype, lambda at: constant(number, dtype), x.order)

    start = x if includes_base else full(_identity(how, op.dtype), op.dtype)
    total = scattered(op, replace(write, base=start, how=how), "merged")
    ones = replace(write, base=full(0, tw.i32), value=lambda at: 1, how="sum")
    writers = scattered(op, ones, "count")

    def if_tied(at: Index) -> Expr:
        return stopped(tw.select(x[at] == total[at], x[at], start[at]))

    # In PyTorch, a left-out element that equals the extreme takes a share of its gradient away.
    is_extreme = how in ("amax", "amin") and is_float(op.dtype)
    tied = Value(x.shape, x.dtype, if_tied, x.order)
    rivals = scattered(op, replace(write, base=tied), "rivals") if is_extreme else None

    def body(at: Index) -> Expr:
        result = total[at] if rivals is None else differentiated_as(total[at], rivals[at])
        if write.how == "mean":
            divide = tw.true_div if is_float(op.dtype) else tw.floor_div
            result = divide(result, tw.maximum(writers[at] + int(includes_base), 1))
        return tw.select(writers[at] == 0, x[at], result)

    return op.result(body)


def _identity(how: str | None, dtype: tw.Type) -> Any:
    if how in ("sum", "prod") or dtype == tw.boolean:
        return int(how in ("prod", "amin"))
    if is_float(dtype):
        return -INFINITY if how == "amax" else INFINITY
    return limits_of(dtype).min if how == "amax" else limits_of(dtype).max


def _row_of(op: Op, x: Value) -> tuple[Op, Value]:
    """A tensor of rank 0 is written as a row of one element, so that its index is checked."""
    return (op, x) if x.rank else (op.reshaped([1]), at_least_a_row(x))


def _in_own_rank(op: Op, row: Value) -> Value:
    return row if op.rank else op.view(lambda at: row.read([0]), row)


def scatter_reduce(
    op: Op, x: Value, dim: int, index: Value, new: Any, how: str | None, *, include_self: bool
) -> Value:
    (row_op, x), index = _row_of(op, x), at_least_a_row(index)
    values = (
        at_least_a_row(new).read if isinstance(new, Value) else lambda _: constant(new, op.dtype)
    )

    def position(at: Index) -> Index:
        return replaced(at, dim % x.rank, index.read(at))

    write = Write(x, index.shape, position, values, how)
    return _in_own_rank(op, reduced_into(row_op, write, include_self))


def index_add(
    op: Op, x: Value, dim: int, index: Value, new: Value, alpha: Any, is_distinct: bool
) -> Value:
    def term(at: Index) -> Expr:
        return rounded(scaled(new.read(at), element(alpha, at, op.dtype)), op.dtype)

    terms = Value(new.shape, new.dtype, term, new.order)
    return index_reduce(op, x, dim, index, terms, "sum", is_distinct=is_distinct)


def index_reduce(
    op: Op,
    x: Value,
    dim: int,
    index: Value,
    new: Value,
    how: str | None = None,
    *,
    include_self: bool = True,
    wraps: bool = False,
    is_distinct: bool = False,
) -> Value:
    """With `wraps` a negative index counts from the end. `is_distinct` says that none repeats."""
    row_op, x = _row_of(op, x)
    indices = [*[None] * (dim % x.rank), at_least_a_row(index)]
    write = _subscripted(x, Subscript(x, indices, wraps), new, how)
    write = replace(write, is_distinct=is_distinct, credits_replaced=new.rank > 0)
    return _in_own_rank(op, reduced_into(row_op, write, include_self))


def index_put(
    op: Op,
    x: Value,
    indices: Sequence[Value | None],
    new: Value,
    accumulate: bool,
    is_a_slice: Callable[[Subscript], bool],
) -> Value:
    """x[indices] = new. `is_a_slice` says whether the indices are sure not to repeat."""
    given = {d: each for d, each in enumerate(indices) if each is not None}
    masks = [it for it in given.values() if it.dtype in (tw.boolean, tw.u8)]
    if len(given) == len(masks) == 1 and masks[0].nonzero is None:
        return _masked_put(op, x, *given.popitem(), new, accumulate)
    subscript = Subscript(x, indices)
    write = _subscripted(x, subscript, new, "sum" if accumulate else None)
    is_distinct = len(given) == 1 if masks else is_a_slice(subscript)
    return after(op, replace(write, is_distinct=is_distinct))


def _subscripted(x: Value, subscript: Subscript, new: Value, how: str | None) -> Write:
    kept = [x.shape[d] for d in subscript.kept]
    shape = (*kept[: subscript.start], *subscript.shape, *kept[subscript.start :])
    return Write(x, shape, subscript.source, lambda at: converted(new[at], x.dtype), how)


def _masked_put(op: Op, x: Value, d: int, mask: Value, new: Value, accumulate: bool) -> Value:
    """`new` is the same for all of the mask, or is a selection by that mask."""
    later = x.rank - d - mask.rank
    if new.rank > later and not is_one(new.shape[-later - 1]) and new.selection is None:
        raise Refusal("writes as many values as a mask has, which depends on data. Use torch.where")

    def body(at: Index) -> Expr:
        within = at[d : d + mask.rank]
        value = new[[*at[:d], flattened(within, mask.shape), *at[d + mask.rank :]]]
        value, chosen = converted(value, op.dtype), converted(mask.read(within), tw.boolean)
        return tw.select(chosen, x[at] + value if accumulate else value, x[at])

    return op.result(body)


def put(op: Op, x: Value, index: Value, new: Value, accumulate: bool) -> Value:
    row_op, x = _row_of(op, x)

    def position(at: Index) -> Index:
        flat = converted(index.read(unflattened(at[0], index.shape)), tw.i64)
        return unflattened(wrapped(flat, count(x.shape)), x.shape)

    def value(at: Index) -> Expr:
        return new.read(unflattened(at[0], new.shape))

    write = Write(x, (count(index.shape),), position, value, "sum" if accumulate else None)
    return _in_own_rank(op, after(row_op, write))


def unpool(op: Op, x: Value, index: Value, sides: int) -> Value:
    """Each index is a position in its own channel of the result, which has `sides` dimensions."""

    def position(at: Index) -> Index:
        return [*at[:-sides], *unflattened(index.read(at), op.shape[-sides:])]

    return after(op, Write(filled(op, 0), x.shape, position, x.read))


def inverse(op: Op, permutation: Value) -> Value:
    """Gives the place of each position in a vector that holds each position once."""
    zeros = Value(permutation.shape, tw.i64, lambda at: constant(0, tw.i64), (0,))
    write = Write(
        zeros,
        permutation.shape,
        lambda at: [permutation.read(at)],
        lambda at: tw.cast(tw.i64, at[0]),
        is_distinct=True,
    )
    return scattered(op, write, "inverse")


def one_hot(op: Op, labels: Value) -> Value:
    known = checked(op, labels.shape, labels.read, op.shape[-1])
    return op.result(lambda at: known.read(at[:-1]) == at[-1])
