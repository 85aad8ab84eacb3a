"""Tracks which tensors would require a gradient in eager, since the trace runs under no_grad."""

import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from tilewright._tensor.origins import Origin

_DETACHING = ("detach", "detach_")


class Gradients:
    def __init__(self, trainable: Iterable[Tensor]) -> None:
        self._tracked: dict[int, Tensor] = {}  # Kept alive, so ids stay unique.
        self._depth = 0
        """How many of the model's own no_grad blocks are open."""
        self.steers = False
        """Whether the model has steered its gradients, by a grad mode or an autograd.Function."""
        for tensor in trainable:
            self.track(tensor)

    def track(self, tensor: Tensor) -> None:
        self._tracked[id(tensor)] = tensor

    def is_tracked(self, value: Any) -> bool:
        return id(value) in self._tracked or id(getattr(value, "_base", None)) in self._tracked

    def recording(self) -> AbstractContextManager[None]:
        """The context in which the model runs."""
        return nullcontext()

    def stands_for(self, func: Callable[..., Any]) -> Callable[..., Any] | None:
        """A function of the model's own kind, to be traced in place of the op `func`."""
        return None

    def adapted(self, func: Callable[..., Any], origin: Origin) -> Callable[..., Any]:
        """What the trace calls for PyTorch's `func`."""
        return func

    def follow(self, func: Any, args: Any, kwargs: Mapping[str, Any], result: Any) -> None:
        if func is torch._C._set_grad_enabled:
            self._depth += _blocks_opened()
        self.steers = self.steers or _is_steering(func)
        name = getattr(func, "__name__", "")
        is_new = name in _DETACHING or name.endswith("_like") or name.startswith("new_")
        made = [args[0]] if name == "__setitem__" else tree_leaves(result)
        made = list(filter(has_gradients, made))
        if is_new or not made or not self._is_on():
            return
        for tensor in made if any(map(self.is_tracked, tree_leaves((args, kwargs)))) else ():
            self.track(tensor)
            if args and tensor is args[0] and tensor._base is not None:
                self.track(tensor._base)

    def _is_on(self) -> bool:
        return self._depth <= 0 and not torch.is_inference_mode_enabled()


def has_gradients(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.dtype.is_floating_point or value.dtype.is_complex)


def _is_steering(func: Any) -> bool:
    if func is torch._C._set_grad_enabled or torch.is_inference_mode_enabled():
        return True
    apply = torch.autograd.Function.apply.__code__
    return any(frame.f_code is apply for frame, _ in traceback.walk_stack(sys._getframe()))


def _blocks_opened() -> int:
    """1 if a no_grad block is being entered, -1 if one is being left, and else 0. Gradients are off
    both before and after, so only the Python stack shows which it is.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code is torch.no_grad.__enter__.__code__:
            return 1
        if frame.f_code is torch.no_grad.__exit__.__code__:
            return -1
        frame = frame.f_back
    return 0
