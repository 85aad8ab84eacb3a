"""Views, concatenation, padding, and the ops that create tensors."""

from collections.abc import Sequence
from typing import Any

import tilewright as tw
from tilewright._tensor.ops import creation, joins, views
from tilewright._tensor.ops.views import wrapped
from tilewright._tensor.values import Size, Value, holds, settled
from tilewright._torch.op import AtenOp
from tilewright._torch.registry import lowers
from tilewright._torch.tensors import hint

lowers("alias", "clone", "lift_fresh_copy", "contiguous", moves=True)(views.identity)
lowers("detach", moves=True)(views.detach)
lowers("permute", moves=True)(views.permute)
lowers("select", moves=True)(views.select)
lowers("split_with_sizes", moves=True)(views.split)
lowers("flip", moves=True)(views.flip)
lowers("roll", moves=True)(views.roll)
lowers("diagonal", moves=True)(views.diagonal)
lowers("unfold", moves=True)(views.unfold)
lowers("cat", moves=True)(joins.concatenate)
lowers("select_scatter", moves=True)(joins.write_row)
lowers("diagonal_scatter", moves=True)(joins.write_diagonal)


@lowers("prims.copy_strided", moves=True)
def restrided(op: AtenOp, x: Value, strides: Any) -> Value:
    return views.identity(op, x)


@lowers("expand", moves=True)
def expand(op: AtenOp, x: Value, shape: Any, *, implicit: bool) -> Value:
    return views.expand(op, x)


@lowers("copy")
def copy(op: AtenOp, destination: Value, x: Value, non_blocking: bool) -> Value:
    return views.broadcast_and_convert(op, x)


@lowers("view.default", "_unsafe_view", "unsqueeze", moves=True)
def reshape(op: AtenOp, x: Value, shape: Any) -> Value:
    return views.reshape(op, x)


@lowers("squeeze", moves=True)
def squeeze(op: AtenOp, x: Value, dims: Any = None) -> Value:
    chosen = range(x.rank) if dims is None else [dims] if isinstance(dims, int) else dims
    for size in (op.argument(0).shape[d] for d in chosen if x.rank):
        if not isinstance(size, int) and hint(size) != 1:
            # At size 1 the dimension would be squeezed, which would change the result's rank.
            op.builder.sizes.require((size != 1).node.expr, op.origin)
    return views.reshape(op, x)


@lowers("repeat", moves=True)
def repeat(op: AtenOp, x: Value, repeats: Any) -> Value:
    return views.repeat(op, x)


def _slice_start(start: Any, size: Size) -> Size:
    if start is None or holds(start >= 0):
        return 0 if start is None else start
    return settled(tw.maximum(wrapped(start, size), 0))


@lowers("slice", moves=True)
def slice_(op: AtenOp, x: Value, dim: int, start: Any, end: Any, step: Size) -> Value:
    return views.slice_along(op, x, dim, _slice_start(start, x.shape[dim]), step)


@lowers("slice_scatter", moves=True)
def write_slice(
    op: AtenOp, x: Value, new: Value, dim: int, start: Any, end: Any, step: Size
) -> Value:
    return joins.write_slice(op, x, new, dim, _slice_start(start, x.shape[dim]), step)


@lowers("pad")
def pad(op: AtenOp, x: Value, widths: Sequence[Size], mode: str, fill: Any) -> Value:
    """`widths` has a pair for each of the last dimensions, and starts with the innermost."""
    before = [0] * (x.rank - len(widths) // 2) + list(reversed(widths[::2]))
    return joins.pad(op, x, before, mode, 0 if fill is None else fill)


@lowers("constant_pad_nd")
def pad_constant(op: AtenOp, x: Value, widths: Sequence[Size], fill: Any) -> Value:
    return pad(op, x, widths, "constant", fill)


@lowers(*(f"{kind}_pad{n}d" for kind in ("reflection", "replication") for n in (1, 2, 3)))
def pad_from_inside(op: AtenOp, x: Value, widths: Sequence[Size]) -> Value:
    return pad(op, x, widths, "reflect" if "reflect" in op.word else "replicate", None)


@lowers(
    "empty",
    "empty_strided",
    "empty_permuted",
    "empty_like",
    "new_empty",
    "zeros",
    "zeros_like",
    moves=True,
)
def zeros(op: AtenOp, *shape: Any) -> Value:
    return creation.filled(op, 0)


@lowers("scalar_tensor")
def scalar(op: AtenOp, number: Any) -> Value:
    return creation.filled(op, number)


@lowers("full", "full_like", "fill.Scalar")
def full(op: AtenOp, shape: Any, number: Any) -> Value:
    return creation.filled(op, number)


@lowers("arange.start_step")
def arange(op: AtenOp, start: Any, end: Any, step: Any) -> Value:
    return creation.arange(op, start, step)


@lowers("tril", "triu")
def triangle(op: AtenOp, x: Value, diagonal: Any) -> Value:
    return creation.triangle(op, x, diagonal, is_lower=op.word == "tril")
