"""Ops that change no value, and only say how gradients flow. Like a detach, each stands in a graph
between a tensor and its readers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright._tensor.ops import slopes
from tilewright._tensor.values import Value
from tilewright._torch.op import AtenOp
from tilewright._torch.registry import MARKS, lowers


def _like(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty_strided(x.shape, x.stride())


def _like_each(tensors: Sequence[Tensor], *_: Any) -> list[Tensor]:
    return [torch.empty_like(each) for each in tensors]


def _mark(name: str, schema: str, fake: Callable[..., Any]) -> Any:
    torch.library.define(f"{MARKS}::{name}", schema)
    torch.library.register_fake(f"{MARKS}::{name}", fake)
    return getattr(getattr(torch.ops, MARKS), name).default


stopped = _mark("stopped", "(Tensor x) -> Tensor", _like)
"""A detach whose result is no view, so that a trace can tell it from the model's own."""

differentiated_as = _mark("differentiated_as", "(Tensor value, Tensor like) -> Tensor", _like)
"""Gives `value`, and passes its gradient to `like`. That is how autograd treats a tensor that was
changed in place under no_grad.
"""

incoming = _mark("incoming", "(Tensor result) -> Tensor", lambda x: torch.empty_like(x))
"""Stands for the gradient of a result of an autograd.Function, while its backward is traced."""

with_backward = _mark(
    "with_backward",
    "(Tensor[] results, Tensor[] incoming, Tensor[] inputs, Tensor[] gradients) -> Tensor[]",
    _like_each,
)
"""Gives `results` again. If `incoming` are their gradients, then `gradients` are the inputs'."""


@lowers(f"{MARKS}.differentiated_as", moves=True)
def _with_gradient_of(op: AtenOp, value: Value, like: Value) -> Value:
    return op.view(lambda at: slopes.differentiated_as(value.read(at), like.read(at)), value, like)
