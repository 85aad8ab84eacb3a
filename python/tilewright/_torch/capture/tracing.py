"""Watches each PyTorch call while a model is exported."""

import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot
from torch.nn import functional
from torch.nn.attention.bias import CausalBias
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from tilewright._tensor.origins import Origin
from tilewright._torch.capture.call_log import CallLog
from tilewright._torch.capture.generators import Generators
from tilewright._torch.capture.gradients import Gradients
from tilewright._torch.capture.guesses import Guesses
from tilewright._torch.capture.introspection.writes import Writes
from tilewright._torch.capture.memory import is_same_view
from tilewright._torch.capture.module_state import is_plain
from tilewright._torch.capture.subclasses import (
    causal_biases_allowed,
    redefines_operations,
    why_refused,
    with_plain_mask,
)
from tilewright._torch.capture.subject import Subject
from tilewright._torch.capture.substitutes import plain_functions_substituted, substitute_for
from tilewright._torch.capture.training import RecordedGradients
from tilewright._torch.origins import KEY, is_the_users
from tilewright._torch.own_ops import call_in_trace as call_in_trace

_GRAD = (Tensor.grad.__get__, Tensor.grad.__set__)
_METADATA = [
    *(Tensor.dim, Tensor.size),
    *(getattr(Tensor, it).__get__ for it in ("shape", "ndim", "dtype", "device", "is_nested")),
]


def is_tracing() -> bool:
    return any(isinstance(mode, Watcher) for mode in _get_current_function_mode_stack())


class Replacement(NamedTuple):
    """The record of an assignment `tensor.data = new`."""

    tensor: Tensor
    new: Tensor
    line: Origin


