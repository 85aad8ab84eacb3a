"""Reductions over some dimensions of a tensor."""

from collections.abc import Callable, Sequence
from typing import Any

from tilewright._tensor.builder import Op
from tilewright._tensor.types import Expr
from tilewright._tensor.values import Index, Read, Size, Value, count, replaced

Reduction = Callable[[Any, Expr], Expr]
"""Takes axes and a term, as tw.sum does."""


class Rows:
    """Views `x` as rows to reduce. `dims` is one dimension or several, and None and [] mean all.

    Every index that these methods take or pass on has x's full rank.
    """

    def __init__(self, op: Op, x: Value, dims: int | Sequence[int] | None) -> None:
        self._op, self._x = op, x
        dims = [dims] if isinstance(dims, int) else dims or range(x.rank)
        self.dims = sorted({d % x.rank for d in dims} if x.rank else ())
        self.kept = [d for d in range(x.rank) if d not in self.dims]
        sizes = (
            replaced(x.shape, x.selection.dimension, x.selection.size) if x.selection else x.shape
        )
        self.count: Size = count([sizes[d] for d in self.dims])

    def reduce(self, role: str, over: Reduction, term: Read, *, row_major: bool = False) -> Read:
        """Defines a Func as `over(axes, term)`. The contiguous axis is innermost, unless
        `row_major` is set.
        """
        x, builder = self._x, self._op.builder
        at = self._op.axes(x.shape)
        axes = [*at]
        if x.selection:
            row = at[x.selection.dimension]
            axes[x.selection.dimension] = row.where(x.selection.keeps(row))
        along = [axes[d] for d in (self.dims if row_major else x.order) if d in self.dims]
        order = tuple(self.kept.index(d) for d in x.order if d in self.kept)
        value = over(along or self._op.axes([1], "k"), term(at))
        func = builder.define(self._op.name(role), [at[d] for d in self.kept], value, order)
        return lambda at: func.read([at[d] for d in self.kept])

    def result(self, body: Read, op: Op | None = None) -> Value:
        """Defines the op's result, with one value for each row. The result keeps the reduced
        dimensions if its rank is that of x.
        """
        op = self._op if op is None else op

        def element(at: Index) -> Expr:
            if len(at) == self._x.rank:
                return body(at)
            kept = dict(zip(self.kept, at, strict=True))
            return body([kept.get(d, 0) for d in range(self._x.rank)])

        return op.result(element)
