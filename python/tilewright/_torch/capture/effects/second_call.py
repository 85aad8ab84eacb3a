"""Refuses a model whose call leaves changes that would alter the next call.

The model is traced twice in a row, as eager would run it. The library would instead repeat the
first trace on the state that it carries. Eager's second call and that repetition must give the same
results by the same ops, and leave the same state. By induction, all later calls then agree too.
"""

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from typing import Any

from torch import Tensor
from torch.fx import Node

from tilewright._tensor.origins import Origin, report
from tilewright._torch.capture.effects import Effects
from tilewright._torch.capture.effects.leaves import Leaf
from tilewright._torch.capture.effects.numbering import Numbering
from tilewright._torch.capture.effects.snapshot import is_same, is_tensor
from tilewright._torch.capture.effects.trial import (
    TrialCall,
    run_in_a_trace,
    trial_call,
    trial_watcher,
)
from tilewright._torch.capture.introspection.contents import MISSING
from tilewright._torch.capture.subject import Subject

_ADVICE = (
    "A library carries only tensors of a fixed shape and type from call to call. "
    "Start it as such a tensor, or make it an argument and a result."
)


def require_repeatable(
    subject: Subject, state: Collection[int], early: Sequence[Tensor], late: Sequence[Tensor]
) -> set[Origin]:
    """Raises AlgorithmError at the lines that make the calls differ. `early` and `late` are the
    arguments of the two calls. If their sizes differ, the model may cache different values in each.
    `state` has the positions of the held tensors that the library carries.

    Returns the lines that leave a new value at every call, which the model itself never reads.
    """
    calls = _Calls(subject, state, early, late)
    run_in_a_trace(calls.trace, subject.origin)
    if blamed := calls.blamed():
        problems: dict[Origin, str] = {}
        for leaf in [it for it in blamed if is_tensor(it.value)] or blamed:
            change = leaf.change
            name = change.place.path_of(change.key) if change else leaf.name
            text = f"the model changes {name}, and its next call would differ. {_ADVICE}"
            problems.setdefault(calls.effects.line_of(leaf), text)
        raise report(subject.name, list(problems.items()))
    return calls.accumulating


class _Calls:
    def __init__(
        self,
        subject: Subject,
        state: Collection[int],
        early: Sequence[Tensor],
        late: Sequence[Tensor],
    ) -> None:
        self._subject, self._state, self._early, self._late = subject, state, early, late
        self._first: TrialCall | None = None
        self._second: TrialCall | None = None
        self._fresh: TrialCall | None = None
        """A first call with the sizes of the second, which is what the library repeats."""
        self._carried: dict[int, Node] = {}
        """For each held tensor that the first call replaced, by its position, the new tensor's
        node.
        """
        self._suspects: list[Leaf] = []
        self.accumulating: set[Origin] = set()

    def trace(self) -> None:
        subject = self._subject
        with Effects(subject, trial_watcher(subject)) as self.effects:
            effects, node_of = self.effects, self.effects.watcher.node_of
            self._first = trial_call(effects, self._early)
            effects.find_state()
            self._carried = {n: node_of(it) for n, it in effects.state.items() if n in self._state}
            changed = [it for it in effects.after.values() if it.change]
            self._suspects = effects.leftovers_read() or changed
            with suppress(Exception):
                self._second = trial_call(effects, self._late)
        if self._late is self._early:
            self._fresh = self._first
        else:
            with Effects(subject, trial_watcher(subject)) as effects:
                self._fresh = trial_call(effects, self._late)

    def blamed(self) -> list[Leaf]:
        """The changes that make the second call differ from what the library would do."""
        first, second, fresh = self._first, self._second, self._fresh
        if first is None or fresh is None:
            if self._late is self._early:
                raise self._subject.origin.error(
                    "the model failed when it was traced again. Its call changes something that "
                    "the importer cannot see, such as a file."
                )
            return []
        if second is None:
            return self._suspects
        eager, library = self._numberings(first, second, fresh)

        def agree(ours: Any, theirs: Any) -> bool:
            if isinstance(ours, Node) and isinstance(theirs, Node):
                return library.read(ours) == eager.read(theirs)
            return is_same(ours, theirs)

        unsettled = []
        for path in fresh.after | second.after if self._late is self._early else ():
            ours, theirs = fresh.after.get(path), second.after.get(path)
            # Globals that only the second call names were not among the first one's leaves.
            changed = (it for it in (theirs, ours) if it and it.change)
            leaf = next(changed, fresh.before.get(path))
            is_equal = agree(getattr(ours, "value", MISSING), getattr(theirs, "value", MISSING))
            if leaf is None or is_equal:
                continue
            if self.effects.is_never_read(leaf.change):
                self.accumulating.add(self.effects.line_of(leaf))
            else:
                unsettled.append(leaf)
        is_same_result = len(fresh.results) == len(second.results) and all(
            map(agree, fresh.results, second.results)
        )
        if is_same_result and not unsettled:
            return []
        lines = set(map(self.effects.line_of, unsettled))
        causes = [it for it in self._suspects if self.effects.line_of(it) in lines]
        return causes or self._suspects or unsettled

    def _numberings(
        self, first: TrialCall, second: TrialCall, fresh: TrialCall
    ) -> tuple[Numbering, Numbering]:
        known: dict[Hashable, int] = {}
        eager, library = (Numbering(self.effects.watcher.root, known) for _ in range(2))
        for numbering, nodes, kind in [
            (eager, first.held, "held"),
            (eager, first.inputs, "earlier input"),
            (eager, second.inputs, "input"),
            (library, fresh.inputs, "input"),
        ]:
            for n, node in enumerate(nodes):
                numbering.name(node, (kind, n))
        eager.run(first.nodes)
        for n, node in enumerate(fresh.held):
            library.assign(node, eager.read(self._carried.get(n, first.held[n])))
        eager.run(second.nodes)
        library.run(fresh.nodes)
        return eager, library
