"""Value, which represents a tensor of the graph as a function from indices to an element. A view of
a Value only changes the indices.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import tilewright as tw
from tilewright import _compiler
from tilewright._tensor.types import Expr

Size: TypeAlias = Any
"""An int for a fixed size, and an Expr for a dynamic size."""
Index: TypeAlias = Sequence[Expr]
Read: TypeAlias = Callable[[Index], Expr]
Order: TypeAlias = tuple[int, ...]


@dataclass(eq=False)
class Value:
    shape: tuple[Size, ...]
    dtype: tw.Type
    read: Read
    order: Order
    """The order of the dimensions in memory, outermost first."""
    tensor: Any = None
    """The Input or Func that holds exactly this tensor, if there is one."""
    cost: int = 0
    """How many views and ops a read goes through."""
    positional: bool = False
    """Whether the elements depend only on indices and constants, as in arange and tril(ones)."""
    softplus_of: "Value | None" = None
    multiple_of: "tuple[Value, float] | None" = None
    """For a tensor times a fixed number: that tensor and that number."""
    softmax_peak: Read | None = None
    """For the result of a softmax: reads the largest score of an element's row."""
    unbiased: "tuple[Value, Value] | None" = None
    """For the result of a convolution or a linear layer: the sum before the bias is added, and the
    bias, which runs along dimension 1.
    """
    rows_of: "Value | None" = None
    """For a matrix that only merges the leading dimensions of a tensor: that tensor."""
    version: "Version | None" = None
    """Set on an input that the model changes, on its later values, and on views of those."""
    write: "Write | None" = None
    """For the result of a write into such a view: that write."""
    selection: "Selection | None" = None
    """Set on an operand of which only some rows count."""
    nonzero: "tuple[Value, ...] | None" = None
    """For a mask that is constant: the indices of its true elements, along each dimension."""
    is_gathered: bool = False
    """Whether this is a gather or a view of one, whose reads obey `Builder.guarded`."""
    tiled: "Tiled | None" = None
    """Set on the result of a grouped product, and of pointwise ops on such results."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __getitem__(self, at: Index) -> Expr:
        """Reads an element with broadcasting: `at` may have extra leading indices, and the index
        along a dimension of size 1 is ignored.
        """
        last = at[len(at) - self.rank :]
        return self.read([0 if is_one(n) else i for n, i in zip(self.shape, last, strict=True)])


class Version(NamedTuple):
    """An Input that is updated in place, and its whole value after some of the writes."""

    input: Any
    whole: Value


@dataclass(frozen=True)
class Write:
    """At each index of `shape`, `value` goes to `position` in `base`."""

    base: Value
    shape: Sequence[Size]
    position: Callable[[Index], Index]
    value: Read
    how: str | None = None
    """The combiner: "sum", "prod", "amax" or "amin". With None, the last value wins."""
    is_distinct: bool = False
    credits_replaced: bool = True
    """Whether a value that a later one replaces gets the gradient at its position all the same."""


class Tiled(NamedTuple):
    """A matrix's elements by tile, row within the tile, and column. `tiling` is a Tiling."""

    tiling: Any
    tiles: Value


class Selection(NamedTuple):
    """Which rows along `dimension` a mask keeps, and how many those are."""

    dimension: int
    keeps: Callable[[Expr], Expr]
    size: Expr


@dataclass(eq=False)
class Complex:
    real: Value
    imag: Value


def as_complex(pairs: Any) -> Complex:
    """Makes a Complex from a Value whose last dimension holds the real and imaginary parts."""
    order = tuple(d for d in pairs.order if d != pairs.rank - 1)

    def part(n: int) -> Value:
        return Value(pairs.shape[:-1], pairs.dtype, lambda at: pairs.read([*at, n]), order)

    return Complex(part(0), part(1))


def as_pairs(x: Complex, order: Order) -> Value:
    """The inverse of `as_complex`. `order` is that of the complex tensor."""

    def read(at: Index) -> Expr:
        return tw.select(at[-1] == 0, x.real.read(at[:-1]), x.imag.read(at[:-1]))

    return Value((*x.real.shape, 2), x.real.dtype, read, (*order, len(order)))


def settled(size: Size) -> Size:
    """Returns an int if the size can have only one value, and otherwise the size unchanged."""
    span = _compiler._range_of(size) if isinstance(size, tw.Expr) else None
    return span[0] if span and span[0] == span[1] else size


def holds(condition: Expr) -> bool:
    """Whether a condition on sizes and positions is sure to be true."""
    known = settled(condition)
    return not isinstance(known, tw.Expr) and bool(known)


def is_data(index: Expr) -> bool:
    """Whether an integer depends on a tensor's elements, and not only on sizes and positions."""
    return _compiler._range_of(tw.Expr(index)) is None


def is_one(size: Size) -> bool:
    return isinstance(size, int) and size == 1


def same_shape(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(holds(m == n) for m, n in zip(a, b, strict=True))


def count(shape: Sequence[Size]) -> Size:
    return math.prod(shape)


def replaced(at: Index, dimension: int, index: Expr) -> list[Expr]:
    return [*at[:dimension], index, *at[dimension + 1 :]]


def flattened(at: Index, shape: Sequence[Size]) -> Expr:
    position = 0
    for index, size in zip(at, shape, strict=True):
        position = position * size + index
    return position


def divisor(size: Size) -> Size:
    """Returns the size in a form that is provably not negative. The language treats a quotient as
    an index only if its divisor has such a form.
    """
    return size if holds(size >= 0) and not holds(size == 0) else tw.maximum(size, 1)


def unflattened(position: Expr, shape: Sequence[Size]) -> list[Expr]:
    at = []
    for size in map(divisor, reversed(shape[1:])):
        at.append(position % size)
        position = position // size
    return [position, *reversed(at)] if shape else []


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def simplest_ratio(number: Any) -> Fraction:
    """The simple fraction that a float approximates, such as 7 / 10 for 0.7."""
    return Fraction(float(number)).limit_denominator(1 << 20)
