"""Ops that create tensors, such as zeros, full and arange, and the masks tril and triu."""

from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.elementwise import constant
from tilewright._tensor.types import converted, is_float, rounded, widened
from tilewright._tensor.values import Value


def filled(op: Op, number: Any) -> Value:
    value = constant(number, op.dtype)
    return op.view(lambda at: value)


def arange(op: Op, start: Any, step: Any) -> Value:
    if not is_float(op.dtype):
        start, step = widened(start, tw.i64), widened(step, tw.i64)
    if any(isinstance(it, float) or getattr(it, "type", tw.i64) != tw.i64 for it in (start, step)):
        return op.result(lambda at: start + converted(at[0], tw.f64) * step)
    return op.view(lambda at: converted(start + at[0] * step, op.dtype))


def triangle(op: Op, x: Value, diagonal: Any, is_lower: bool) -> Value:
    zero = constant(0, op.dtype)

    def read(at: Any) -> Any:
        gap = at[-1] - at[-2]
        kept = gap <= diagonal if is_lower else gap >= diagonal
        return rounded(tw.select(kept, x[at], zero), op.dtype)

    return op.view(read, x)
