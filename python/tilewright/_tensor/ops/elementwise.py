"""Applies formulas to operands that broadcast."""

from collections.abc import Callable, Container
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops import functions
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import (
    HALVES,
    Expr,
    converted,
    is_float,
    limits_of,
    name_of,
    number_in,
    rounded,
    widened,
)
from tilewright._tensor.values import Index, Value


def element(operand: Any, at: Index, dtype: tw.Type, unrounded: bool = False) -> Expr:
    """Reads an element of `operand`, which is a tensor, a number or None, and converts it to
    `dtype`.

    An `unrounded` operand of an op on 16-bit floats is converted to f32 instead.
    """
    if operand is None:
        return None
    if isinstance(operand, Value):
        if operand.dtype == dtype:
            return operand[at]
        operand = _as_expr(operand[at])
    if unrounded:
        return widened(operand, dtype)
    return converted(operand, dtype) if isinstance(operand, tw.Expr) else number_in(operand, dtype)


def pointwise(
    op: Op,
    formula: Callable[..., Expr],
    *operands: Any,
    dtype: tw.Type | None = None,
    selects: bool = False,
    unrounded: Container[int] = (),
) -> Value:
    """Applies `formula` to the operands' elements. `dtype` is the type to compute in, by default
    the result's. `unrounded` lists the operands that are not first rounded to a 16-bit type.

    Two kinds of result are views, with no Func: integers and masks that have a positional operand
    (see `Value.positional`), and a comparison or test, marked by `selects`, whose tensors are all
    positional. So `arange(n) < length` is a predicate on indices wherever it is read.
    """

    def body(at: Index) -> Expr:
        common = dtype or op.dtype
        return formula(*(element(it, at, common, n in unrounded) for n, it in enumerate(operands)))

    tensors = [each for each in operands if isinstance(each, Value)]
    is_free = [each.positional for each in tensors]
    is_exact = not any(is_float(it) for it in (op.dtype, *(x.dtype for x in tensors)))
    if (is_exact and any(is_free)) or (selects and all(is_free)):
        return op.view(lambda at: rounded(body(at), op.dtype), *tensors)
    return op.result(body)


def clamp(
    op: Op, x: Value, low: Any, high: Any, *, formula: Callable[..., Expr] = functions.clamp
) -> Value:
    for bound in (low, high):
        require_in_range(bound, op.dtype)
    return pointwise(op, formula, x, low, high)


def softplus(op: Op, x: Value, beta: float, threshold: float) -> Value:
    y = pointwise(op, lambda x: functions.softplus(x, beta, threshold), x)
    y.softplus_of = x if functions.is_smooth_softplus(x.dtype, beta, threshold) else None
    return y


def tanh(op: Op, x: Value) -> Value:
    """Mish is often written out, and its two functions cost far less as one."""
    if x.softplus_of is not None and op.dtype not in HALVES:
        return pointwise(op, functions.tanh_of_softplus, x.softplus_of)
    return pointwise(op, tw.tanh, x)


def where(op: Op, condition: Value, a: Any, b: Any) -> Value:
    def body(at: Index) -> Expr:
        chosen = (element(each, at, op.dtype) for each in (a, b))
        return rounded(tw.select(converted(condition[at], tw.boolean), *chosen), op.dtype)

    tensors = [each for each in (condition, a, b) if isinstance(each, Value)]
    return op.view(body, *tensors) if all(it.positional for it in tensors) else op.result(body)


def power(op: Op, base: Any, exponent: Any) -> Value:
    if is_float(op.dtype) or isinstance(exponent, int):
        return pointwise(op, functions.real_power, base, exponent)

    def formula(base: Expr, exponent: Expr) -> Expr:
        return functions.integer_power(tw.cast(op.dtype, base), exponent)

    return pointwise(op, formula, base, exponent)


def convert(op: Op, x: Value, may_defer: bool = False) -> Value:
    """Converts x to the result's type. With `may_defer`, the compiler may round a float later."""
    if x.dtype == op.dtype:
        return op.view(x.read, x)
    if x.positional:
        return op.view(lambda at: converted(x[at], op.dtype), x)
    if may_defer and is_float(op.dtype):
        return op.result(x.read)
    return op.result(lambda at: converted(x[at], op.dtype))


def constant(number: Any, dtype: tw.Type) -> Expr:
    """Converts a number or a size to an element of a tensor of `dtype`."""
    if not isinstance(number, tw.Expr):
        require_in_range(number, dtype)
        number = number_in(number, dtype)
    return converted(number, dtype)


def require_in_range(number: Any, dtype: tw.Type) -> None:
    """An operand of arithmetic wraps, but a fill value or a bound that overflows is refused."""
    if isinstance(number, int | float) and not is_float(dtype) and dtype != tw.boolean:
        limits = limits_of(dtype)
        if not (limits.min or -limits.max) <= number <= limits.max:
            raise Refusal(f"is given {number}, which {name_of(dtype)} cannot hold")


def _as_expr(value: Any) -> Expr:
    return value if isinstance(value, tw.Expr) else tw.Expr(value)
