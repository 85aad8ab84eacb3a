"""as_strided and its scatter, which address a tensor by its place in eager's memory."""

from collections.abc import Sequence
from typing import Any

import tilewright as tw
from tilewright import _compiler
from tilewright._tensor.ops import joins
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import Expr, rounded
from tilewright._tensor.values import (
    Index,
    Size,
    Value,
    count,
    flattened,
    holds,
    is_one,
    same_shape,
    unflattened,
)
from tilewright._torch.op import AtenOp
from tilewright._torch.registry import lowers
from tilewright._torch.tensors import order_of


class Memory:
    """Maps between indices and offsets in eager's storage of `x`, the op's first argument. `first`
    is the offset at which the strided view starts.
    """

    def __init__(
        self,
        op: AtenOp,
        x: Value,
        shape: Sequence[Size],
        strides: Sequence[Size],
        offset: Size | None,
    ) -> None:
        example, sizes = op.argument(0), op.builder.sizes
        self._rank, self._order = x.rank, [d for d in order_of(example) if not is_one(x.shape[d])]
        self._shape = [x.shape[d] for d in self._order]
        self.first = 0 if offset is None else offset - sizes.of(example.storage_offset())
        reach = self.first + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        dense = [count(self._shape[n + 1 :]) for n in range(len(self._order))]
        is_dense = same_shape([sizes.of(example.stride(d)) for d in self._order], dense)
        if not is_dense or holds(self.first < 0) or holds(reach >= count(x.shape)):
            raise Refusal("reaches the memory around a view. Call it on a contiguous tensor")

    def index_at(self, offset: Expr) -> list[Expr]:
        found = dict(zip(self._order, unflattened(offset, self._shape), strict=True))
        return [found.get(d, 0) for d in range(self._rank)]

    def offset_of(self, at: Index) -> Expr:
        return flattened([at[d] for d in self._order], self._shape)


@lowers("as_strided", moves=True)
def as_strided(
    op: AtenOp, x: Value, shape: Any, strides: Sequence[Size], offset: Size | None
) -> Value:
    memory = Memory(op, x, op.shape, strides, offset)

    def read(at: Index) -> Expr:
        steps = (i * step for i, step in zip(at, strides, strict=True))
        return x.read(memory.index_at(sum(steps, memory.first)))

    return op.view(read, x)


@lowers("as_strided_scatter", moves=True)
def write_strided(
    op: AtenOp, x: Value, new: Value, shape: Any, strides: Sequence[Size], offset: Size | None
) -> Value:
    memory = Memory(op, x, new.shape, strides, offset)
    dims, span = [], 0
    for d in sorted(range(new.rank), key=lambda d: _compiler._range_of(tw.Expr(strides[d]))):
        if not is_one(new.shape[d]):
            if not holds(strides[d] > span):
                raise Refusal("writes through a view that overlaps itself")
            dims.append(d)
            span = span + (new.shape[d] - 1) * strides[d]

    def read(at: Index) -> Expr:
        rest = memory.offset_of(at) - memory.first
        source: list[Expr] = [0] * new.rank
        inside = rest >= 0
        for d in reversed(dims):
            inside = inside & (rest // strides[d] < new.shape[d])
            source[d], rest = tw.clamp(rest // strides[d], 0, new.shape[d] - 1), rest % strides[d]
        return rounded(
            tw.select(inside & (rest == 0), joins.in_type_of_result(op, new, source), x[at]),
            op.dtype,
        )

    return op.view(read, x, new)
