"""Writes into a trace where autograd would stop a gradient.

In the functional graph, a gradient flows wherever values do. Eager's does not flow into an op that
runs under no_grad, nor out of a tensor that was detached, although that tensor shares its memory
with one that has a gradient. The Recorder sees each op after autograd has, and marks such operands.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tilewright._torch.autograd import marks
from tilewright._torch.autograd.functions import (
    NotDifferentiable,
    applied_by_pytorch,
    traced_with_backward,
)
from tilewright._torch.capture.gradients import has_gradients
from tilewright._torch.compile.whole_ops import OneOp

_OF_A_CUSTOM_OP = "GeneratedBackwardFor_"
"""How the name starts of the Function with which torch.library runs a custom op."""


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, inputs: Sequence[Any]) -> None:
        super().__init__()
        self._inputs = {id(it): it for it in inputs if getattr(it, "requires_grad", False)}
        self._carrying = {_memory_of(it) for it in self._inputs.values()}
        """The storages whose values the graph computes from an input that wants a gradient."""
        self._is_in_a_custom_op = False
        self.problems: list[str] = []
        """Why the trace is of no use, as for NotDifferentiable. The trace goes on all the same,
        since Dynamo's graph must reach the ends of its regions of autocast and the like.
        """

    def is_tracked(self, x: Any) -> bool:
        """Whether a gradient of `x` would flow on towards the inputs. `requires_grad` alone does
        not tell, since it is also set on a view that was made under no_grad, and on a new leaf.
        """
        if not isinstance(x, Tensor) or not x.requires_grad:
            return False
        if x._backward_hooks:
            self.problems.append("has a hook on a tensor that it computes")
        # Asking for a view's grad_fn may run ops, which cannot be done below autograd.
        origin = torch._C._autograd._get_creation_meta(x).name if x._is_view() else None
        node = None if origin else x.grad_fn
        if origin == "IN_CUSTOM_FUNCTION" or (node and "CppNode" in node.name()):
            self.problems.append("has an op whose backward is written in C++")
        if origin is None:
            return id(x) in self._inputs or node is not None
        return origin not in ("NO_GRAD_MODE", "INFERENCE_MODE") and self.is_tracked(x._base)

    def apply_function(self, cls: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Takes the place of `autograd.Function.apply`."""
        if not (torch.is_grad_enabled() and any(map(self.is_tracked, (*args, *kwargs.values())))):
            return applied_by_pytorch(cls, args, kwargs)
        if cls is not OneOp and not cls.__name__.startswith(_OF_A_CUSTOM_OP):
            try:
                return traced_with_backward(cls, args, kwargs, self.is_tracked)
            except NotDifferentiable as error:
                self.problems.append(str(error))
        self._is_in_a_custom_op = True  # The op's own node stands for its backward too.
        try:
            return applied_by_pytorch(cls, args, kwargs)
        finally:
            self._is_in_a_custom_op = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(func, torch._ops.OpOverload):
            self.problems.append(f"calls {func}, an op that takes a function")
            return func(*args, **kwargs)
        if _reads_no_values(func):
            return func(*args, **kwargs)
        is_on = (torch.is_grad_enabled() or self._is_in_a_custom_op) and not _is_a_factory(func)
        tensors = [it for it in tree_leaves((args, kwargs)) if isinstance(it, Tensor)]
        tracked = {id(it) for it in tensors if is_on and self.is_tracked(it)}
        written = {id(it): it for it in _written_by(func, args, kwargs)}
        unnoticed = [it for n, it in written.items() if n not in tracked and self._carries(it)]
        if unnoticed and tracked:
            self.problems.append("gives a gradient to a tensor that it detached from another")
        before = [it.clone() for it in unnoticed]

        def operand(x: Tensor) -> Tensor:
            is_kept = id(x) in tracked or id(x) in written or not self._carries(x)
            return x if is_kept else marks.stopped(x)

        first = args[:1]
        args, kwargs = tree_map_only(Tensor, operand, (args, kwargs))
        result = func(*args, **kwargs)
        for tensor, old in zip(unnoticed, before, strict=True):
            tensor.copy_(marks.differentiated_as(tensor, old))
        if tracked:  # Of the arguments that an op writes, only the first can get a gradient.
            made = [*tree_leaves(result), *(it for it in tree_leaves(first) if id(it) in written)]
            self._carrying.update(_memory_of(it) for it in made if has_gradients(it))
        return result

    def _carries(self, x: Tensor) -> bool:
        return has_gradients(x) and _memory_of(x) in self._carrying


def _reads_no_values(op: Any) -> bool:
    """Whether the op makes a view, or gives no tensor and changes none, as a query of a size."""
    gives_tensors = any("Tensor" in str(it.type) for it in op._schema.returns)
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    return bool(is_view or not (gives_tensors or op._schema.is_mutable))


def _is_a_factory(op: Any) -> bool:
    name = op.overloadpacket.__name__
    return bool(op.namespace == "aten" and (name.endswith("_like") or name.startswith("new_")))


def _written_by(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
    given = [
        args[n] if n < len(args) else kwargs.get(each.name)
        for n, each in enumerate(op._schema.arguments)
        if each.alias_info and each.alias_info.is_write
    ]
    return [it for it in tree_leaves(given) if isinstance(it, Tensor)]


def _memory_of(x: Tensor) -> StorageWeakRef:
    return StorageWeakRef(x.untyped_storage())
