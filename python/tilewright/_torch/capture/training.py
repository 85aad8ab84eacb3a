"""Writes into the trace of a model that is imported to be trained how its gradients flow.

An exported graph keeps each `detach`. So an op that runs under no_grad gets detached operands, and
an autograd.Function is traced with its backward.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph
from torch.utils import checkpoint
from torch.utils._pytree import tree_leaves, tree_map_only

from tilewright._tensor.origins import Origin
from tilewright._torch.autograd.checkpoints import checkpointed
from tilewright._torch.autograd.functions import (
    NotDifferentiable,
    applied_by_pytorch,
    functions_intercepted,
    traced_with_backward,
)
from tilewright._torch.capture.gradients import Gradients, has_gradients
from tilewright._torch.capture.memory import storage_of
from tilewright._torch.capture.threads import replaced_here
from tilewright._torch.origins import callers_line
from tilewright._torch.own_ops import with_handwritten_backward


class RecordedGradients(Gradients):
    """The model runs with gradients on, as in eager, although no traced tensor requires one."""

    def __init__(
        self, trainable: Iterable[Tensor], graph: Graph, current: Callable[[Tensor], Tensor]
    ) -> None:
        """`current` gives the traced tensor that stands for one of the model's."""
        self._carrying: set[int] = set()
        """The storages of the tracked tensors."""
        self._graph, self._current = graph, current
        super().__init__(trainable)

    def track(self, tensor: Tensor) -> None:
        super().track(tensor)
        self._carrying.add(storage_of(tensor))

    @contextmanager
    def recording(self) -> Iterator[None]:
        def without_saving(*args: Any, **kwargs: Any) -> Iterator[None]:
            with checkpointed(self._graph):
                yield

        _set_grad_enabled(True)
        try:
            with (
                functions_intercepted(self._apply_function),
                replaced_here(
                    checkpoint, "_checkpoint_without_reentrant_generator", without_saving
                ),
            ):
                yield
        finally:
            _set_grad_enabled(False)

    def adapted(self, func: Callable[..., Any], origin: Origin) -> Callable[..., Any]:
        if func is torch._C._set_grad_enabled:
            return _set_grad_enabled
        if func == Tensor.requires_grad.__get__:
            return self.is_tracked
        if func in (Tensor.register_hook, Tensor.retain_grad):
            raise origin.error(
                f"the model calls {func.__name__}, but a library computes all its gradients at "
                "once. Use an autograd.Function, or a hook on a parameter or a result."
            )

        def call(*args: Any, **kwargs: Any) -> Any:
            tensors = [it for it in tree_leaves((args, kwargs)) if has_gradients(it)]
            is_on = self._is_on()
            # An embedding shortens its rows under a no_grad of its own.
            is_recorded = is_on and kwargs.get("max_norm") is None
            unrecorded = [
                it
                for it in tensors
                if storage_of(it) in self._carrying and not (is_recorded and self.is_tracked(it))
            ]
            versions = _versions_of(unrecorded)
            result = func(*args, **kwargs) if is_on else _called_detached(func, args, kwargs)
            if _versions_of(unrecorded) != versions:
                raise origin.error(
                    "the model changes a tensor that has a gradient in place, under no_grad or "
                    "through a detached view. To keep the gradient of x and take another value, "
                    "write x + (new - x).detach()."
                )
            return result

        return call

    def stands_for(self, func: Callable[..., Any]) -> Callable[..., Any] | None:
        return with_handwritten_backward(func) if self._is_on() else None

    def _is_on(self) -> bool:
        return bool(torch.is_grad_enabled())

    def _apply_function(self, cls: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        def is_tracked(value: Any) -> bool:
            return isinstance(value, Tensor) and self.is_tracked(self._current(value))

        if cls is checkpoint.CheckpointFunction:
            function, _keeps_random_state, *arguments = args
            with checkpointed(self._graph):
                return function(*arguments)
        if not (self._is_on() and any(map(is_tracked, (*args, *kwargs.values())))):
            return applied_by_pytorch(cls, args, kwargs)
        try:
            return traced_with_backward(cls, args, kwargs, is_tracked)
        except NotDifferentiable as error:
            raise callers_line().error(f"the model {error}.") from None


def _set_grad_enabled(is_on: bool) -> None:
    """Leaves no node in the graph, as a call that torch.export saw would."""
    with torch._C.DisableTorchFunction():
        torch._C._set_grad_enabled(is_on)


def _versions_of(tensors: Sequence[Tensor]) -> list[int]:
    with torch._C.DisableTorchFunction():
        return [it._version for it in tensors if not it.is_inference()]


def _called_detached(func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """An op in place still returns the very tensor that it was given."""
    given = tree_map_only(Tensor, lambda x: x.detach() if has_gradients(x) else x, (args, kwargs))
    result = func(*given[0], **given[1])
    return args[0] if args and result is given[0][0] else result
