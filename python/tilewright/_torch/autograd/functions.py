"""Traces an autograd.Function together with its backward.

The trace is flat: the forward's ops, then the backward's, which read `incoming` marks, and last a
`with_backward` mark. The forward and the backward are thereby made functional and decomposed with
the rest of the model. own_backward.py then takes the backward's ops out of the graph.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx, _is_setup_context_defined, _SingleLevelFunction

from tilewright._torch.autograd import marks
from tilewright._torch.capture.autocast import autocast_off
from tilewright._torch.capture.gradients import has_gradients
from tilewright._torch.capture.threads import class_method_replaced_here

IsTracked = Callable[[Any], bool]
"""Whether a value is a tensor whose gradient autograd would compute."""


class NotDifferentiable(Exception):
    """A graph cannot say how eager's gradients flow. The message continues "the graph"."""


def functions_intercepted(apply: Callable[..., Any]) -> AbstractContextManager[None]:
    """Makes `Function.apply` call `apply(cls, args, kwargs)`. Programs often bind a Function's
    `apply` to a name once, so this replaces the method that `Function.apply` itself calls.
    """

    def ours(cls: Any, *args: Any, **kwargs: Any) -> Any:
        if torch._C._are_functorch_transforms_active():  # torch.func calls the backward itself.
            return applied_by_pytorch(cls, args, kwargs)
        return apply(cls, args, kwargs)

    return class_method_replaced_here(_SingleLevelFunction, "apply", ours)


def applied_by_pytorch(cls: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return super(_SingleLevelFunction, cls).apply(*args, **kwargs)


class _Context(FunctionCtx):  # type: ignore[misc]
    """The `ctx` of a Function that is being traced."""

    to_save: Sequence[Tensor] = ()
    non_differentiable: Sequence[Tensor] = ()

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad

    @property
    def saved_tensors(self) -> tuple[Tensor, ...]:
        return tuple(self.to_save)

    def mark_dirty(self, *tensors: Tensor) -> None:
        raise NotDifferentiable("has an autograd.Function that changes its argument in place")


def traced_with_backward(
    cls: Any, args: Sequence[Any], kwargs: Mapping[str, Any], is_tracked: IsTracked
) -> Any:
    """Returns what `cls.apply` would."""
    takes_context = not _is_setup_context_defined(cls.setup_context)
    if kwargs:
        bound = inspect.signature(cls.forward).bind(*[None] * takes_context, *args, **kwargs)
        args = bound.args[takes_context:]
    context = _Context(tuple(map(is_tracked, args)))
    with torch.no_grad():
        returned = cls.forward(*[context] * takes_context, *args)
        if not takes_context:
            cls.setup_context(context, tuple(args), returned)
    results = list(returned) if isinstance(returned, tuple) else [returned]
    differentiable = [n for n, it in enumerate(results) if _is_differentiable(it, context)]
    if not differentiable:
        return returned
    with torch.no_grad(), autocast_off():
        incoming = {n: marks.incoming(results[n]) for n in differentiable}
        # A backward may change its arguments in place, and the marks must stay as they are.
        given = [
            incoming[n].clone() if n in incoming else _zeros_for(it) for n, it in enumerate(results)
        ]
        inputs, gradients = _backward(cls, context, args, given)
    values = [results[n].detach() for n in differentiable]
    marked = marks.with_backward(values, [*incoming.values()], inputs, gradients)
    for n, result in zip(differentiable, marked, strict=True):
        results[n] = result
    return tuple(results) if isinstance(returned, tuple) else results[0]


def _backward(
    cls: Any, context: _Context, args: Sequence[Any], given: list[Tensor | None]
) -> tuple[list[Tensor], list[Tensor]]:
    """The arguments that get a gradient, and those gradients in the arguments' shapes and types."""
    backward = cls.backward if cls.vjp is torch.autograd.Function.vjp else cls.vjp
    found = backward(context, *([given] if getattr(cls, "boxed_grads_call", False) else given))
    found = found if isinstance(found, tuple) else (found,)
    if len(found) < len(args) or any(it is not None for it in found[len(args) :]):
        raise NotDifferentiable(
            f"calls {cls.__name__}, whose backward gives {len(found)} gradients "
            f"for {len(args)} arguments"
        )
    triples = zip(args, found, context.needs_input_grad, strict=False)
    pairs = [(x, gradient) for x, gradient, needs in triples if needs and gradient is not None]
    if not pairs:
        raise NotDifferentiable(f"calls {cls.__name__}, whose backward gives no gradient")
    return [x for x, _ in pairs], [it.sum_to_size(x.shape).to(x.dtype) for x, it in pairs]


def _is_differentiable(result: Any, context: _Context) -> bool:
    return has_gradients(result) and not any(result is it for it in context.non_differentiable)


def _zeros_for(result: Any) -> Tensor | None:
    return torch.zeros_like(result) if isinstance(result, Tensor) else None
