"""Runs torch.export on a module, a function or a bound method, with its state made explicit."""

import copy
import functools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram

from tilewright._library.model import Record
from tilewright._tensor.names import Names
from tilewright._tensor.origins import Origin, report
from tilewright._torch.autograd.functions import NotDifferentiable
from tilewright._torch.autograd.own_backward import fold_backwards
from tilewright._torch.capture.autocast import is_autocast_on
from tilewright._torch.capture.call_log import CallLog
from tilewright._torch.capture.effects import Effects, TraceAgain
from tilewright._torch.capture.effects.second_call import require_repeatable
from tilewright._torch.capture.effects.siblings import ImportedCall
from tilewright._torch.capture.examples import Example, larger, smaller
from tilewright._torch.capture.guards import Guards
from tilewright._torch.capture.guesses import NEEDS_A_VALUE, Guesses
from tilewright._torch.capture.live import Assignment, Live, assignments_of, make_live
from tilewright._torch.capture.memory import storage_of
from tilewright._torch.capture.module_state import Holdings
from tilewright._torch.capture.settings import (
    Untraceable,
    decomposed,
    explaining,
    exported,
    exporting,
)
from tilewright._torch.capture.signature import Signature
from tilewright._torch.capture.subject import Subject
from tilewright._torch.capture.tracing import Watcher
from tilewright._torch.programs import source_of, user_inputs, user_outputs
from tilewright._torch.shortcut import respelled
from tilewright._torch.source import Source
from tilewright._torch.tensors import SYMBOLIC
from tilewright._torch.translate import problems_in
from tilewright._torch.trees import Path, described
from tilewright.errors import Error

_MOST_TRACES = 4
"""A trace is repeated when it finds state that is not an input yet, or that two
attributes share.
"""


class Captured(NamedTuple):
    source: Source
    call: ImportedCall
    live: Live | None
    hides_gradients: bool = False
    """As in Model."""


def capture(
    model: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    dynamic_shapes: Any,
    name: str,
    origin: Origin,
    grad: bool,
) -> Captured:
    """Traces one call of `model`. Raises an AlgorithmError that lists all that cannot be traced.
    With `grad`, the model's tensors are inputs rather than weights.
    """

    def traced(guesses: Guesses | None = None) -> Captured:
        unheld: list[tuple[str, Tensor]] = []
        with ExitStack() as stack:
            for _ in range(_MOST_TRACES):
                names, holdings = Names(), Holdings(model, unheld, are_live=grad)
                signature = Signature(model, args, kwargs, names, origin)
                signature.vary(dynamic_shapes)
                tensors = [it.tensor for it in signature.examples] + [
                    it.tensor for it in holdings.tensors
                ]
                device = next((it.device for it in tensors if it.is_cuda), torch.device("cpu"))
                subject = Subject(
                    model, name, origin, holdings, device, signature.given, len(args), grad
                )
                try:
                    return _captured(_Run(subject, signature.examples, guesses), signature, names)
                except TraceAgain as needs:
                    unheld += needs.unheld
                    stack.enter_context(needs.with_own_tensors())
        raise origin.error("the model changes other tensors each time that it is traced.")

    try:
        return traced()
    except Untraceable as failure:
        problems, cause = [failure.args], failure.__cause__
    for guesses in (
        Guesses(True),
        Guesses(False),
    ):  # To find the problems on both sides of a branch.
        found = []
        with suppress(Error, Untraceable):
            found = problems_in(traced(guesses).source)
        problems += [*((line, NEEDS_A_VALUE) for line in guesses.asked), *found]
    raise report(name, sorted(problems, key=lambda problem: problem[0][:2])) from cause


