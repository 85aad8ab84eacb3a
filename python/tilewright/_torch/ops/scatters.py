"""Scatters: writes at indices that come from tensors. An index out of range fails the call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

import tilewright as tw
from tilewright._torch.builder import Op
from tilewright._torch.ops.creation import filled
from tilewright._torch.ops.elementwise import constant, element
from tilewright._torch.ops.gathers import Subscript, at_least_a_row
from tilewright._torch.ops.pointwise import scaled
from tilewright._torch.ops.views import checked, wrapped
from tilewright._torch.ops.writes import after, scattered
from tilewright._torch.origins import Refusal
from tilewright._torch.registry import lowers
from tilewright._torch.values import (
    INFINITY,
    Expr,
    Index,
    Size,
    Value,
    Write,
    converted,
    count,
    flattened,
    holds,
    is_one,
    replaced,
    rounded,
    unflattened,
)

aten = torch.ops.aten
_SYNONYMS = {"add": "sum", "multiply": "prod"}


def _reduced(op: Op, write: Write, includes_base: bool = True) -> Value:
    """Performs a write whose combiner may be "mean", and may leave out the base's own element."""
    x = write.base
    if (includes_base and write.how != "mean") or holds(count(write.shape) == 0):
        return after(op, write)
    how = "sum" if write.how == "mean" else write.how

    def full(number: Any, dtype: torch.dtype) -> Value:
        return Value(x.shape, dtype, lambda at: constant(number, dtype), x.order)

    start = x if includes_base else full(_identity(how, op.dtype), op.dtype)
    total = scattered(op, replace(write, base=start, how=how), "merged")
    ones = replace(write, base=full(0, torch.int32), value=lambda at: 1, how="sum")
    writers = scattered(op, ones, "count")

    def body(at: Index) -> Expr:
        result = total[at]
        if write.how == "mean":
            divide = tw.true_div if op.dtype.is_floating_point else tw.floor_div
            result = divide(result, tw.maximum(writers[at] + int(includes_base), 1))
        return tw.select(writers[at] == 0, x[at], result)

    return op.result(body)


def _identity(how: str | None, dtype: torch.dtype) -> Any:
    if how in ("sum", "prod") or dtype == torch.bool:
        return int(how in ("prod", "amin"))
    if dtype.is_floating_point:
        return -INFINITY if how == "amax" else INFINITY
    return torch.iinfo(dtype).min if how == "amax" else torch.iinfo(dtype).max


def _row_of(op: Op, x: Value) -> tuple[Op, Value]:
    """A tensor of rank 0 is written as a row of one element, so that its index is checked."""
    return (op, x) if x.rank else (op.reshaped([1]), at_least_a_row(x))


def _in_own_rank(op: Op, row: Value) -> Value:
    return row if op.rank else op.view(lambda at: row.read([0]), row)


@lowers("scatter")
def scatter(
    op: Op, x: Value, dim: int, index: Value, new: Any, *, reduce: str | None = None
) -> Value:
    how = reduce and _SYNONYMS[reduce]
    return scatter_reduce(op, x, dim, index, new, how, include_self=True)


@lowers("scatter_add")
def scatter_add(op: Op, x: Value, dim: int, index: Value, new: Value) -> Value:
    return scatter_reduce(op, x, dim, index, new, "sum", include_self=True)


@lowers("scatter_reduce")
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
    return _in_own_rank(op, _reduced(row_op, write, include_self))


@lowers("index_add")
def index_add(op: Op, x: Value, dim: int, index: Value, new: Value, *, alpha: Any) -> Value:
    def term(at: Index) -> Expr:
        return rounded(scaled(new.read(at), element(alpha, at, op.dtype)), op.dtype)

    return index_reduce(op, x, dim, index, Value(new.shape, new.dtype, term, new.order), "sum")


@lowers("index_copy", "index_reduce")
def index_reduce(
    op: Op,
    x: Value,
    dim: int,
    index: Value,
    new: Value,
    how: str | None = None,
    *,
    include_self: bool = True,
) -> Value:
    row_op, x = _row_of(op, x)
    indices = [*[None] * (dim % x.rank), at_least_a_row(index)]
    write = _subscripted(x, Subscript(x, indices, wraps=op.word == "index_fill"), new, how)
    is_distinct = op.word != "index_fill" and _counts_along_last(op.node.args[2])
    return _in_own_rank(op, _reduced(row_op, replace(write, is_distinct=is_distinct), include_self))


@lowers("index_fill")
def index_fill(op: Op, x: Value, dim: int, index: Value, fill: Any) -> Value:
    if not isinstance(fill, Value):
        number = constant(fill, op.dtype)
        fill = Value((), op.dtype, lambda at: number, ())
    return index_reduce(op, x, dim, index, fill)


