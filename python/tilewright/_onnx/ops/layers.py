"""Matrix products and attention."""

import functools
from typing import Any

import onnx

from tilewright._onnx.node import Node
from tilewright._onnx.ops.shapes import joined, permuted, reshaped
from tilewright._onnx.registry import lowers
from tilewright._tensor.ops import attention, creation, products
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import is_float
from tilewright._tensor.values import Size, Value, holds

Maybe = Value | None


def product_shape(node: Node, a: Value, b: Value) -> list[Size]:
    node.equal(a.shape[-1], b.shape[-min(b.rank, 2)])
    columns = b.shape[-1:] if b.rank > 1 else ()
    return [*node.broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns]


@lowers("MatMul")
def matmul(node: Node, a: Value, b: Value) -> Value:
    """PyTorch exports attention with the root of its scale on both the queries and the keys.
    Scaling the scores instead lets one kernel project the queries, the keys and the values.
    """
    op = node.op(product_shape(node, a, b), a.dtype)
    if a.multiple_of is None or b.multiple_of is None:
        return products.matmul(op, a, b)
    (a, left), (b, right) = a.multiple_of, b.multiple_of
    return products.add_product(op, _zero(node, a), a, b, beta=0, alpha=left * right)


def _zero(node: Node, like: Value) -> Value:
    return creation.filled(node.step("bias", [], like.dtype), 0)


@lowers("Gemm")
def gemm(
    node: Node,
    a: Value,
    b: Value,
    c: Maybe,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
    broadcast: int = 1,
) -> Any:
    if (a.rank, b.rank) != (2, 2):
        return node.expanded()
    a = permuted(node, a, [1, 0]) if transA else a
    right = permuted(node, b, [1, 0]) if transB else b
    op = node.op(product_shape(node, a, right), a.dtype)
    node.fits(c, op.shape)
    if transB and alpha == beta == 1 and a.rows_of is None:
        return products.linear(op, a, b, c)
    if not is_float(a.dtype) and (alpha % 1 or beta % 1):
        raise Refusal("scales integers by a fraction, which is not supported")
    return products.add_product(
        op, c or _zero(node, a), a, right, beta=beta if c else 0, alpha=alpha
    )


@lowers("Einsum")
def einsum(node: Node, *tensors: Value, equation: str) -> Value:
    terms, kept = products.subscripts_of(equation, tensors)
    sizes: dict[str, Size] = {}
    for x, letters in terms:
        for letter, size in zip(letters, x.shape, strict=True):
            (sizes[letter],) = node.broadcast([sizes.get(letter, 1)], [size])
    if not {*kept} <= sizes.keys():
        raise Refusal(f"has a subscript in the result of {equation} that no operand has")
    return products.einsum(node.op([sizes[it] for it in kept], tensors[0].dtype), equation, tensors)


@lowers("Attention")
def attend(
    node: Node,
    q: Value,
    k: Value,
    v: Value,
    mask: Maybe,
    past_keys: Maybe,
    past_values: Maybe,
    lengths: Maybe,
    *,
    is_causal: int,
    scale: float | None,
    q_num_heads: int | None,
    kv_num_heads: int | None,
    softcap: float,
    softmax_precision: int | None,
    qk_matmul_output_mode: int,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> Any:
    """The rarer options are left to the standard's own definition of the op."""
    past = past_keys.shape[2] if past_keys else 0
    keys = past + k.shape[-2]
    has_short_mask = mask is not None and holds(mask.shape[-1] < keys)
    is_windowed = max(left_window_size, right_window_size) >= 0
    is_precise = softmax_precision == onnx.TensorProto.DOUBLE
    if lengths or softcap or node.outputs > 3 or has_short_mask or is_windowed or is_precise:
        return node.expanded()
    is_packed = q.rank == 3
    if is_packed:
        heads = q_num_heads, kv_num_heads, kv_num_heads
        q, k, v = (_by_head(node, x, n) for x, n in zip((q, k, v), heads, strict=True))
    if past_keys and past_values:
        k = joined(functools.partial(node.step, "keys"), node, [past_keys, k], 2)
        v = joined(functools.partial(node.step, "values"), node, [past_values, v], 2)
    for a, b, dims in ((q, k, (0, 3)), (k, v, (0, 1, 2))):
        for d in dims:
            node.equal(a.shape[d], b.shape[d])
    node.equal(q.shape[1] // k.shape[1] * k.shape[1], q.shape[1])
    node.fits(mask, [*q.shape[:3], keys])
    op = node.step("", [*q.shape[:3], v.shape[3]], q.dtype, (0, 2, 1, 3) if is_packed else None)
    y = attention.attention(op, q, k, v, mask, 0, bool(is_causal), scale=scale, diagonal=past)
    if is_packed:
        batch, count, length, width = y.shape
        y = reshaped(node, permuted(node, y, [0, 2, 1, 3]), [batch, length, count * width])
    return y, k, v


def _by_head(node: Node, x: Value, heads: int | None) -> Value:
    if not heads:
        raise Refusal("needs q_num_heads and kv_num_heads for inputs of 3 dimensions")
    batch, length, features = x.shape
    node.equal(features // heads * heads, features)
    return permuted(
        node, reshaped(node, x, [batch, length, heads, features // heads]), [0, 2, 1, 3]
    )