def _captured(run: "_Run", signature: Signature, names: Names) -> Captured:
    program = run.export()
    run.require_repeatable()
    source = source_of(program, run.subject.name, run.subject.origin, names)
    placeholders = user_inputs(program)
    examples = dict(zip(placeholders, signature.examples, strict=False))
    in_call_order: list[str] = []
    described([it.tree for it in signature.parameters], lambda it, _: in_call_order.append(it.name))
    for node, example in sorted(examples.items(), key=lambda it: in_call_order.index(it[1].name)):
        source.inputs[node] = example.name
    held = dict(zip(placeholders[len(examples) :], run.holdings.tensors, strict=True))
    source.weights = {**{node: each.weight() for node, each in held.items()}, **source.weights}
    source.parameters, source.is_trainable = signature.parameters, run.is_trainable
    source.owner = run.holdings.owner
    source.forgotten = tuple(it.name for it in run.effects.forgotten())
    outputs = user_outputs(program)
    source.result = described(run.result, lambda position, _: outputs[position.n])
    guards = Guards(source, examples, functools.cache(run.agrees_at))
    guards.settle(run.watcher.guards, run.watcher.guarded_in, run.watcher.by_model)
    if not run.subject.grad:
        return Captured(source, run.imported_call(), None, run.watcher.gradients.steers)
    source.trains = True
    try:
        fold_backwards(source.module.graph)
    except NotDifferentiable as error:
        raise source.origin.error(f"the model {error}.") from None
    arguments = {node: example.tensor for node, example in examples.items()}
    live = make_live(source, arguments, held, run.effects, run.assignments)
    return Captured(source, run.imported_call(), live)


class _Output:
    """Stands for the graph's output n in the model's result."""

    def __init__(self, n: int) -> None:
        self.n = n

    def __repr__(self) -> str:
        return f"output {self.n}"


