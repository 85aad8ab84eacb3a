"""Sorts, and the statistics that are read off a sorted row: medians, quantiles and modes."""

import math
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op, held_in
from tilewright._tensor.ops.assertions import require
from tilewright._tensor.ops.elementwise import element
from tilewright._tensor.ops.rows import Rows
from tilewright._tensor.ops.slopes import can_vary, differentiated_as
from tilewright._tensor.types import Expr, is_float, limits_of
from tilewright._tensor.values import Index, Read, Size, Value, count, holds, replaced, unflattened


def _as_one_row(x: Value) -> Value:
    def read(at: Index) -> Expr:
        return x.read(unflattened(at[0], x.shape))

    return Value((count(x.shape),), x.dtype, read, (0,))


class _Sorted:
    """The elements of `x` in order along `dim`, or only the first `k`, and their positions. A
    tensor of rank 0 counts as one row of one element, and any tensor as one row if `dim` is None.
    """

    def __init__(
        self,
        op: Op,
        x: Value,
        dim: int | None,
        descending: bool = False,
        k: Size = None,
        bound: int | None = None,
    ) -> None:
        self._op = op
        self.x = x if x.rank and dim is not None else _as_one_row(x)
        self.dim = (dim or 0) % self.x.rank
        self.rows = Rows(op, self.x, self.dim)
        self.length: Size = self.rows.count
        tensor, name = op.stored(self.x), op.name("sorted")
        self._funcs = (
            tw.sort(tensor, axis=self.dim, descending=descending, bound=bound, name=name)
            if k is None
            else tw.top_k(tensor, k, axis=self.dim, largest=descending, name=name)
        )

    def whole(self) -> tuple[Value, Value]:
        def result(n: int) -> Value:
            held = held_in(self._funcs[n], self.x.order)
            return self._op[n].result(lambda at: held.read(at or [0]))

        return result(0), result(1)

    def at(self, row: Index, place: Expr, n: int = 0) -> Expr:
        """The value (n = 0) or the position (n = 1) at a place of the row, clamped to the row."""
        return tw.pad_edge(self._funcs[n])[tuple(replaced(row, self.dim, place))]

    def picked(self, place: Read) -> Any:
        """The op's results: for each row the value at `place`, and perhaps its position."""

        def result(n: int) -> Value:
            def body(row: Index) -> Expr:
                return self.at(row, place(row), n)

            if self.x.rank == 1:
                return self._op[n].result(lambda at: body([0]))
            return self.rows.result(body, self._op[n])

        return result(0) if len(self._op) == 1 else (result(0), result(1))

    def numbers(self) -> Read:
        """For each row, how many of its elements are not NaN. The NaNs follow them."""
        if not is_float(self.x.dtype):
            return lambda row: self.length
        return self.rows.reduce("numbers", tw.sum, lambda at: ~tw.isnan(self.x.read(at)))


def sort(op: Op, x: Value, dim: int, descending: bool, *, bound: int | None = None) -> Any:
    """With a `bound`, the elements are integers from 0 to bound - 1, which sort faster."""
    return _Sorted(op, x, dim, descending, bound=bound).whole()


def top(op: Op, x: Value, k: Size, dim: int, largest: bool) -> Any:
    return _Sorted(op, x, dim, largest, k if x.rank else 1).whole()


def kth(op: Op, x: Value, k: Size, dim: int) -> Any:
    return _Sorted(op, x, dim, k=k).picked(lambda row: k - 1)


