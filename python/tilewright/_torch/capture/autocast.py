"""Brings autocast to the ops inside a composite op, such as the `bmm` inside an `einsum`.

An exported graph has no casts, only regions of autocast. Tracing it again adds the casts, but not
inside a composite op: that is kept whole, or decomposed at a level that autocast does not reach.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher, no_python_dispatcher
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tilewright._torch.recurrent_layers import RECURRENT_OPS

higher_order = torch.ops.higher_order
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}


def is_autocast_on() -> bool:
    return any(map(torch.is_autocast_enabled, _KEYS))


@contextmanager
def autocast_off() -> Iterator[None]:
    with _autocast_to({}):
        yield


def current_autocast() -> Callable[[], AbstractContextManager[None]]:
    """Gives a function whose context brings back the autocast settings of this moment."""
    devices = filter(torch.is_autocast_enabled, _KEYS)
    return functools.partial(_autocast_to, {it: torch.get_autocast_dtype(it) for it in devices})


@contextmanager
def _autocast_to(types: dict[str, torch.dtype]) -> Iterator[None]:
    """Autocast is on for the device types in `types`, and off for the others."""
    with ExitStack() as stack:
        for device in _KEYS:
            if device in types or torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, types.get(device), device in types))
        yield


@contextmanager
def reaching_every_op(module: GraphModule) -> Iterator[None]:
    """A context for tracing `module` again, in which autocast also reaches inside composite ops."""
    with ExitStack() as stack:
        if composites := {node.target for node in _under_autocast(module) if _hides_a_cast(node)}:
            stack.enter_context(_Opener(composites))
        yield


class _Opener(TorchFunctionMode):  # type: ignore[misc]
    """Decomposes the given composite ops before dispatch, where autocast sees their parts."""

    def __init__(self, composites: set[Any]) -> None:
        super().__init__()
        self._composites = composites

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in self._composites and _autocast_device(args):
            with no_python_dispatcher():  # That dispatcher keeps nested composite ops whole.
                result = func.decompose(*args, **(kwargs or {}))
                is_kept_whole = result is NotImplemented
                return func._op_dk(_COMPOSITE, *args, **(kwargs or {})) if is_kept_whole else result
        return func(*args, **(kwargs or {}))


def _under_autocast(module: GraphModule) -> Iterator[Node]:
    """Yields each node that runs under autocast, with that autocast switched on meanwhile."""
    for node in module.graph.nodes:
        if node.target is higher_order.wrap_with_autocast:
            with torch.autocast(*node.args[:4]):
                yield from _under_autocast(getattr(module, node.args[4].target))
        elif node.target is higher_order.wrap_with_set_grad_enabled:
            yield from _under_autocast(getattr(module, node.args[1].target))
        elif isinstance(node.target, torch._ops.OpOverload) and is_autocast_on():
            yield node


def _autocast_device(args: Any) -> str | None:
    devices = (each.device.type for each in tree_leaves(args) if isinstance(each, Tensor))
    return next((it for it in devices if it in _KEYS and torch.is_autocast_enabled(it)), None)


def _hides_a_cast(node: Node) -> bool:
    """Whether autocast has no rule for the node's op, but changes the ops inside it."""
    op: Any = node.target
    args, kwargs = map_arg((node.args, node.kwargs), lambda each: each.meta.get("val"))
    device = _autocast_device(args)
    if op in RECURRENT_OPS:  # Their replacements do the casts.
        return False
    if device is None or op.is_view or op._schema.is_mutable or not op._can_decompose():
        return False
    if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _KEYS[device]):
        return False
    with_autocast = _steps(op, args, kwargs)
    with autocast_off():
        return with_autocast != _steps(op, args, kwargs)


def _steps(op: Any, args: Any, kwargs: Any) -> list[Any] | None:
    """The ops that `op` dispatches to with their result types, or None if it rejects
    its operands.
    """
    steps = []

    class Recorder(TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(self, func: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            if isinstance(result, Tensor):
                steps.append((func, result.dtype))
            return result

    fakes = torch._guards.detect_fake_mode(args)
    try:
        with (
            fakes,
            fakes.shape_env.ignore_fresh_unbacked_symbols(),
            enable_python_dispatcher(),
            Recorder(),
        ):
            op(*args, **kwargs)
    except RuntimeError:
        return None
    return steps