class Watcher(TorchFunctionMode):  # type: ignore[misc]
    """Intercepts each PyTorch call. It replaces the model's real tensors with their stand-ins,
    which are fake tensors that are inputs of the trace. It also moves every op to the library's
    device, and marks each new node with the user's line.

    torch.export alone would record only frames named forward, and would lose the name of any tensor
    that is not registered with a module.
    """

    def __init__(
        self, subject: Subject, stand_ins: Sequence[Tensor], guesses: Guesses | None
    ) -> None:
        super().__init__()
        self._subject, self._holdings, self._guesses = subject, subject.holdings, guesses
        self._tracer = get_proxy_mode().tracer
        self.graph, self.root = self._tracer.graph, self._tracer.root
        self.stand_ins, self._placeholders = stand_ins, list(map(self.node_of, stand_ins))
        pairs = zip(subject.holdings.tensors, stand_ins, strict=True)
        trainable = [it for held, it in pairs if held.tensor.requires_grad]
        self.gradients = (
            RecordedGradients(trainable, self.graph, self.current)
            if subject.grad
            else Gradients(trainable)
        )
        self.log: CallLog | None = None
        """The log of PyTorch calls, which is kept only if a size is declared dynamic."""
        self.guards: list[Any] = []
        """The shape environment's live list of guards, if any size is dynamic."""
        self.guarded_in: dict[int, Origin] = {}
        """For each guard that an op added, by its position in `guards`, the line of that op."""
        self.by_model = range(0)
        """The positions of the guards that were added while the model ran."""
        self.used: set[int] = set()
        """The ids of the stand-ins that an op was given."""
        self.unheld: dict[int, Tensor] = {}
        """The real tensors that ops were given and that have no stand-in, by their ids."""
        self.replaced: dict[int, Replacement] = {}
        """The assignments to `.data`, by the id of the tensor that was assigned to."""
        self._generators = Generators()

    def run(self, call: Callable[[], Any], writes: Writes) -> Any:
        first, self._outermost = len(self.guards), sys._getframe()
        substituted = plain_functions_substituted(self.log is not None)
        with (
            self.gradients.recording(),
            self,
            substituted,
            causal_biases_allowed(),
            self._generators.watching(),
        ):
            if self._guesses is None:
                with writes:
                    result = call()
            else:
                result = self._guesses.tensors
                with self._guesses.answering_for_numbers(), suppress(Exception), writes:
                    call()
        self.by_model = range(first, len(self.guards))
        self._replace_held_constants()
        return result

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        writes = sys.getprofile()
        if not isinstance(writes, Writes):
            return self._call(func, args, kwargs or {})
        sys.setprofile(None)  # PyTorch's code is slow to watch, and leaves the model alone.
        try:
            return self._call(func, args, kwargs or {})
        finally:
            sys.setprofile(writes)

    def with_stand_ins(self, value: Any, origin: Origin | None = None) -> Any:
        if isinstance(value, slice):
            return slice(*self.with_stand_ins((value.start, value.stop, value.step), origin))
        if isinstance(value, tuple | list | torch.nn.ParameterList):
            items = [self.with_stand_ins(each, origin) for each in value]
            if isinstance(value, tuple | list) and all(map(operator.is_, items, value)):
                return value
            return tuple(items) if isinstance(value, tuple) else items
        if not isinstance(value, Tensor):
            return value
        if redefines_operations(value):
            raise (origin or self._subject.origin).error(f"a tensor here is {why_refused(value)}")
        self._holdings.adopt(value)
        value = self.current(value)
        self.used.add(id(value))
        if is_plain(value):
            self.unheld[id(value)] = value
        return value

    def stand_in(self, tensor: Tensor) -> Tensor:
        position = self._holdings.position.get(id(tensor))
        return tensor if position is None else self.stand_ins[position]

    def current(self, tensor: Tensor) -> Tensor:
        """The traced tensor that holds `tensor`'s values now, after any assignment to `.data`."""
        replaced = self.replaced.get(id(tensor)) or self.replaced.get(id(self.stand_in(tensor)))
        return replaced.new if replaced else self.stand_in(tensor)

    def node_of(self, tensor: Tensor) -> Any:
        """The tensor's graph node. A tensor from outside the trace has none, and gives its id
        instead, or its class if it has no plain elements.
        """
        if slot := get_proxy_slot(tensor, self._tracer, None):
            return slot.proxy.node
        return id(tensor) if is_plain(tensor) else type(tensor)

    def _replace_held_constants(self) -> None:
        """A few calls, such as `Variable(x)`, bypass `__torch_function__` and put the real tensor
        into the graph as a constant. This replaces such a constant with the tensor's stand-in.
        """
        for node in self.graph.find_nodes(op="get_attr"):
            position = self._holdings.position.get(id(getattr(self.root, node.target, None)))
            if position is not None:
                node.replace_all_uses_with(self._placeholders[position])
                self.graph.erase_node(node)
                self.used.add(id(self.stand_ins[position]))

    def _call(self, func: Any, given: Any, kwargs: dict[str, Any]) -> Any:
        origin = self._origin(func)
        if function := self.gradients.stands_for(func):
            with self:
                return function(*given, **kwargs)
        if func is functional.scaled_dot_product_attention:
            with self:
                given, kwargs = with_plain_mask(given, kwargs)
        if func in _METADATA and isinstance(given[0], CausalBias):
            return func(*given, **kwargs)
        if func in _GRAD and id(given[0]) in self._holdings.position:
            if len(given) > 1 and given[1] is not None:
                raise origin.error("the model assigns to the .grad of a weight. Use a buffer.")
            return Tensor.grad.__get__(given[0]) if len(given) == 1 else None
        args = self.with_stand_ins(given, origin)
        kwargs = {key: self.with_stand_ins(value, origin) for key, value in kwargs.items()}
        if func == Tensor.data.__set__:
            if is_same_view(*args):  # `x.data += 1` assigns x's own data back to it.
                return None
            new = self._traced(Tensor.detach, args[1:], {}, origin)
            self.gradients.follow(Tensor.clone, args[:1], {}, new)
            self.replaced[id(given[0])] = Replacement(given[0], new, origin)
            return None
        result = self._traced(func, args, kwargs, origin)
        # `self.total += x`, or a `to` that changes nothing, must leave the model its own tensor.
        return given[0] if isinstance(result, Tensor) and args and result is args[0] else result

    def _traced(self, func: Any, args: Any, kwargs: dict[str, Any], origin: Origin) -> Any:
        func, args = self._on_our_device(func, args, kwargs)
        if func == Tensor.data.__get__:  # torch.export cannot trace a read of .data.
            func = Tensor.detach
        known, marks = len(self.guards), {KEY: tuple(origin), **self._generators.marks(kwargs)}
        ours, guesses = substitute_for(func, args, kwargs, self.log is not None), self._guesses
        ours = self.gradients.adapted(ours, origin)
        result = guesses.call(ours, origin, args, kwargs) if guesses else ours(*args, **kwargs)
        self.gradients.follow(func, args, kwargs, result)
        if self.log:
            self.log.record(func, args, kwargs, result)
        for node in reversed(self.graph.nodes):
            if node.op == "placeholder" or KEY in node.meta.get("custom", ()):
                break
            node.meta["custom"] = {**node.meta.get("custom", {}), **marks}
        self.guarded_in.update(dict.fromkeys(range(known, len(self.guards)), origin))
        return result

    def _on_our_device(self, func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
        """A library runs on one device, whichever the model's code names."""
        if func in (Tensor.cuda, Tensor.cpu):
            kwargs.pop("device", None)
            return Tensor.to, (args[0], self._subject.device)
        if func is Tensor.to and len(args) > 1 and isinstance(args[1], str | int | torch.device):
            return func, (args[0], self._subject.device, *args[2:])
        if kwargs.get("device") is not None:
            kwargs["device"] = self._subject.device
        return func, args

    def _origin(self, func: Any) -> Origin:
        line, path = None, None
        frame: FrameType | None = sys._getframe(3)
        while frame is not None and frame is not self._outermost and (not line or path is None):
            if line is None and is_the_users(frame):
                line = (frame.f_code.co_filename, frame.f_lineno)
            if path is None and frame.f_code.co_varnames[:1] == ("self",):
                path = self._holdings.paths.get(id(frame.f_locals.get("self")))
            frame = frame.f_back
        call = getattr(func, "__name__", "")
        return Origin(*(line or self._subject.origin[:2]), path or "", "" if "__" in call else call)
