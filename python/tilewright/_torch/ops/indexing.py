"""Gathers and scatters, and the ops on segments whose ends come from a tensor."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from tilewright._tensor.ops import gathers, scans, scatters, segments
from tilewright._tensor.ops.elementwise import constant
from tilewright._tensor.values import Size, Value, holds, is_one, same_shape
from tilewright._torch.op import AtenOp
from tilewright._torch.ops.known_indices import is_permutation
from tilewright._torch.registry import lowers
from tilewright._torch.tensors import promoted

aten = torch.ops.aten
_SYNONYMS = {"add": "sum", "multiply": "prod"}

lowers("index_select", moves=True)(gathers.index_select)
lowers("index.Tensor", "_unsafe_index", moves=True)(gathers.index)
lowers("scatter_reduce")(scatters.scatter_reduce)
lowers("put")(scatters.put)
lowers("masked_scatter")(scans.masked_scatter)
lowers("segment_reduce")(segments.segment_reduce)


@lowers("embedding")
def embedding(
    op: AtenOp, table: Value, ids: Value, padding: int, scales_gradient: bool, sparse: bool
) -> Value:
    return gathers.embedding(op, table, ids, padding, scales_gradient)


@lowers("gather", moves=True)
def gather(op: AtenOp, x: Value, dim: int, index: Value, *, sparse_grad: bool) -> Value:
    return gathers.gather(op, x, dim, index)


@lowers("scatter")
def scatter(
    op: AtenOp, x: Value, dim: int, index: Value, new: Any, *, reduce: str | None = None
) -> Value:
    how = reduce and _SYNONYMS[reduce]
    return scatters.scatter_reduce(op, x, dim, index, new, how, include_self=True)


@lowers("scatter_add")
def scatter_add(op: AtenOp, x: Value, dim: int, index: Value, new: Value) -> Value:
    return scatters.scatter_reduce(op, x, dim, index, new, "sum", include_self=True)


@lowers("index_add")
def index_add(op: AtenOp, x: Value, dim: int, index: Value, new: Value, *, alpha: Any) -> Value:
    return scatters.index_add(op, x, dim, index, new, alpha, _counts_along_last(op.node.args[2]))


@lowers("index_copy", "index_reduce")
def index_reduce(
    op: AtenOp,
    x: Value,
    dim: int,
    index: Value,
    new: Value,
    how: str | None = None,
    *,
    include_self: bool = True,
) -> Value:
    is_shuffled = is_permutation(op.node.args[2])
    if is_shuffled and how is None and same_shape(x.shape, new.shape):
        return gathers.index_select(op, new, dim, scatters.inverse(op, index))
    is_distinct = is_shuffled or _counts_along_last(op.node.args[2])
    return scatters.index_reduce(
        op, x, dim, index, new, how, include_self=include_self, is_distinct=is_distinct
    )


@lowers("index_fill")
def index_fill(op: AtenOp, x: Value, dim: int, index: Value, fill: Any) -> Value:
    if not isinstance(fill, Value):
        number = constant(fill, op.dtype)
        fill = Value((), op.dtype, lambda at: number, ())
    return scatters.index_reduce(op, x, dim, index, fill, wraps=True)


@lowers("index_put", "_unsafe_index_put")
def index_put(
    op: AtenOp, x: Value, indices: Sequence[Value | None], new: Value, accumulate: bool
) -> Value:
    is_a_slice = functools.partial(_is_a_slice, op, x)
    return scatters.index_put(op, x, indices, new, accumulate, is_a_slice)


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


def _is_a_slice(op: AtenOp, x: Value, subscript: gathers.Subscript) -> bool:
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


@lowers("max_unpool2d", "max_unpool3d")
def unpool(op: AtenOp, x: Value, index: Value, *sizes_and_window: Any) -> Value:
    return scatters.unpool(op, x, index, 2 if "2d" in op.word else 3)


@lowers("one_hot")
def one_hot(op: AtenOp, labels: Value, classes: Size) -> Value:
    return scatters.one_hot(op, labels)


@lowers("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    op: AtenOp,
    table: Value,
    ids: Value,
    offsets: Value,
    scales_gradient: bool,
    mode: int,
    sparse: bool,
    weights: Value | None,
    includes_last: bool,
    padding: int,
) -> Any:
    how = ("sum", "mean", "max")[mode]
    y = segments.embedding_bag(op, table, ids, offsets, how, weights, padding, scales_gradient)
    return y, None, None, None


@lowers("repeat_interleave.Tensor")
def repeat_interleave(op: AtenOp, repeats: Value, *, output_size: Size) -> Value:
    return segments.repeat_interleave(op, repeats)


@lowers("searchsorted")
def search(
    op: AtenOp,
    edges: Value,
    x: Any,
    *,
    out_int32: bool,
    right: bool,
    side: str | None,
    sorter: Value | None = None,
) -> Value:
    return segments.search(op, edges, x, promoted(edges, x), right or side == "right", sorter)


@lowers("bucketize")
def bucketize(op: AtenOp, x: Any, edges: Value, *, out_int32: bool, right: bool) -> Value:
    return segments.search(op, edges, x, promoted(edges, x), right)
