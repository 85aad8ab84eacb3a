"""Reductions, running sums and top-k."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tilewright as tw
from tilewright._onnx.node import Node, described, dimension, dimensions
from tilewright._onnx.ops.shapes import reshaped
from tilewright._onnx.registry import Numbers, Sizes, lowers
from tilewright._tensor.builder import Op
from tilewright._tensor.ops import creation, reductions, scans, softmax, sorting, views
from tilewright._tensor.ops.elementwise import pointwise
from tilewright._tensor.ops.rows import Reduction, Rows
from tilewright._tensor.types import INFINITY, Expr, is_float, limits_of
from tilewright._tensor.values import Size, Value, count, holds, replaced


def _extreme(over: Reduction) -> Callable[[Op, Value, list[int]], Value]:
    def reduce(op: Op, x: Value, dims: list[int]) -> Value:
        if x.dtype == tw.boolean:
            return reductions.any_or_all(op, x, dims, is_any=over is tw.max)
        if holds(count([x.shape[d] for d in dims]) == 0):
            limits = limits_of(x.dtype)
            ends = (-INFINITY, INFINITY) if is_float(x.dtype) else (limits.min, limits.max)
            return creation.filled(op, ends[over is tw.min])
        return reductions.extreme(op, x, dims, over)

    return reduce


def _of_sum(term: Callable[[Expr], Expr], finish: Callable[[Expr], Expr]) -> Callable[..., Value]:
    def reduce(op: Op, x: Value, dims: list[int]) -> Value:
        rows = Rows(op, x, dims)
        total = rows.reduce("total", tw.sum, lambda at: term(x.read(at)))
        return rows.result(lambda at: finish(total(at)))

    return reduce


_REDUCTIONS: dict[str, Callable[[Op, Value, list[int]], Value]] = {
    "ReduceL1": lambda op, x, dims: reductions.norm(op, x, 1, dims),
    "ReduceL2": lambda op, x, dims: reductions.norm(op, x, 2, dims),
    "ReduceLogSum": _of_sum(lambda x: x, tw.log),
    "ReduceLogSumExp": softmax.logsumexp,
    "ReduceMax": _extreme(tw.max),
    "ReduceMean": reductions.mean,
    "ReduceMin": _extreme(tw.min),
    "ReduceProd": lambda op, x, dims: reductions.accumulate(op, x, dims, tw.product),
    "ReduceSum": lambda op, x, dims: reductions.accumulate(op, x, dims, tw.sum),
    "ReduceSumSquare": _of_sum(lambda x: x * x, lambda total: total),
}


def reduced_shape(x: Value, dims: Sequence[int], keeps_them: int) -> list[Size]:
    return [
        1 if d in dims else size for d, size in enumerate(x.shape) if keeps_them or d not in dims
    ]


@lowers(*_REDUCTIONS)
def reduce(
    node: Node, x: Value, axes: Numbers, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Value:
    if not axes and noop_with_empty_axes:  # ReduceL1 still takes each element's magnitude.
        x, axes, keepdims = reshaped(node, x, [*x.shape, 1]), [-1], False
    dims = dimensions(axes or range(x.rank), x.rank)
    return _REDUCTIONS[node.op_type](node.op(reduced_shape(x, dims, keepdims), x.dtype), x, dims)


@lowers("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(node: Node, x: Value, *, p: float = 2) -> Value:
    if x.rank == 2:
        return x if node.op_type != "GlobalLpPool" else pointwise(node.like(x), abs, x)
    dims = [*range(2, x.rank)]
    op = node.op(reduced_shape(x, dims, True), x.dtype)
    if node.op_type == "GlobalLpPool":
        return reductions.norm(op, x, p, dims)
    return _REDUCTIONS["ReduceMax" if "Max" in node.op_type else "ReduceMean"](op, x, dims)


@lowers("ArgMax", "ArgMin")
def position_of_extreme(
    node: Node, x: Value, *, axis: int, keepdims: int, select_last_index: int = 0
) -> Value:
    d, over = dimension(axis, x.rank), tw.argmax if node.op_type == "ArgMax" else tw.argmin
    op = node.op(reduced_shape(x, [d], keepdims), tw.i64)
    if not select_last_index:
        return reductions.position_of_extreme(op, x, d, over)
    backward = views.flip(node.step("input", x.shape, x.dtype), x, [d])
    first = reductions.position_of_extreme(node.step("first", op.shape, tw.i64), backward, d, over)
    return op.result(lambda at: x.shape[d] - 1 - first.read(at))


@lowers("CumSum", "CumProd")
def running(node: Node, x: Value, axis: Numbers, *, exclusive: int, reverse: int) -> Value:
    scan = tw.cumsum if node.op_type == "CumSum" else tw.cumprod
    scan = functools.partial(scan, exclusive=bool(exclusive), reverse=bool(reverse))
    return scans.running(node.like(x), x, dimension(axis[0], x.rank), scan)


@lowers("TopK")
def top(node: Node, x: Value, k: Sizes, *, axis: int, largest: int = 1, sorted: int = 1) -> Any:
    """The results are sorted even if they need not be."""
    d = dimension(axis, x.rank)
    shape = replaced(x.shape, d, k[0])
    op = node.steps("", [described(shape, x.dtype), described(shape, tw.i64)])
    return sorting.top(op, x, k[0], d, bool(largest))
