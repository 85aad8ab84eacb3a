"""Shifts, and views of a tensor's bytes as another type."""

import functools
import operator
from typing import Any

import torch

import tilewright as tw
from tilewright._torch.builder import Op
from tilewright._torch.ops.elementwise import pointwise
from tilewright._torch.origins import Refusal
from tilewright._torch.registry import lowers, lowers_complex
from tilewright._torch.values import Complex, Expr, Index, Read, Value, converted, type_of

_WORDS = {1: tw.u8, 2: tw.u16, 4: tw.u32, 8: tw.i64}
"""The integer type that holds an element's bits, by the number of bytes."""


@lowers("__lshift__", "bitwise_left_shift", "__rshift__", "bitwise_right_shift")
def shift(op: Op, x: Any, places: Any) -> Value:
    is_left, type = "ls" in op.word or "left" in op.word, type_of(op.dtype)

    def formula(x: Expr, places: Expr) -> Expr:
        # An index stays an i64 even in a narrower tensor. Only a right shift is the same in both.
        if is_left or not isinstance(x, tw.Expr):
            x = tw.cast(type, x)
        return x << places if is_left else x >> places

    return pointwise(op, formula, x, places)


@lowers("view.dtype", "view_copy.dtype")
def reinterpret(op: Op, x: Value) -> Value:
    return x if x.dtype == op.dtype else op.view(_reader(x.read, x.dtype, op.dtype), x)


@lowers_complex("view.dtype", "view_copy.dtype")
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

    return Complex(part(0), part(1)) if op.example.is_complex() else op.view(read, *parts)


def _reader(read: Read, old: torch.dtype, new: torch.dtype) -> Read:
    """Reads elements of type `new` from the little-endian bytes of rows of type `old`."""

    def bits(at: Index) -> Expr:
        element = tw.cast(type_of(old), read(at))
        return (
            tw.cast(tw.u8, element)
            if old == torch.bool
            else tw.bit_cast(_WORDS[old.itemsize], element)
        )

    def part(at: Index) -> Expr:
        parts = old.itemsize // new.itemsize
        return bits([*at[:-1], at[-1] // parts]) >> at[-1] % parts * (8 * new.itemsize)

    def joined(at: Index) -> Expr:
        parts, word = new.itemsize // old.itemsize, _WORDS[new.itemsize]
        words = (tw.cast(word, bits([*at[:-1], at[-1] * parts + n])) for n in range(parts))
        return functools.reduce(
            operator.or_, (each << 8 * old.itemsize * n for n, each in enumerate(words))
        )

    def element(at: Index) -> Expr:
        word = (
            bits
            if old.itemsize == new.itemsize
            else part
            if old.itemsize > new.itemsize
            else joined
        )
        held = tw.cast(_WORDS[new.itemsize], word(at))
        return converted(held, new) if new == torch.bool else tw.bit_cast(type_of(new), held)

    return element
