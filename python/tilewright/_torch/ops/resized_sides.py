"""The dimensions that `interpolate` resizes, and which of their scale factors eager honours."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from tilewright._tensor.ops.resize import Side
from tilewright._tensor.types import Expr
from tilewright._tensor.values import Order, Size, Value, channels_last
from tilewright._torch.op import AtenOp


class Resizing:
    """One call of the ATen op `name`. The sizes may be Exprs or PyTorch's SymInts."""

    def __init__(
        self,
        name: str,
        before: Sequence[Size],
        after: Sequence[Size],
        factors: Sequence[Any],
        order: Order,
        is_cuda: bool,
    ) -> None:
        self._name, self._shape, self._order, self._is_cuda = name, before, order, is_cuda
        self.sides = [
            Side(d, before[d], after[d], float(factor) if factor and factor > 0 else None)
            for d, factor in enumerate(factors, 2)
        ]

    def is_vectorized(self) -> Expr:
        """Whether eager on the CPU uses its vectorized kernel, as it does for channels-last images
        and for small images.
        """
        rank = len(self._shape)
        is_last = rank > 3 and self._order == channels_last(rank) and self._shape[1] > 3
        return is_last | (rank == 4 and sum(side.outputs for side in self.sides) <= 128)

    def ignores_factor(self, side: Side) -> Expr:
        """Whether eager ignores the fractional part of the side's scale factor."""
        is_kept, is_doubled = _passes_for(side, 1), _passes_for(side, 2)
        if "nearest" in self._name and self._is_cuda:
            return len(self.sides) == 2 and is_kept
        if "nearest" in self._name:
            return "exact" not in self._name and (is_kept | is_doubled) & self.is_vectorized()
        if self._name.endswith("_aa"):
            return not self._is_cuda and is_kept
        if self._is_cuda:
            equal = (each.outputs == each.size for each in self.sides)
            return functools.reduce(operator.and_, equal, is_kept)
        return "cubic" not in self._name and is_kept


def resizing_of(op: AtenOp, x: Value, scales: Sequence[Any]) -> Resizing:
    """Describes the op's call. The overload `.vec` passes its scale factors as one list."""
    factors = (scales[0] if op.overload == "vec" else scales) or [None] * (x.rank - 2)
    return Resizing(op.word, x.shape, op.shape, factors, x.order, op.is_cuda)


def _passes_for(side: Side, whole: int) -> Expr:
    """Whether a factor such as 2.1 gives the size that the `whole` factor 2 would."""
    is_near = side.factor is not None and whole < side.factor < whole + 1
    return is_near and side.outputs == whole * side.size
