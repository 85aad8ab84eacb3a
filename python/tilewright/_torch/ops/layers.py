"""Products, convolutions, pools, attention and recurrent layers."""

import re
from collections.abc import Sequence
from typing import Any

import tilewright as tw
from tilewright._tensor.ops import attention, convolution, pooling, products, recurrent
from tilewright._tensor.ops.convolution import Window
from tilewright._tensor.values import Size, Value, channels_last
from tilewright._torch.op import AtenOp
from tilewright._torch.recurrent_layers import NAMESPACE
from tilewright._torch.registry import lowers

lowers("matmul", "mm", "bmm", "mv", "dot", "_int_mm")(products.matmul)
lowers("linear")(products.linear)
lowers("addmm.default", "baddbmm.default", "addmv")(products.add_product)
lowers("bilinear")(products.bilinear)
lowers(f"{NAMESPACE}.lstm")(recurrent.lstm)
lowers(f"{NAMESPACE}.gru")(recurrent.gru)


@lowers("einsum")
def einsum(op: AtenOp, equation: str, tensors: Sequence[Value], *, path: Any) -> Value:
    """`path`, the order of the contractions, would change only the rounding."""
    return products.einsum(op, equation, tensors)


@lowers(f"{NAMESPACE}.rnn_tanh", f"{NAMESPACE}.rnn_relu")
def rnn(
    op: AtenOp, x: Value, starts: Sequence[Value], weights: Sequence[Value], has_biases: bool
) -> list[Value]:
    activation = tw.tanh if op.word == "rnn_tanh" else tw.relu
    return recurrent.rnn(
        op, x, starts, weights, has_biases, variant=recurrent.Variant([activation])
    )


def per_side(numbers: Any, sides: int) -> list[Any]:
    """Returns one number for each spatial dimension (side). ATen lets one number stand for all."""
    given = list(numbers) if isinstance(numbers, list | tuple) else [numbers]
    return given * sides if len(given) == 1 else given


def _windows(sides: int, kernel: Any, stride: Any, padding: Any, dilation: Any) -> list[Window]:
    settings = (per_side(it, sides) for it in (kernel, stride, dilation, padding, padding))
    return [Window(*each) for each in zip(*settings, strict=True)]


@lowers("convolution")
def convolve(
    op: AtenOp,
    x: Value,
    w: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: Size,
) -> Value:
    if op.rank > 3 and channels_last(op.rank) in (x.order, w.order):
        # Eager gives a channels-last result when it uses cuDNN, but export switches cuDNN off.
        op.order = channels_last(op.rank)
    layer = convolution.transposed_convolution if transposed else convolution.convolution
    return layer(
        op, x, w, bias, _windows(w.rank - 2, w.shape[2:], stride, padding, dilation), groups
    )


def _sides(op: AtenOp) -> int:
    return int(re.findall(r"(\d)d", op.word)[0])


@lowers(*(f"max_pool{n}d{suffix}" for n in (1, 2, 3) for suffix in ("", "_with_indices")))
def max_pool(
    op: AtenOp, x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Any:
    windows = _windows(_sides(op), kernel, stride or kernel, padding, dilation)
    return pooling.max_pool(op, x, windows)


@lowers("avg_pool1d", "avg_pool2d", "avg_pool3d")
def average_pool(
    op: AtenOp,
    x: Value,
    kernel: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None = None,
) -> Value:
    windows = _windows(_sides(op), kernel, stride or kernel, padding, 1)
    return pooling.average_pool(op, x, windows, counts_padding, divisor)


@lowers("adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(op: AtenOp, x: Value, outputs: Any) -> Any:
    return pooling.adaptive_max_pool(op, x, _sides(op))


@lowers(*(f"{prefix}adaptive_avg_pool{n}d" for prefix in ("", "_") for n in (1, 2, 3)))
def adaptive_average_pool(op: AtenOp, x: Value, outputs: Any) -> Value:
    return pooling.adaptive_average_pool(op, x, _sides(op))


@lowers("scaled_dot_product_attention")
def attend(
    op: AtenOp,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    *,
    scale: Any,
    enable_gqa: bool,
) -> Value:
    return attention.attention(op, q, k, v, mask, dropout, is_causal, scale=scale)


def _of_a_kernel(op: AtenOp, *arguments: Any, **options: Any) -> Any:
    """Lowers one of PyTorch's fused attention kernels, which torch.compile's graphs name directly.
    Only the first result is computed, since the others are saved for backward.
    """
    return attention.attention(op, *arguments, **options), *[None] * (len(op) - 1)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def flash_for_cpu(
    op: AtenOp,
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
    op: AtenOp, q: Value, k: Value, v: Value, dropout: float, is_causal: bool, *, scale: Any
) -> Any:
    """Unlike the other kernels, this one aligns a causal mask to the lower right corner."""
    diagonal = k.shape[-2] - q.shape[-2]
    return _of_a_kernel(op, q, k, v, None, dropout, is_causal, scale=scale, diagonal=diagonal)


@lowers("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def with_bias(
    op: AtenOp,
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
