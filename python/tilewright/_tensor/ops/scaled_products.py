"""Products of quantised matrices, with a scale for each tensor, row or block."""

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.products import contraction
from tilewright._tensor.types import Expr, converted
from tilewright._tensor.values import Index, Read, Value


def scaled_matmul(
    op: Op, a: Value, b: Value, scale_a: Read, scale_b: Read, bias: Value | None = None
) -> Value:
    """a[M, K] @ b[K, N] + bias. Each scale is read at the index of the element that it scales, and
    the compiler takes it out of the sum.
    """

    def scaled(x: Value, scale: Read) -> Value:
        return Value(x.shape, tw.f32, lambda at: converted(x[at], tw.f32) * scale(at), x.order)

    (k,) = op.axes([a.shape[1]], "k")
    left, right = scaled(a, scale_a), scaled(b, scale_b)
    dot = op.func("dot", op.shape, lambda at: tw.sum(k, left[at[0], k] * right[k, at[1]]))
    return op.result(dot.read if bias is None else lambda at: dot[at] + bias[at])


def matmul_then_scale(
    op: Op, a: Value, b: Value, scales: list[Value], bias: Value | None = None
) -> Value:
    """a[M, K] @ b[K, N], times scales that broadcast to the result, plus bias."""
    dot = contraction(op, [(a, "ik"), (b, "kj")], "ij")

    def element(at: Index) -> Expr:
        value = dot[at]
        for scale in scales:
            value = value * scale[at]
        return value if bias is None else value + bias[at]

    return op.result(element)
