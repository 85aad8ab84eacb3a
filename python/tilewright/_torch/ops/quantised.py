"""Products of 8-bit floats, and products with int8 weights."""

from collections.abc import Sequence
from typing import Any

import tilewright as tw
from tilewright._tensor.ops.scaled_products import matmul_then_scale, scaled_matmul
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import FLOAT8S
from tilewright._tensor.values import Read, Value, holds, is_one
from tilewright._torch.op import AtenOp
from tilewright._torch.registry import lowers

_BLOCK = 128
_BY_TENSOR, _BY_ROW, _BY_RUN, _BY_SQUARE = 0, 1, 4, 5
"""The values of torch.nn.functional.ScalingType that scale 8-bit floats by an f32."""


def _transposed(x: Value) -> Value:
    return Value(x.shape[::-1], x.dtype, lambda at: x.read(at[::-1]), x.order[::-1])


def _as_matrix(scale: Value, is_column: bool) -> Value:
    """A scale for a tensor, or for each row or column, in a shape that broadcasts to the result."""
    if all(map(is_one, scale.shape)):
        return Value((), scale.dtype, lambda at: scale.read([0] * scale.rank), ())
    if scale.rank == 1 and is_column:
        return Value((*scale.shape, 1), scale.dtype, lambda at: scale.read(at[:1]), (0, 1))
    return scale


def _in_blocks(scale: Value, rows: int, columns: int) -> Read:
    return lambda at: scale[at[0] // rows, at[1] // columns]


def _require_f32(*scales: Value) -> None:
    if any(scale.dtype != tw.f32 for scale in scales):
        raise Refusal("takes only float32 scales")


@lowers("_scaled_mm.default")
def scaled_mm(
    op: AtenOp,
    a: Value,
    b: Value,
    scale_a: Value,
    scale_b: Value,
    bias: Value | None,
    scale_result: Value | None,
    out_dtype: Any,
    use_fast_accum: bool,
) -> Value:
    """The shapes of the scales tell what they scale. Sums are accurate even if they may be fast."""
    _require_f32(scale_a, scale_b)
    if scale_result is not None and op.dtype in FLOAT8S:
        raise Refusal("takes no scale_result. Scale a wider result, and convert that")
    (m, _), (_, n) = a.shape, b.shape
    is_whole = all(is_one(size) for scale in (scale_a, scale_b) for size in scale.shape)
    if is_whole or (
        is_one(scale_a.shape[1]) and holds(scale_a.shape[0] == m) and holds(scale_b.shape[1] == n)
    ):
        scales = [_as_matrix(scale_a, True), _as_matrix(scale_b, False)]
        return matmul_then_scale(op, a, b, scales, bias)
    rows = 1 if holds(scale_a.shape[0] == m) else _BLOCK
    columns = 1 if holds(scale_b.shape[1] == n) else _BLOCK
    left, right = _in_blocks(scale_a, rows, _BLOCK), _in_blocks(scale_b, _BLOCK, columns)
    return scaled_matmul(op, a, b, left, right, bias)


@lowers("_scaled_mm_v2.default")
def scaled_mm_by_recipe(
    op: AtenOp,
    a: Value,
    b: Value,
    scales_a: Sequence[Value],
    recipe_a: Sequence[int],
    swizzle_a: Sequence[int],
    scales_b: Sequence[Value],
    recipe_b: Sequence[int],
    swizzle_b: Sequence[int],
    bias: Value | None,
    out_dtype: Any,
    contraction_dim: Sequence[int],
    use_fast_accum: bool,
) -> Value:
    recipes = {*recipe_a, *recipe_b}
    if any([*swizzle_a, *swizzle_b]) or not recipes <= {_BY_TENSOR, _BY_ROW, _BY_RUN, _BY_SQUARE}:
        raise Refusal("takes only scales for a tensor, a row, 1 x 128 or 128 x 128, unswizzled")
    if [*contraction_dim] not in ([], [1, 0], [-1, -2]):
        raise Refusal("sums only over the columns of its first matrix and the rows of its second")
    (scale_a,), (scale_b,) = scales_a, scales_b
    _require_f32(scale_a, scale_b)
    if recipes <= {_BY_TENSOR, _BY_ROW}:
        scales = [_as_matrix(scale_a, True), _as_matrix(scale_b, False)]
        return matmul_then_scale(op, a, b, scales, bias)
    # Scales for runs have K last, and scales for squares have it first.
    left = (
        _in_blocks(scale_a, 1, _BLOCK)
        if _BY_RUN in recipe_a
        else _in_blocks(_transposed(scale_a), _BLOCK, _BLOCK)
    )
    right = (
        _in_blocks(_transposed(scale_b), _BLOCK, 1)
        if _BY_RUN in recipe_b
        else _in_blocks(scale_b, _BLOCK, _BLOCK)
    )
    return scaled_matmul(op, a, b, left, right, bias)


@lowers("_weight_int8pack_mm")
def int8_linear(op: AtenOp, x: Value, weight: Value, scales: Value) -> Value:
    return matmul_then_scale(op, x, _transposed(weight), [scales])
