"""A user's own pipeline as an op of an imported model."""

import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket

import tilewright as tw
from tilewright import _compiler
from tilewright._library.model import Weight
from tilewright._tensor.builder import held_in
from tilewright._tensor.origins import Refusal
from tilewright._tensor.values import Value
from tilewright._torch.op import AtenOp
from tilewright._torch.tensors import dtype_of
from tilewright.errors import ArgumentError

_CALLERS: dict[Any, Any] = {}
"""For each torch.library op made from a library, the object that calls its pipeline."""
_HANDWRITTEN: dict[Any, Any] = {}
"""For each of those ops whose backward the user wrote, an autograd.Function that has it."""
_OPS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_NUMBERS = itertools.count()


def register_op(target: Any, caller: Any, backward: Any = None, setup_context: Any = None) -> None:
    """Records that the op `target` runs `caller`'s pipeline, on its inputs and then its scalars.
    `backward` and `setup_context` are the user's. Without them, the pipeline is differentiated.
    """
    _CALLERS[target] = caller
    _HANDWRITTEN.pop(target, None)
    if backward is not None:
        methods = {"forward": lambda *args: target(*args), "setup_context": setup_context}
        static = {key: staticmethod(it) for key, it in {**methods, "backward": backward}.items()}
        _HANDWRITTEN[target] = type(target._opname, (torch.autograd.Function,), static)


def own_op_of(func: Any) -> Any:
    """The own op that `func` calls, if it is one or the packet of one. Otherwise None."""
    target = getattr(func, "default", None) if isinstance(func, OpOverloadPacket) else func
    return target if isinstance(target, OpOverload) and is_own_op(target) else None


def with_handwritten_backward(func: Any) -> Callable[..., Any] | None:
    """If `func` is an own op whose backward the user wrote, returns it as an autograd.Function."""
    if (target := own_op_of(func)) not in _HANDWRITTEN:
        return None
    return lambda *args, **kwargs: _HANDWRITTEN[target].apply(*in_order(target, args, kwargs))


def in_order(target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    return [*args, *(kwargs[each.name] for each in target._schema.arguments[len(args) :])]


def is_own_op(target: Any) -> bool:
    return target in _CALLERS


def has_own_weights(target: Any) -> bool:
    return is_own_op(target) and bool(_CALLERS[target].weights)


def call_in_trace(library: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls a library from a model that is being traced, by first making it a custom op."""
    caller = library._only()
    if caller.source is None:
        raise ArgumentError(
            f"{caller.name} was loaded, and has no algorithm to import. Call one from tw.build."
        )
    if any(is_update for _, is_update in _compiler._scalars_and_results(caller.source)[1]):
        raise ArgumentError(
            f"{caller.name} updates an input, so it cannot be part of a model. "
            "Return the new values, and assign them in PyTorch."
        )
    if caller not in _OPS:
        _OPS[caller] = tw.custom_op(f"tilewright::{caller.name}_{next(_NUMBERS)}", library)
    return caller.call(tuple(args), kwargs, lambda flat: _OPS[caller](*flat))


def lower_own_op(op: AtenOp, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Defines a Func for each argument and a placeholder Func for each result. The op's pipeline is
    later spliced in between them, as dsl/transforms/splice.h describes.
    """
    target: Any = op.node.target
    caller = _CALLERS[target]
    pipeline = caller.source
    scalars, results = _compiler._scalars_and_results(pipeline)
    given = iter(in_order(target, args, kwargs))
    prefix = op.builder.names.prefix(f"{op.origin.path}.{pipeline.name}")
    weights = _weights(op, prefix, caller)
    arguments = [
        _tensor(op, prefix, each, weights.get(each.name) or next(given)) for each in pipeline.inputs
    ]
    for (name, type), number in zip(scalars, given, strict=True):
        arguments.append(op.builder.define(prefix + name, [], tw.cast(type, number)))
    reads_all = sum(tw.cast(tw.f32, tw.pad(each.tensor)[(0,) * each.rank]) for each in arguments)
    op.builder.calls.append((pipeline, prefix, op.origin[:2]))
    stand_ins = []
    for n, ((name, _), spec) in enumerate(zip(results, pipeline.outputs, strict=True)):
        axes, value = op.axes(op[n].shape), tw.cast(spec.type, reads_all)
        stand_ins.append(op.builder.define(prefix + name, axes, value, spec.storage_order))
    return stand_ins[0] if isinstance(op.node.meta["val"], torch.Tensor) else stand_ins


def _tensor(op: AtenOp, prefix: str, wanted: Any, given: Value) -> Value:
    if given.dtype != wanted.type:
        needed, found = dtype_of(wanted.type), dtype_of(given.dtype)
        raise Refusal(f"needs {wanted.name} to be {needed}, but it is {found}")
    return op.builder.copy(prefix + wanted.name, given, given.order)


def _weights(op: AtenOp, prefix: str, caller: Any) -> dict[str, Value]:
    """Copies the library's current weights into the model, as constants."""
    specs = {each.name: each for each in caller.source.inputs}
    values = {}
    for slot in caller.weights:
        if (stored := caller.keeper.weight(caller.position, slot.position)) is None:
            raise Refusal("has no weights yet. Call set_weights first")
        spec, (shape, elements) = specs[slot.name], stored
        value = torch.empty(shape, dtype=dtype_of(spec.type), device="cpu")
        value.view(-1).view(torch.uint8).numpy().data[:] = elements
        name = op.builder.names.fresh(prefix + slot.name)
        weight = tw.Weight(name, spec.type, list(value.shape))
        op.builder.constants.append((weight, Weight(value)))
        values[slot.name] = held_in(weight, tuple(range(value.dim())))
    return values
