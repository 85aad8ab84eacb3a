"""Ops that a differentiable graph keeps whole, and how PyTorch runs those that have no backward."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tilewright._torch.autograd import marks
from tilewright._torch.own_ops import in_order, own_op_of, with_handwritten_backward
from tilewright._torch.recurrent_layers import LAYERS_IN_EAGER, RECURRENT_LAYERS
from tilewright._torch.registry import MARKS

aten = torch.ops.aten
_LOSS = f"{MARKS}::cross_entropy_loss"
torch.library.define(_LOSS, "(" + str(aten.cross_entropy_loss.default._schema).partition("(")[2])
LOSS = getattr(torch.ops, MARKS).cross_entropy_loss.default
"""Stands for ATen's op while it is traced. PyTorch would decompose that into a log_softmax and a
gather, whose gradient is a scatter into a tensor as large as the logits.
"""
_REDUCTIONS = ("none", "mean", "sum")


@torch.library.register_fake(_LOSS)  # type: ignore[untyped-decorator]
def _empty_loss(x: Tensor, target: Tensor, weight: Any = None, reduction: int = 1, *_: Any) -> Any:
    return x.new_empty(target.shape if reduction == 0 else ())


def _cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Any = None,
    ignore_index: int = -100,
    reduce: Any = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    is_plain = size_average is reduce is None and target.dtype == torch.int64
    if not is_plain:
        options = size_average, ignore_index, reduce, reduction, label_smoothing
        return functional.cross_entropy(input, target, weight, *options)
    if torch.is_autocast_enabled(input.device.type) and input.dtype != torch.float64:
        input, weight = input.float(), None if weight is None else weight.float()
    return LOSS(input, target, weight, _REDUCTIONS.index(reduction), ignore_index, label_smoothing)


_WHOLE = {functional.cross_entropy: _cross_entropy, **RECURRENT_LAYERS}


class OneOp(torch.autograd.Function):  # type: ignore[misc]
    """Calls an op of the user's own, bypassing its passes. Its pipeline is differentiated together
    with the rest of the graph, so this Function needs no backward.
    """

    @staticmethod
    def forward(context: Any, op: Any, *arguments: Any) -> Any:
        return op(*arguments)


def kept_whole(function: Callable[..., Any]) -> Callable[..., Any]:
    """What a trace calls in place of `function`. torch.func cannot transform our ops."""
    if torch._C._are_functorch_transforms_active():
        return function
    if (op := own_op_of(function)) is None:
        return _WHOLE.get(function, function)
    return with_handwritten_backward(op) or (
        lambda *args, **kwargs: OneOp.apply(op, *in_order(op, args, kwargs))
    )


class _Passing(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, value: Tensor, like: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, gradient


def _differentiated_as(value: Tensor, like: Tensor) -> Any:
    return _Passing.apply(value.detach(), like)


def _copy(destination: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    return torch.empty_like(destination).copy_(source, non_blocking)


def _converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype, copy=True)


IN_EAGER: dict[Any, Callable[..., Any]] = {
    marks.differentiated_as: _differentiated_as,
    aten.copy.default: _copy,
    torch.ops.prims.convert_element_type.default: _converted,
    **LAYERS_IN_EAGER,
}
"""What PyTorch runs in place of each op that autograd has no formula for."""
