"""Reductions, running sums and sorts. Each ignores `keepdim`, which its result's rank tells."""

from typing import Any

import torch

import tilewright as tw
from tilewright._tensor.ops import reductions, scans, scatters, sorting
from tilewright._tensor.values import Size, Value
from tilewright._torch.op import AtenOp
from tilewright._torch.ops.known_indices import bound_of, is_permutation
from tilewright._torch.registry import lowers
from tilewright._torch.tensors import dtype_of, promoted, type_of

lowers("_pdist_forward")(reductions.distances_within)
lowers("histc")(sorting.histogram)


@lowers("prod")
@lowers("sum", moves=True)
def accumulate(op: AtenOp, x: Value, dims: Any = None, keepdim: bool = False) -> Value:
    return reductions.accumulate(op, x, dims, tw.sum if op.word == "sum" else tw.product)


@lowers("mean", moves=True)
def mean(op: AtenOp, x: Value, dims: Any = None, keepdim: bool = False) -> Value:
    return reductions.mean(op, x, dims)


@lowers("amax", "amin", "max.default", "min.default")
def extreme(op: AtenOp, x: Value, dims: Any = None, keepdim: bool = False) -> Value:
    return reductions.extreme(op, x, dims, tw.max if "max" in op.word else tw.min)


@lowers("argmax", "argmin")
def position_of_extreme(op: AtenOp, x: Value, dim: int | None, keepdim: bool) -> Value:
    return reductions.position_of_extreme(op, x, dim, tw.argmax if "max" in op.word else tw.argmin)


@lowers("max.dim", "min.dim")
def extreme_and_position(op: AtenOp, x: Value, dim: int, keepdim: bool) -> tuple[Value, Value]:
    return reductions.extreme_and_position(op, x, dim, is_max=op.word == "max")


@lowers("any", "all")
def any_or_all(op: AtenOp, x: Value, dims: Any = None, keepdim: bool = False) -> Value:
    return reductions.any_or_all(op, x, dims, is_any=op.word == "any")


@lowers("var.correction", "var_mean.correction", "std.correction", "std_mean.correction")
def variance(op: AtenOp, x: Value, dims: Any, *, correction: Any, keepdim: bool) -> Any:
    correction = 1 if correction is None else correction
    # Eager's CPU kernel sums in f64, where the square of no f32 overflows or underflows.
    is_scaled = not op.is_cuda and x.dtype in (tw.f32, tw.bf16)
    return reductions.variance(
        op, x, dims, correction, is_root="std" in op.word, is_scaled=is_scaled
    )


@lowers("linalg_vector_norm")
def norm(op: AtenOp, x: Value, order: float, dims: Any, keepdim: bool) -> Value:
    return reductions.norm(op, x, order, dims)


@lowers("_cdist_forward")
def distances(op: AtenOp, a: Value, b: Value, p: float, compute_mode: Any) -> Value:
    return reductions.distances(op, a, b, p)


@lowers("cumsum", "cumprod", "logcumsumexp")
def running(op: AtenOp, x: Value, dim: int) -> Value:
    return scans.running(op, x, dim, getattr(tw, op.word))


@lowers("cummax", "cummin")
def running_extreme(op: AtenOp, x: Value, dim: int) -> tuple[Value, Value]:
    return scans.running_extreme(op, x, dim, is_max=op.word == "cummax")


@lowers("sort.default")
def sort(op: AtenOp, x: Value, dim: int, descending: bool) -> Any:
    if is_permutation(op.node.args[0]) and not descending:
        return op.result(lambda at: at[0]), scatters.inverse(op[1], x)
    return sorting.sort(op, x, dim, descending, bound=bound_of(op.node.args[0]))


@lowers("sort.stable")
def stable_sort(op: AtenOp, x: Value, *, stable: Any, dim: int, descending: bool) -> Any:
    return sort(op, x, dim, descending)


@lowers("topk")
def top(op: AtenOp, x: Value, k: Size, dim: int, largest: bool, is_sorted: bool) -> Any:
    return sorting.top(op, x, k, dim, largest)


@lowers("kthvalue.default")
def kth(op: AtenOp, x: Value, k: Size, dim: int, keepdim: bool) -> Any:
    return sorting.kth(op, x, k, dim)


@lowers("median.default", "median.dim", "nanmedian.default", "nanmedian.dim")
def median(op: AtenOp, x: Value, dim: int | None = None, keepdim: bool = False) -> Any:
    return sorting.median(op, x, dim, skips_nan=op.word == "nanmedian")


@lowers("mode.default")
def mode(op: AtenOp, x: Value, dim: int, keepdim: bool) -> Any:
    return sorting.mode(op, x, dim)


@lowers("quantile.default", "quantile.scalar", "nanquantile.default", "nanquantile.scalar")
def quantile(
    op: AtenOp, x: Value, q: Any, dim: int | None, keepdim: bool, *, interpolation: str
) -> Value:
    return sorting.quantile(op, x, q, dim, interpolation, skips_nan=op.word == "nanquantile")


@lowers("isin")
def is_in(op: AtenOp, x: Any, members: Any, *, assume_unique: bool, invert: bool) -> Value:
    dtype = promoted(x, members)
    if op.is_cuda and isinstance(x, Value) and isinstance(members, Value):
        # On a GPU, a 0-d tensor promotes like any other tensor.
        dtype = type_of(torch.promote_types(dtype_of(x.dtype), dtype_of(members.dtype)))
    return sorting.is_in(op, x, members, dtype, invert)
