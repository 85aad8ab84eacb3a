"""The types of elements: what each can hold, and conversions between them."""

import math
from typing import Any, NamedTuple, TypeAlias

import tilewright as tw
from tilewright import _compiler
from tilewright._tensor.origins import Refusal

Expr: TypeAlias = Any

INFINITY = math.inf
HALVES = (tw.f16, tw.bf16)
FLOAT8S = (tw.f8e4m3, tw.f8e5m2)


class Limits(NamedTuple):
    """The range of a type, with the names that NumPy's `finfo` and `iinfo` use."""

    bits: int
    min: Any
    max: Any
    eps: float = 0.0
    smallest_normal: float = 0.0


def _integers(bits: int, is_signed: bool) -> Limits:
    lowest = -(2 ** (bits - 1)) if is_signed else 0
    return Limits(bits, lowest, lowest + 2**bits - 1)


def _floats(bits: int, fraction_bits: int) -> Limits:
    bias, eps = 2 ** (bits - fraction_bits - 2) - 1, 2.0**-fraction_bits
    largest = (2 - eps) * 2.0**bias
    return Limits(bits, -largest, largest, eps, 2.0 ** (1 - bias))


_TYPES = {
    tw.boolean: ("bool", Limits(8, 0, 1)),
    tw.u8: ("uint8", _integers(8, False)),
    tw.i8: ("int8", _integers(8, True)),
    tw.u16: ("uint16", _integers(16, False)),
    tw.i16: ("int16", _integers(16, True)),
    tw.u32: ("uint32", _integers(32, False)),
    tw.i32: ("int32", _integers(32, True)),
    tw.i64: ("int64", _integers(64, True)),
    tw.f8e4m3: ("float8_e4m3fn", _floats(8, 3)._replace(min=-448.0, max=448.0)),
    tw.f8e5m2: ("float8_e5m2", _floats(8, 2)),
    tw.f16: ("float16", _floats(16, 10)),
    tw.bf16: ("bfloat16", _floats(16, 7)),
    tw.f32: ("float32", _floats(32, 23)),
    tw.f64: ("float64", _floats(64, 52)),
}
TYPES_BY_NAME = {name: dtype for dtype, (name, _) in _TYPES.items()}
"""The types that a tensor may have, by the names that NumPy and PyTorch give them."""


def name_of(dtype: tw.Type) -> str:
    return _TYPES[dtype][0]


def limits_of(dtype: tw.Type) -> Limits:
    return _TYPES[dtype][1]


def bytes_of(dtype: tw.Type) -> int:
    return limits_of(dtype).bits // 8


def is_float(dtype: tw.Type) -> bool:
    return limits_of(dtype).eps > 0


def real_for(dtype: tw.Type) -> tw.Type:
    """The type in which real functions of `dtype` are computed."""
    return tw.f64 if dtype == tw.f64 else tw.f32


def stored_as(dtype: tw.Type) -> tw.Type:
    """The type of a tensor whose elements are expressions of `dtype`."""
    return tw.f32 if dtype == tw.tf32 else dtype


def converted(value: Expr, dtype: tw.Type) -> Expr:
    """Converts `value`, for a conversion that the user asked for. An index that fits in `dtype` is
    not cast, so that a mask made from it is still a condition on indices.
    """
    value = value if isinstance(value, tw.Expr) else tw.Expr(value)
    if dtype != tw.boolean and not is_float(dtype) and value.type != tw.boolean:
        span, limits = _compiler._range_of(value), limits_of(dtype)
        if span and limits.min <= span[0] and span[1] <= limits.max:
            return value
    return tw.cast(dtype, value)


def widened(value: Expr, dtype: tw.Type) -> Expr:
    """Converts `value` to an operand of an op in `dtype`. Ops on short floats compute in f32."""
    wide = tw.f32 if dtype in HALVES + FLOAT8S else dtype
    if not isinstance(value, tw.Expr):
        return number_in(value, wide)
    return value if value.type == dtype else converted(value, wide)


def number_in(number: Any, dtype: tw.Type) -> bool | int | float:
    """A Python number as a tensor of `dtype` holds it: 300 is 44 in uint8, 1e5 is inf in f16."""
    if isinstance(number, complex):
        raise Refusal("takes no complex number")
    if dtype == tw.boolean:
        return bool(number)
    if dtype == tw.f8e4m3:  # It has no infinity, and saturates.
        number = min(max(number, -448), 448)
    if is_float(dtype):
        return _nearest(number, limits_of(dtype)) if bytes_of(dtype) < 4 else float(number)
    if not math.isfinite(number):
        raise Refusal(f"is given {number}, which {name_of(dtype)} cannot hold")
    limits = limits_of(dtype)
    return int((int(number) - limits.min) % 2**limits.bits + limits.min)


def _nearest(number: float, limits: Limits) -> float:
    if abs(number) <= 2 * limits.max:
        gap = limits.eps * max(2.0 ** (math.frexp(number)[1] - 1), limits.smallest_normal)
        number = math.copysign(round(number / gap) * gap, number)
    return math.copysign(INFINITY, number) if abs(number) > limits.max else number


def rounded(value: Expr, dtype: tw.Type) -> Expr:
    """Converts `value` to an op's result type. The compiler may defer the rounding of a float,
    unless it has only 8 bits.
    """
    return (
        tw.narrow(dtype, value)
        if is_float(dtype) and dtype not in FLOAT8S
        else converted(value, dtype)
    )
