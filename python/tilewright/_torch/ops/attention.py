"""Lowers scaled_dot_product_attention to its plain definition. A schedule can fuse that into one
loop over the keys, as FlashAttention does.
"""

from typing import Any

import torch

import tilewright as tw
from tilewright._torch.builder import Op
from tilewright._torch.ops.draws import Draws, dropout_factor
from tilewright._torch.ops.products import factor
from tilewright._torch.registry import lowers
from tilewright._torch.values import INFINITY, Expr, Index, Value, holds, is_one, rounded, widened


@lowers("scaled_dot_product_attention")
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
    enable_gqa: bool = False,
    diagonal: Any = 0,
) -> Value:
    """With `is_causal`, query i sees the keys up to i + `diagonal`."""
    if holds(k.shape[-2] == 0):
        return op.result(lambda at: 0.0)
    *batch, i, e = op.axes(op.shape, "abhie")
    j, d = op.axes([k.shape[-2], q.shape[-1]], "jd")
    scale = widened(q.shape[-1], op.dtype) ** -0.5 if scale is None else widened(scale, op.dtype)
    allows_tf32 = op.builder.tf32.matmul

    def operand(x: Value, *last: Expr) -> Expr:
        return factor(x, x[[*_shared_head(op, x, batch), *last]], allows_tf32)

    def define(role: str, axes: Index, value: Expr) -> Expr:
        return op.builder.define(op.name(role), [*batch, *axes], value).read([*batch, *axes])

    score = define("dot", [i, j], tw.sum(d, operand(q, i, d) * operand(k, j, d))) * scale
    visible = j <= i + diagonal if is_causal else True
    if mask is not None and mask.dtype == torch.bool:
        visible = mask[[*batch, i, j]] & visible
    elif mask is not None:
        score = score + mask[[*batch, i, j]]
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
    mixed = define("mixed", [i, e], tw.sum(j, factor(v, share, allows_tf32) * operand(v, j, e)))
    return op.builder.define(op.name(), [*batch, i, e], rounded(mixed, op.dtype), op.order)


def _shared_head(op: Op, x: Value, batch: Index) -> Index:
    """The batch index into `x`. In grouped-query attention (GQA), several query heads read the same
    head of the keys and values.
    """
    if x.rank < 3 or is_one(x.shape[-3]) or holds(x.shape[-3] == op.shape[-3]):
        return batch
    return [*batch[:-1], batch[-1] // (op.shape[-3] // x.shape[-3])]


def _of_a_kernel(op: Op, *arguments: Any, **options: Any) -> Any:
    """Lowers one of PyTorch's fused attention kernels, which torch.compile's graphs name directly.
    Only the first result is computed, since the others are saved for backward.
    """
    return attention(op, *arguments, **options), *[None] * (len(op) - 1)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def flash_for_cpu(
    op: Op,
    q: Value,
    k: Value,
    v: Value,
    dropout: float,
    is_causal: bool,
    *,
    scale: Any,
    attn_mask: Value | None,
) -> Any:
    return _of_a_kernel(op, q, k, v, attn_mask, dropout, is_causal, scale=scale)


@lowers("_scaled_dot_product_flash_attention.default")
def flash(
    op: Op, q: Value, k: Value, v: Value, dropout: float, is_causal: bool, *, scale: Any
) -> Any:
    """Unlike the other kernels, this one aligns a causal mask to the lower right corner."""
    diagonal = k.shape[-2] - q.shape[-2]
    return _of_a_kernel(op, q, k, v, None, dropout, is_causal, scale=scale, diagonal=diagonal)


@lowers("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def with_bias(
    op: Op,
    q: Value,
    k: Value,
    v: Value,
    bias: Value | None,
    keeps_logsumexp: bool,
    dropout: float,
    is_causal: bool,
    *,
    scale: Any,
) -> Any:
    return _of_a_kernel(op, q, k, v, bias, dropout, is_causal, scale=scale)