@lowers("index_put", "_unsafe_index_put")
def index_put(
    op: Op, x: Value, indices: Sequence[Value | None], new: Value, accumulate: bool
) -> Value:
    given = {d: each for d, each in enumerate(indices) if each is not None}
    masks = [it for it in given.values() if it.dtype in (torch.bool, torch.uint8)]
    if len(given) == len(masks) == 1 and masks[0].nonzero is None:
        return _masked_put(op, x, *given.popitem(), new, accumulate)
    subscript = Subscript(x, indices)
    write = _subscripted(x, subscript, new, "sum" if accumulate else None)
    is_distinct = len(given) == 1 if masks else _is_a_slice(op, x, subscript)
    return after(op, replace(write, is_distinct=is_distinct))


def _subscripted(x: Value, subscript: Subscript, new: Value, how: str | None) -> Write:
    kept = [x.shape[d] for d in subscript.kept]
    shape = (*kept[: subscript.start], *subscript.shape, *kept[subscript.start :])
    return Write(x, shape, subscript.source, lambda at: converted(new[at], x.dtype), how)


def _counts_along_last(index: Any) -> bool:
    """Whether the node is `arange(n) + start`, where `start` does not vary along the range."""
    if not isinstance(index, Node) or index.op != "call_function":
        return False
    if index.target is aten.arange.start_step:
        return bool(index.args[2:] in ((), (1,)) and index.meta["val"].dtype == torch.int64)
    if index.target is aten.unsqueeze.default:
        return index.args[1] == 0 and _counts_along_last(index.args[0])
    if index.target is not aten.add.Tensor or index.kwargs:
        return False

    def is_level(start: Any) -> bool:
        shape = getattr(start.meta["val"], "shape", ()) if isinstance(start, Node) else ()
        return not shape or is_one(shape[-1])

    a, b = index.args
    return (_counts_along_last(a) and is_level(b)) or (_counts_along_last(b) and is_level(a))


def _is_a_slice(op: Op, x: Value, subscript: Subscript) -> bool:
    """Whether one index counts along the last dimension of the indices, and each of their other
    dimensions is itself an index, as in `cache[arange(b)[:, None], starts[:, None] + arange(n)]`.
    """
    nodes: Any = op.node.args[1]
    *others, _ = at = op.axes(subscript.shape or [1])
    positions = [subscript.position(d)(at) for d in subscript.tensors]
    # A range that is longer than its dimension could meet itself, through its negative indices.
    return any(
        _counts_along_last(nodes[d]) and holds(subscript.shape[-1] <= x.shape[d])
        for d in subscript.tensors
    ) and all(holds(axis == 0) or any(holds(axis == it) for it in positions) for axis in others)


def _masked_put(op: Op, x: Value, d: int, mask: Value, new: Value, accumulate: bool) -> Value:
    """`new` is the same for all of the mask, or is a selection by that mask: see selections.py."""
    later = x.rank - d - mask.rank
    if new.rank > later and not is_one(new.shape[-later - 1]) and new.selection is None:
        raise Refusal("writes as many values as a mask has, which depends on data. Use torch.where")

    def body(at: Index) -> Expr:
        within = at[d : d + mask.rank]
        value = new[[*at[:d], flattened(within, mask.shape), *at[d + mask.rank :]]]
        value, chosen = converted(value, op.dtype), converted(mask.read(within), torch.bool)
        return tw.select(chosen, x[at] + value if accumulate else value, x[at])

    return op.result(body)


@lowers("put")
def put(op: Op, x: Value, index: Value, new: Value, accumulate: bool) -> Value:
    row_op, x = _row_of(op, x)

    def position(at: Index) -> Index:
        flat = converted(index.read(unflattened(at[0], index.shape)), torch.int64)
        return unflattened(wrapped(flat, count(x.shape)), x.shape)

    def value(at: Index) -> Expr:
        return new.read(unflattened(at[0], new.shape))

    write = Write(x, (count(index.shape),), position, value, "sum" if accumulate else None)
    return _in_own_rank(op, after(row_op, write))


@lowers("max_unpool2d", "max_unpool3d")
def unpool(op: Op, x: Value, index: Value, *sizes_and_window: Any) -> Value:
    """Each index is a position in its own channel of the result."""
    sides = 2 if "2d" in op.word else 3

    def position(at: Index) -> Index:
        return [*at[:-sides], *unflattened(index.read(at), op.shape[-sides:])]

    return after(op, Write(filled(op, 0), x.shape, position, x.read))


@lowers("one_hot")
def one_hot(op: Op, labels: Value, classes: Size) -> Value:
    known = checked(op, labels.shape, labels.read, op.shape[-1])
    return op.result(lambda at: known.read(at[:-1]) == at[-1])
