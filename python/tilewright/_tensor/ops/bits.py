"""Shifts, and views of a tensor's bytes as another type."""

import functools
import operator
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.elementwise import pointwise
from tilewright._tensor.ops.slopes import stopped
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import Expr, bytes_of, converted
from tilewright._tensor.values import Complex, Index, Read, Value

_WORDS = {1: tw.u8, 2: tw.u16, 4: tw.u32, 8: tw.i64}
"""The integer type that holds an element's bits, by the number of bytes."""


def shift(op: Op, x: Any, places: Any, is_left: bool) -> Value:
    def formula(x: Expr, places: Expr) -> Expr:
        # An index stays an i64 even in a narrower tensor. Only a right shift is the same in both.
        if is_left or not isinstance(x, tw.Expr):
            x = tw.cast(op.dtype, x)
        return x << places if is_left else x >> places

    return pointwise(op, formula, x, places)


def reinterpret(op: Op, x: Value) -> Value:
    return x if x.dtype == op.dtype else op.view(_reader(x.read, x.dtype, op.dtype), x)


def reinterpret_complex(op: Op, x: Value | Complex) -> Value | Complex:
    """A complex tensor is a real one of twice the length, whose elements alternate between the real
    and the imaginary parts.
    """
    if op.rank == 0:
        raise Refusal("needs at least one dimension in a complex tensor")
    parts = [x.real, x.imag] if isinstance(x, Complex) else [x]

    def interleaved(at: Index) -> Expr:
        real, imag = (part.read([*at[:-1], at[-1] // 2]) for part in parts)
        return tw.select(at[-1] % 2 == 0, real, imag)

    read = _reader(interleaved if len(parts) == 2 else parts[0].read, parts[0].dtype, op.dtype)

    def part(n: int) -> Value:
        return op.view(lambda at: read([*at[:-1], 2 * at[-1] + n]), *parts)

    return Complex(part(0), part(1)) if op.is_complex else op.view(read, *parts)


def _reader(read: Read, old: tw.Type, new: tw.Type) -> Read:
    """Reads elements of type `new` from the little-endian bytes of rows of type `old`."""

    def bits(at: Index) -> Expr:
        element = stopped(tw.cast(old, read(at)))
        return (
            tw.cast(tw.u8, element)
            if old == tw.boolean
            else tw.bit_cast(_WORDS[bytes_of(old)], element)
        )

    def part(at: Index) -> Expr:
        parts = bytes_of(old) // bytes_of(new)
        return bits([*at[:-1], at[-1] // parts]) >> at[-1] % parts * (8 * bytes_of(new))

    def joined(at: Index) -> Expr:
        parts, word = bytes_of(new) // bytes_of(old), _WORDS[bytes_of(new)]
        words = (tw.cast(word, bits([*at[:-1], at[-1] * parts + n])) for n in range(parts))
        return functools.reduce(
            operator.or_, (each << 8 * bytes_of(old) * n for n, each in enumerate(words))
        )

    def element(at: Index) -> Expr:
        word = (
            bits
            if bytes_of(old) == bytes_of(new)
            else part
            if bytes_of(old) > bytes_of(new)
            else joined
        )
        held = tw.cast(_WORDS[bytes_of(new)], word(at))
        return converted(held, new) if new == tw.boolean else tw.bit_cast(new, held)

    return element
