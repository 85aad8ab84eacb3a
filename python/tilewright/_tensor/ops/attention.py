"""Scaled dot-product attention, as its plain definition. A schedule can fuse that into one
loop over the keys, as FlashAttention does.
"""

from typing import Any

import tilewright as tw
from tilewright import _compiler
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.draws import Draws, dropout_factor
from tilewright._tensor.ops.products import factor
from tilewright._tensor.ops.slopes import only_where
from tilewright._tensor.types import INFINITY, Expr, rounded, widened
from tilewright._tensor.values import Index, Value, holds, is_one


def attention(
    op: Op,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    *,
    scale: Any = None,
    diagonal: Any = 0,
) -> Value:
    """With `is_causal`, query i sees the keys up to i + `diagonal`."""
    if holds(k.shape[-2] == 0):
        return op.result(lambda at: 0.0)
    *batch, i, e = op.axes(op.shape, "abhie")
    j, d = op.axes([k.shape[-2], q.shape[-1]], "jd")
    scale = widened(q.shape[-1], op.dtype) ** -0.5 if scale is None else widened(scale, op.dtype)
    allows_tf32 = op.builder.tf32.matmul

    is_paged = mask is not None and mask.dtype == tw.boolean and (k.is_gathered or v.is_gathered)
    is_live = _is_seen(op, mask, batch, i, j) if mask is not None and is_paged else None

    def operand(x: Value, *last: Expr) -> Expr:
        return factor(x, x[[*_shared_head(op, x, batch), *last]], allows_tf32)

    def cached(x: Value, column: Expr, is_cleared: bool) -> Expr:
        """The pages and slots of a paged cache that no query sees may hold anything."""
        if is_live is None:
            return operand(x, j, column)
        value = op.builder.guarded(x, [*_shared_head(op, x, batch), j, column], is_live)
        return factor(x, tw.select(is_live, value, 0) if is_cleared else value, allows_tf32)

    def define(role: str, axes: Index, value: Expr) -> Expr:
        return op.builder.define(op.name(role), [*batch, *axes], value).read([*batch, *axes])

    score = define("dot", [i, j], tw.sum(d, operand(q, i, d) * cached(k, d, False))) * scale
    visible = j <= i + diagonal if is_causal else True
    if mask is not None and mask.dtype == tw.boolean:
        visible = mask[[*batch, i, j]] & visible
    elif mask is not None:
        # A row that is masked entirely has weights of NaN, which must not reach a gradient.
        score = only_where(mask[[*batch, i, j]] != -INFINITY, score + mask[[*batch, i, j]])
    scores = define("scores", [i, j], tw.select(visible, score, -INFINITY))
    peak = define("peak", [i], tw.max(j, scores))
    weight = define("weight", [i, j], tw.exp(scores - peak))
    total = define("total", [i], tw.sum(j, weight))
    # A query that sees no key gives 0, where softmax itself gives NaN.
    share = tw.select(peak == -INFINITY, 0, weight / total)
    if dropout:
        is_kept = Draws(op, [*op.shape[:-1], k.shape[-2]]).chance([*batch, i, j], 1 - dropout)
        share = share * dropout_factor(is_kept, dropout, op.dtype)
    share = define("share", [i, j], rounded(share, op.dtype))
    mixed = define("mixed", [i, e], tw.sum(j, factor(v, share, allows_tf32) * cached(v, e, True)))
    return op.builder.define(op.name(), [*batch, i, e], rounded(mixed, op.dtype), op.order)


def _is_seen(op: Op, mask: Value, batch: Index, i: Expr, j: Expr) -> Expr:
    """Whether any query sees key j."""
    if is_one(op.shape[-2]) or _compiler._is_same(mask[[*batch, i, j]], mask[[*batch, 0, j]]):
        return mask[[*batch, 0, j]]
    shape = [*mask.shape[:-2], 1, mask.shape[-1]]
    seen = op.func(
        "seen", shape, lambda at: tw.max(i, tw.cast(tw.i32, mask[[*at[:-2], i, at[-1]]]))
    )
    return seen[[*batch, 0, j]] != 0


def _shared_head(op: Op, x: Value, batch: Index) -> Index:
    """The batch index into `x`. In grouped-query attention (GQA), several query heads read the same
    head of the keys and values.
    """
    if x.rank < 3 or is_one(x.shape[-3]) or holds(x.shape[-3] == op.shape[-3]):
        return batch
    return [*batch[:-1], batch[-1] // (op.shape[-3] // x.shape[-3])]