class _Run:
    """One export of the model, as a function of flat tensors: its arguments, then those
    it holds.
    """

    def __init__(self, subject: Subject, examples: list[Example], guesses: Guesses | None) -> None:
        self.subject, self.holdings, self._origin = subject, subject.holdings, subject.origin
        self._examples, self._guesses = examples, guesses
        self._is_plainly_repeatable, self._accumulating = True, set[Origin]()
        self._is_dynamic = any(each.varying for each in examples)
        self.result: Any = None
        self.is_trainable = False
        self.assignments: list[Assignment] = []

    def agrees_at(self, dim: str, size: int, symbols: tuple[tuple[Any, Any], ...]) -> bool:
        """Whether a trace with `dim` fixed at `size` makes the same PyTorch calls as this trace,
        and needs no guard that this trace lacks. `symbols` pairs each size symbol with its value
        there.
        """
        other = copy.copy(self)
        other._examples = [each.with_dim_fixed(dim, size) for each in self._examples]
        try:
            other.export(decompose=False)
        except (Error, Untraceable, TraceAgain):
            return False
        ours, theirs = self.watcher, other.watcher
        assert ours.log and theirs.log
        known = {str(guard.expr.xreplace(dict(symbols))) for guard in ours.guards}
        asked = {str(theirs.guards[n].expr) for n in theirs.by_model if n not in theirs.guarded_in}
        return asked <= known and ours.log.at(dict(symbols)) == theirs.log.at({})

    def export(self, decompose: bool = True) -> ExportedProgram:
        # Each example gets a tensor of its own, or export would take (x, x) for one input.
        inputs = [self.subject.blank(it.tensor, it.shape_to_trace()) for it in self._examples]
        held = self._held()
        # With named Dims, export must prove every guard over the whole range, and often cannot.
        # So it gets Dim.AUTO, and guards.py settles the guards.
        varying = [dict.fromkeys(each.varying, Dim.AUTO) or None for each in self._examples]
        shapes = ((*varying, *[None] * len(held)),) if any(varying) else None
        with exporting(self._origin):
            program = exported(self._forward, (*inputs, *held), shapes)
            if not decompose or (not is_autocast_on() and respelled(program.graph)):
                return program
            return decomposed(program)

    def require_repeatable(self) -> None:
        """Raises AlgorithmError if eager's second call would differ from the library's. With
        dynamic sizes, what the model caches must also be right for a larger second call.
        """
        if self._is_plainly_repeatable:
            return
        state, (same, *others) = self.effects.state, self._examples_at_each_size()
        self._accumulating = require_repeatable(self.subject, state, same, same)
        if others and self.effects.leftovers_read():
            require_repeatable(self.subject, state, *others)

    def imported_call(self) -> ImportedCall:
        return ImportedCall(self.effects, self._examples_at_each_size(), self._accumulating)

    def _examples_at_each_size(self) -> list[list[Tensor]]:
        """The arguments at the example's sizes and, if any is dynamic, at smaller and
        larger ones.
        """
        choices = [lambda size, _: size, *([smaller, larger] if self._is_dynamic else [])]
        return [[it.resized(choice) for it in self._examples] for choice in choices]

    def _held(self) -> list[Tensor]:
        """The model's tensors as inputs for export, which needs each to have its own storage."""
        held, storages = [], set()
        for tensor in (each.tensor for each in self.holdings.tensors):
            fits = tensor.device == self.subject.device and not tensor.is_inference()
            fits = fits and tensor._base is None and storage_of(tensor) not in storages
            storages.add(storage_of(tensor))
            is_plain = type(tensor) in (Tensor, torch.nn.Parameter)
            held.append(tensor.detach() if fits and is_plain else self.subject.blank(tensor))
        return held

    def _forward(self, tensors: Sequence[Tensor]) -> list[Any]:
        inputs, held = tensors[: len(self._examples)], tensors[len(self._examples) :]
        self.watcher = Watcher(self.subject, held, self._guesses)
        self.watcher.log = CallLog(tensors) if self._is_dynamic else None
        for example, tensor in zip(self._examples, inputs, strict=True):
            if self.subject.grad and example.tensor.requires_grad:
                self.watcher.gradients.track(tensor)
        self._declare_ranges(inputs)
        outputs: list[Any] = []

        def output(value: Any, path: Path) -> Any:
            if fields := _fields_of(value, self.holdings):
                return described(Record(type(value), fields), output, path)
            if not isinstance(value, (Tensor, *SYMBOLIC)):
                raise self._origin.error(
                    f"the model's result{''.join(f'[{key!r}]' for key in path)} is a "
                    f"{type(value).__name__}, which a library cannot return. Import a function "
                    "that returns only tensors, in tuples, lists, dicts or dataclasses."
                )
            outputs.append(self.watcher.with_stand_ins(value))
            return _Output(len(outputs) - 1)

        # An error that reached torch.export unexplained would make it print the whole graph twice.
        with Effects(self.subject, self.watcher) as self.effects, explaining(self._origin):
            self.result = described(self.effects.call(inputs), output)
            if self._guesses is None:
                named = {it.name: x for it, x in zip(self._examples, inputs, strict=True)}
                self._is_plainly_repeatable = self.effects.settle(named)
                self.assignments = assignments_of(self.effects) if self.subject.grad else []
            if self.assignments:
                self.result = (self.result, tuple(output(it.value, ()) for it in self.assignments))
        assigned = {it.replaces for it in self.assignments}
        state = [(held[n], it.clone()) for n, it in self.effects.state.items() if n not in assigned]
        self.is_trainable = any(map(self.watcher.gradients.is_tracked, (*outputs, *inputs)))
        if state:
            outputs = [it.clone() if isinstance(it, Tensor) else it for it in outputs]
        for old, new in state:
            old.copy_(new)
        if self.watcher.log:
            self.watcher.log.record("return", (outputs, state), {"as": self.result}, None)
        return outputs

    def _declare_ranges(self, inputs: Sequence[Tensor]) -> None:
        """Tells the trace the ranges that the user declared, and which sizes are equal."""
        first: dict[Any, Any] = {}
        for example, tensor in zip(self._examples, inputs, strict=True):
            for d, varying in example.varying.items():
                size, bounds = tensor.shape[d], varying.range
                if isinstance(size, torch.SymInt):
                    self.watcher.guards = size.node.shape_env.guards
                torch._check(size >= varying.scale * bounds.min + varying.offset)
                if bounds.max is not None:
                    torch._check(size <= varying.scale * bounds.max + varying.offset)
                torch._check(size == first.setdefault(varying, size))


def _fields_of(value: Any, holdings: Holdings) -> dict[str, Any]:
    """The attributes of a plain object that the call made, such as a KV cache, or else nothing."""
    if isinstance(value, (Tensor, *SYMBOLIC)) or callable(value) or id(value) in holdings.paths:
        return {}
    return {name: it for name, it in getattr(value, "__dict__", {}).items() if not callable(it)}