def median(op: Op, x: Value, dim: int | None, skips_nan: bool) -> Any:
    """Gives the lower of the two middle values. Without `skips_nan`, a NaN in a row wins."""
    if dim is None and holds(count(x.shape) == 0):
        nothing = math.nan if is_float(x.dtype) else _median_of_no_integers(x.dtype)
        return op.result(lambda at: tw.cast(x.dtype, float(nothing)))
    ordered = _Sorted(op, x, dim)
    numbers = ordered.numbers()

    def place(row: Index) -> Expr:
        if skips_nan:
            return (numbers(row) - 1) // 2
        return tw.select(numbers(row) < ordered.length, numbers(row), (ordered.length - 1) // 2)

    middle = ordered.picked(place)
    return middle if dim is not None else _shared_among_ties(op, middle, ordered.x)


def _shared_among_ties(op: Op, picked: Value, row: Value) -> Value:
    """Returns `picked`, an element of `row`, and shares its gradient among the equal elements."""
    rows, value = Rows(op, row, 0), picked.read([])

    def is_tie(at: Index) -> Expr:
        return (row.read(at) == value) | (tw.isnan(row.read(at)) & tw.isnan(value))

    if not can_vary(value):
        return picked
    total = rows.reduce("ties", tw.sum, lambda at: tw.select(is_tie(at), row.read(at), 0))
    ties = rows.reduce("tie_count", tw.sum, is_tie)
    return op.result(lambda at: differentiated_as(value, total([0]) / ties([0])))


def _median_of_no_integers(dtype: tw.Type) -> int:
    """What NaN becomes when PyTorch converts it to `dtype`."""
    return int(limits_of(dtype).min) if limits_of(dtype).bits >= 32 else 0


def mode(op: Op, x: Value, dim: int) -> Any:
    """Gives the least of the most frequent values, at its last position."""
    ordered = _Sorted(op, x, dim)

    def start(at: Index) -> Expr:
        place = at[ordered.dim]
        is_new = ordered.at(at, place) != ordered.at(at, place - 1)
        return tw.cummax(place, tw.select(is_new, tw.cast(tw.i32, place), 0))

    starts = op.func("start", ordered.x.shape, start)
    return ordered.picked(
        ordered.rows.reduce("longest", tw.argmax, lambda at: at[ordered.dim] - starts.read(at))
    )


def quantile(
    op: Op, x: Value, q: Any, dim: int | None, interpolation: str, skips_nan: bool
) -> Value:
    ordered, real = _Sorted(op, x, dim), x.dtype
    numbers, is_list = ordered.numbers(), isinstance(q, Value) and q.rank == 1
    if isinstance(q, Value):
        outside = Rows(op, q, None).reduce(
            "outside", tw.sum, lambda at: ~((q.read(at) >= 0) & (q.read(at) <= 1))
        )
        require(op, outside([0]) == 0, "failed_assertion")

    def body(at: Index) -> Expr:
        share = q.read(at[:is_list]) if isinstance(q, Value) else q
        row = at[is_list:] if ordered.x.rank > 1 else [0]
        if len(row) < ordered.x.rank:
            row = [*row[: ordered.dim], 0, *row[ordered.dim :]]
        # A row with NaN takes its last place, which holds NaN, and so does a row of nothing else.
        place = tw.cast(real, share) * tw.cast(real, numbers(row) - 1)
        if not skips_nan:
            place = tw.select(numbers(row) < ordered.length, ordered.length - 1, place)

        def value(rounding: Any) -> Expr:
            return ordered.at(row, tw.cast(tw.i64, rounding(place)))

        if rounding := {"lower": tw.floor, "higher": tw.ceil, "nearest": tw.round}.get(
            interpolation
        ):
            return value(rounding)
        low, high = value(tw.floor), value(tw.ceil)
        weight = tw.cast(real, 0.5) if interpolation == "midpoint" else place - tw.floor(place)
        # As torch.lerp does, interpolate from the nearer end.
        return tw.select(
            weight < 0.5, low + weight * (high - low), high - (high - low) * (1 - weight)
        )

    return op.result(body)


def histogram(op: Op, x: Value, bins: Size, low: Any, high: Any) -> Value:
    """An empty range stands for that of the elements, which is widened by 1 if it is empty too."""
    if low == high and not holds(count(x.shape) == 0):
        rows, anywhere = Rows(op, x, None), [0] * x.rank
        low, high = (rows.reduce(it.__name__, it, x.read)(anywhere) for it in (tw.min, tw.max))
        require(op, (abs(low) < math.inf) & (abs(high) < math.inf), "failed_assertion")
        low, high = low - (low == high), high + (low == high)
    elif low == high:
        low, high = low - 1, high + 1
    counts = tw.histogram(op.stored(x), bins, low, high, name=op.name("counts"))
    return op.result(lambda at: counts[at[0]])


def is_in(op: Op, x: Any, members: Any, dtype: tw.Type, invert: bool) -> Value:
    """Compares in `dtype`."""
    k = op.axes(getattr(members, "shape", None) or [1], "srk")
    matches = op.func(
        "count", op.shape, lambda at: tw.sum(k, element(x, at, dtype) == element(members, k, dtype))
    )
    return op.result(lambda at: matches[at] == 0 if invert else matches[at] != 0)
