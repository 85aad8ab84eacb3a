"""Calls a pipeline that was built with its gradient."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from tilewright._library.calls import Caller
from tilewright._library.convention import Convention
from tilewright._library.passes import Derivative, Pass, derivative_from
from tilewright.errors import ArgumentError


class Trainer(Caller):
    """Runs the forward pass, as a node of autograd's graph, if an argument requires a gradient.

    Any other call runs the pipeline itself. If the library has only the two passes, such a call
    runs the forward pass, and drops what that saves.
    """

    def __init__(
        self, derivative: Derivative, keeper: Any, position: int, stages_arrays: bool
    ) -> None:
        self.derivative = derivative
        self._has_own_code = position != derivative.forward.position
        self.second_order: Callable[..., Sequence[Any]] | None = None
        """If set, it replaces the backward pass under create_graph=True. See autograd.py."""
        super().__init__(keeper, position, stages_arrays)

    def _read_convention(self, text: str) -> Convention | None:
        saved = 0 if self._has_own_code else len(self.derivative.saved)
        self.name = self.derivative.name
        for results in (self._outputs, self._results, self.result_names):
            del results[len(results) - saved :]
        return super()._read_convention(text)

    def taking_state(self) -> Caller:
        return super().taking_state() if self.state else self

    @property
    def is_plain(self) -> bool:
        return self._has_own_code and super().is_plain

    def call_flat(
        self, args: tuple[Any, ...], out: Any = None, defer: bool = False, trains: bool = False
    ) -> Any:
        if trains:
            raise ArgumentError(about_copied_weights(self.name))
        torch = sys.modules.get("torch")
        if torch and torch.is_grad_enabled() and any(map(_requires_grad, args)):
            if out is not None:
                raise ArgumentError(
                    f"{self.name}: an argument requires a gradient, so out cannot be given."
                )
            results = self._node.apply(args, defer, self.second_order)
        elif self._has_own_code:
            return super().call_flat(args, out, defer)
        else:
            if out is not None:
                filled = {slot.name: tensor for slot, tensor in self._pair_outputs(out)}
                out = [filled.get(slot.name) for slot in self.derivative.forward._outputs]
            results = self.derivative.forward.run(args, defer, out)[: len(self._results)]
        return results[0] if len(results) == 1 else results

    @functools.cached_property
    def _node(self) -> Any:
        from tilewright._library.autograd import Node

        derivative = self.derivative
        return Node(derivative, self.keeper, derivative.forward.run, derivative.backward.run)


def about_copied_weights(name: str) -> str:
    return (
        f"{name} holds a copy of weights that require a gradient, so backward could not fill their "
        ".grad. Import the model with grad=True, declare those weights as Inputs, or detach them."
    )


def _requires_grad(value: Any) -> bool:
    return getattr(value, "requires_grad", False) is True


def callers_of(native: Any, stages_arrays: bool) -> list[Caller]:
    """A Caller for each pipeline of a native library. Each Trainer comes before its two passes."""
    rows, names = native.derivatives, native.pipelines
    passes = {
        name: Pass(native.keeper_of(names.index(name)), names.index(name), stages_arrays)
        for row in rows
        for name in row[1:3]
    }
    derivatives = [derivative_from(row, passes) for row in rows]
    callers: list[Caller] = []
    for n, name in enumerate(names):
        for each in derivatives:
            if name == (each.name if each.name in names else each.forward.name):
                trainer = Trainer(each, native.keeper_of(n), n, stages_arrays)
                callers += [trainer, each.forward, each.backward]
        if all(caller.position != n for caller in callers):
            callers.append(Caller(native.keeper_of(n), n, stages_arrays))
    return callers
