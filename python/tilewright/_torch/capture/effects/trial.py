"""Trial calls, which are traced only to be compared with each other and are then undone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from tilewright._tensor.origins import Origin
from tilewright._torch.capture.effects import Effects
from tilewright._torch.capture.effects.leaves import Leaf, Path
from tilewright._torch.capture.effects.snapshot import is_tensor
from tilewright._torch.capture.introspection.contents import contents
from tilewright._torch.capture.settings import exported, exporting
from tilewright._torch.capture.subject import Subject
from tilewright._torch.capture.tracing import Watcher
from tilewright._torch.trees import described


@dataclass
class TrialCall:
    """What one call was given and what it left, with a graph node in place of each tensor."""

    inputs: list[Node]
    held: list[Node]
    nodes: list[Node]
    results: list[Any]
    """What the caller sees: the result, and the arguments afterwards."""
    before: dict[Path, Leaf]
    after: dict[Path, Leaf]


class _Traced(BaseException):
    """Leaves torch.export before it rewrites the graph."""


def run_in_a_trace(work: Callable[[], None], origin: Origin) -> None:
    """Runs `work` with PyTorch recording. An exception only ends the work early, since trial calls
    may have sizes that the model rejects.
    """

    def traced(_: Any) -> None:
        with suppress(Exception):
            work()
        raise _Traced

    with exporting(origin), suppress(_Traced):
        exported(traced, [torch.empty(0)])


def trial_watcher(subject: Subject) -> Watcher:
    """A Watcher with a fresh stand-in for each tensor that the model holds."""
    return Watcher(subject, [subject.blank(it.tensor) for it in subject.holdings.tensors], None)


def trial_call(effects: Effects, examples: Sequence[Tensor]) -> TrialCall:
    """Calls the model on fresh tensors with the shapes and types of `examples`."""
    watcher, results = effects.watcher, list[Any]()

    def node(value: Any) -> Any:
        return watcher.node_of(watcher.current(value)) if is_tensor(value) else value

    def note(value: Any, path: Path) -> None:
        results.append(node(value) if is_tensor(value) else type(value))
        is_new = id(value) not in effects.snapshot.places
        if is_new and not is_tensor(value) and not callable(value):
            results.append(repr(described(contents(value), note)))

    inputs = [effects.subject.blank(each) for each in examples]
    given, held = (list(map(watcher.node_of, it)) for it in (inputs, watcher.stand_ins))
    start = len(watcher.graph.nodes)
    results.append(repr(described((effects.call(inputs), inputs), note)))
    effects.read()
    after = {path: it._replace(value=node(it.value)) for path, it in effects.after.items()}
    return TrialCall(given, held, [*watcher.graph.nodes][start:], results, effects.before, after)
