"""The random numbers of one op, element by element."""

from collections.abc import Sequence

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import Expr, real_for
from tilewright._tensor.values import Index, Size, flattened

_FEW_INTEGERS = 1 << 12
"""A choice among at most this many integers takes 32 bits, and is biased by at most 2^-20."""


class Draws:
    """A stream of random numbers, laid over the result of `op` or over a row-major `shape`.

    One element has one number, so a tensor must use only one of the methods.
    """

    def __init__(self, op: Op, shape: Sequence[Size] | None = None) -> None:
        self._stream = op.new_stream()
        self._shape = op.shape if shape is None else shape
        self._order = op.order if shape is None else range(len(shape))

    def uniform(self, at: Index, dtype: tw.Type) -> Expr:
        """In [0, 1), in the type that arithmetic on `dtype` has."""
        return tw.random_uniform(real_for(dtype), *self._stream, self._position(at))

    def normal(self, at: Index, dtype: tw.Type) -> Expr:
        return tw.random_normal(real_for(dtype), *self._stream, self._position(at))

    def exponential(self, at: Index, dtype: tw.Type) -> Expr:
        """Never 0, and finest near 0, since the smallest variates win a race among categories."""
        if dtype == tw.f64:
            fraction = tw.maximum(self.uniform(at, dtype), 2.0**-54)
        else:
            fraction = tw.minimum(tw.cast(tw.f32, self._word(at) | 1) * 2.0**-32, 1 - 2.0**-24)
        return -tw.log1p(-fraction)

    def chance(self, at: Index, probability: Expr) -> Expr:
        """True with the given probability."""
        if isinstance(probability, tw.Expr):
            is_double = probability.type == tw.f64
            return self.uniform(at, tw.f64 if is_double else tw.f32) < probability
        if not 0 <= probability <= 1:
            raise Refusal(f"is given the probability {probability}, which is not between 0 and 1")
        return self._word(at) < round(probability * 2**32)

    def below(self, at: Index, count: Expr) -> Expr:
        """An i64 from 0 to `count` - 1. A fixed `count` may be up to 2^64, and the result wraps."""
        is_fixed = not isinstance(count, tw.Expr)
        if is_fixed and count <= _FEW_INTEGERS:
            return tw.cast(tw.i64, tw.mul_high(self._word(at), count))
        first = 2 * self._position(at)
        low, high = (tw.cast(tw.i64, tw.random_bits(*self._stream, first + n)) for n in (0, 1))
        bits = high << 32 | low
        if is_fixed and count >= 2**63:
            return bits if count == 2**64 else _scaled(bits, count - 2**64) + bits
        return _scaled(bits, count)

    def _word(self, at: Index) -> Expr:
        return tw.random_bits(*self._stream, self._position(at))

    def _position(self, at: Index) -> Expr:
        """Counts the elements in storage order, so that neighbours share a call of Philox."""
        return flattened([at[d] for d in self._order], [self._shape[d] for d in self._order])


def dropout_factor(is_kept: Expr, rate: float, dtype: tw.Type) -> Expr:
    """What a dropout multiplies an element of `dtype` by."""
    scale = 1.0 if rate == 1 else 1 / (1 - rate)
    return tw.select(is_kept, tw.cast(real_for(dtype), scale), 0)


def _scaled(bits: Expr, count: Expr) -> Expr:
    """bits * count / 2^64, where `bits` is read as unsigned."""
    return tw.mul_high(bits, count) + tw.select(bits < 0, tw.cast(tw.i64, count), 0)
