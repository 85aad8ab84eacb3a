"""Gathers: reads at indices that come from tensors. An index out of range fails the call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.slopes import differentiated_as, only_where
from tilewright._tensor.ops.views import wrapped
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import Expr, converted
from tilewright._tensor.values import Index, Read, Value, count, holds, is_data, is_one, replaced


def gathered(op: Op, x: Value, indices: Sequence[Value], source: Any) -> Value:
    """Reads x at `source(at)`. If the indices are positional and provably in range, the result is a
    view. Otherwise x becomes a Func or an Input, so that a call checks x's own bounds.
    """
    if all(each.positional for each in indices):
        pairs = zip(source(op.axes(op.shape)), x.shape, strict=True)
        if all(holds(i >= 0) and holds(i < size) for i, size in pairs):
            return op.view(lambda at: x.read(source(at)), x, *indices)
    if x.tiled is not None:
        return op.result(lambda at: x.read(source(at)))
    tensor = op.stored(x)
    result = op.result(lambda at: tensor[tuple(source(at))])

    def read(at: Index) -> Expr:
        if not (guards := op.builder.guards):
            return result.read(at)
        return tensor[tuple(tw.select(guards[-1], i, 0) if is_data(i) else i for i in source(at))]

    return replace(result, read=read, is_gathered=True)


def at_least_a_row(x: Value) -> Value:
    return x if x.rank else Value((1,), x.dtype, x.__getitem__, (0,))


def embedding(
    op: Op, table: Value, ids: Value, padding: int = -1, scales_gradient: bool = False
) -> Value:
    """The row `padding` gets no gradient. With `scales_gradient`, each row's gradient is divided by
    the number of times that the row is read.
    """
    if padding < 0 and not scales_gradient:
        return gathered(op, table, [ids], lambda at: [ids.read(at[:-1]), at[-1]])
    rows, reads = op.stored(table), frequencies(op, table, ids) if scales_gradient else None

    def body(at: Index) -> Expr:
        row = ids.read(at[:-1])
        value = only_where(row != padding, rows[row, at[-1]])
        return value if reads is None else differentiated_as(value, value / reads[row])

    return op.result(body)


def frequencies(op: Op, table: Value, ids: Value) -> Any:
    """A Func with the number of times that each row of the table is among `ids`."""
    counts = op.func("frequency", table.shape[:1], lambda at: tw.cast(tw.i32, 0)).tensor
    at = op.axes(ids.shape, "pqrs")
    (counts.over(at) if at else counts)[ids.read(at)] += 1
    return counts


def index_select(op: Op, x: Value, dim: int, index: Value) -> Value:
    x = at_least_a_row(x)
    d = dim % x.rank
    return gathered(op, x, [index], lambda at: replaced(at, d, index[at[d : d + 1] or [0]]))


def gather(op: Op, x: Value, dim: int, index: Value) -> Value:
    if holds(count(op.shape) == 0):
        return op.view(lambda at: converted(0, op.dtype))
    x = at_least_a_row(x)
    return gathered(op, x, [index], lambda at: replaced(at or [0], dim % x.rank, index.read(at)))


class Subscript:
    """Advanced indexing, x[indices]. None keeps a dimension, and the index tensors broadcast
    against each other.

    If `wraps` is set, a negative index counts from the end. Otherwise it is out of range.
    """

    def __init__(self, x: Value, indices: Sequence[Value | None], wraps: bool = True) -> None:
        self._x, self._wraps = x, wraps
        listed = [it for each in indices for it in (each and each.nonzero) or [each]]
        self.tensors = {d: each for d, each in enumerate(listed) if each is not None}
        if any(each.dtype in (tw.boolean, tw.u8) for each in self.tensors.values()):
            raise Refusal("selects by a mask, so its size depends on data. Use torch.where")
        self.rank = max(each.rank for each in self.tensors.values())
        self.shape = [1] * self.rank
        for each in self.tensors.values():
            for d in range(-each.rank, 0):
                self.shape[d] = each.shape[d] if is_one(self.shape[d]) else self.shape[d]
        chosen = list(self.tensors)
        self.start = chosen[0] if chosen[-1] - chosen[0] == len(chosen) - 1 else 0
        """Where the index tensors' dimensions start in the result: at the first indexed dimension
        if the indexed dimensions are adjacent, and otherwise at the front.
        """
        self.kept = [d for d in range(x.rank) if d not in self.tensors]

    def position(self, d: int) -> Read:
        index, size = self.tensors[d], self._x.shape[d]
        if not self._wraps:
            return lambda at: converted(index[at], tw.i64)
        return lambda at: wrapped(converted(index[at], tw.i64), size)

    def source(self, at: Index) -> list[Expr]:
        end = self.start + self.rank
        kept = dict(zip(self.kept, (*at[: self.start], *at[end:]), strict=True))
        within = at[self.start : end]
        return [kept[d] if d in kept else self.position(d)(within) for d in range(self._x.rank)]


def index(op: Op, x: Value, indices: Sequence[Value | None]) -> Value:
    subscript = Subscript(x, indices)
    return gathered(op, x, list(subscript.tensors.values()), subscript.source)
