"""PyTorch's types, sizes and memory formats, in the terms of tilewright._tensor."""

import functools
from typing import Any

import torch

import tilewright as tw
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import TYPES_BY_NAME, name_of, stored_as
from tilewright._tensor.values import Order, Value, channels_last

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


_TYPES = {getattr(torch, name): ours for name, ours in TYPES_BY_NAME.items()}


def type_of(dtype: torch.dtype) -> tw.Type:
    if dtype not in _TYPES:
        raise Refusal(f"has the type {dtype}, which is not supported")
    return _TYPES[dtype]


def dtype_of(type: tw.Type) -> torch.dtype:
    return getattr(torch, name_of(stored_as(type)))


def hint(size: Any) -> int:
    """The example's value of one of PyTorch's sizes, found without adding a guard."""
    if isinstance(size, int):
        return size
    if size.node.hint is not None:
        return int(size.node.hint)
    formula = size.node.expr
    return int(formula.xreplace(dict.fromkeys(formula.free_symbols, 64)))


def order_of(tensor: torch.Tensor) -> Order:
    """The dimensions from outermost to contiguous: row-major or channels last, if either fits."""
    rank, strides = tensor.dim(), [hint(stride) for stride in tensor.stride()]
    telling = [d for d in range(rank) if hint(tensor.shape[d]) != 1 and strides[d] != 0]
    telling.sort(key=lambda d: -strides[d])
    row_major = tuple(range(rank))
    for usual in (row_major, channels_last(rank)):
        if [d for d in usual if d in telling] == telling:
            return usual
    return (*(d for d in row_major if d not in telling), *telling)


def promoted(*operands: Any) -> tw.Type:
    """The type to which PyTorch promotes the operands in order to compare them."""

    def specimen(operand: Any) -> Any:
        if isinstance(operand, Value):
            return torch.empty(
                [1] * min(operand.rank, 1), dtype=dtype_of(operand.dtype), device="meta"
            )
        if isinstance(operand, tw.Expr):
            return 0 if operand.type in (tw.i64, tw.boolean) else 0.0
        return operand

    return type_of(functools.reduce(torch.result_type, map(specimen, operands)))
