"""Refuses to build two pipelines into one library if one reads what the other cannot hand it.

Pipelines share only tensors that keep their shape and type. After `self.pos = x.shape[1]` in
`prefill`, the pipeline of `decode` would still use the `pos` that it saw when it was imported.

So the two calls are traced in a row twice: once as eager runs them, and once with the writer's
unshared changes taken back in between, as the library runs them. The traces must agree.
"""

import collections
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor
from torch.fx import Node

from tilewright._tensor.origins import Origin
from tilewright._torch.capture.autocast import current_autocast
from tilewright._torch.capture.effects import Effects
from tilewright._torch.capture.effects.numbering import Numbering
from tilewright._torch.capture.effects.snapshot import ORDER, Place, Snapshot, is_same, is_tensor
from tilewright._torch.capture.effects.trial import (
    TrialCall,
    run_in_a_trace,
    trial_call,
    trial_watcher,
)
from tilewright._torch.capture.introspection.contents import CACHED, MISSING, is_named
from tilewright._torch.capture.module_state import Holdings
from tilewright.errors import BuildError


class _Write(NamedTuple):
    """A change that the library does not carry. It keeps no tensor of the trace alive."""

    place: Place
    key: Any
    names: set[str]
    line: Origin


class ImportedCall:
    """What a pipeline remembers of its import, so that a build can trace the call again."""

    def __init__(
        self, effects: Effects, examples: Sequence[Sequence[Tensor]], accumulating: set[Origin]
    ) -> None:
        """`examples` has the arguments at the example's sizes, and then at other dynamic sizes.
        `accumulating` has the lines that leave a new value at every call, as a counter does.
        """
        self.accumulating, self.stores = accumulating, effects.snapshot.writes.stores()
        subject, before = effects.subject, effects.before.values()
        self.subject = replace(subject, arguments=subject.arguments_with(examples[0]))
        self.examples, self.autocast = examples, current_autocast()
        self.places, self.reads = effects.snapshot.places, effects.snapshot.writes.reads()
        position = subject.holdings.position
        self.rebound = [it.name for it in before if position.get(id(it.value)) in effects.state]
        """The paths of the state that the call replaces, rather than changes in place."""
        changes = {id(it.change): it.change for it in effects.leftover_leaves() if it.change}
        self.writes = [
            _Write(it.place, it.key, it.names, it.line or subject.origin)
            for it in changes.values()
            if it.key is not CACHED and it.key is not ORDER
        ]

    def __reduce__(self) -> Any:
        return type(None), ()  # A pickled pipeline leaves the model's code behind.

    def __deepcopy__(self, memo: Any) -> "ImportedCall":
        return self

    def require_independent_of(self, writer: "ImportedCall") -> None:
        """Raises BuildError, with the writer's line, if this call would miss one of its writes."""
        pair = _Pair(writer, self)
        if missed := pair.missed_writes():
            excused = _Pair(self, writer).shared_caches(missed)
            for write in (it for it in missed if it.line not in excused):
                name = write.place.path_of(write.key) if is_named(write.key) else write.place.path
                raise BuildError(
                    f"{write.line}: {self.subject.name} uses '{name}', which {writer.subject.name} "
                    "assigns here. Pipelines share only tensors that keep their shape and type. "
                    "Make it such a tensor before the imports, or pass it as an argument."
                )


class _Pair:
    """A call of `writer`, followed by a call of `reader`."""

    def __init__(self, writer: ImportedCall, reader: ImportedCall) -> None:
        self._writer, self._reader = writer, reader
        owner = writer.subject.holdings.owner
        self._has_one_owner = bool(owner) and owner == reader.subject.holdings.owner
        self._numbers: dict[Hashable, int] = {}
        self._suspects = [
            write._replace(place=place)
            for write in (*writer.writes, *self._unnoticed_writes())
            if (place := self._find(write.place, reader.places))
            and (reader.reads.may_read(write.names) or reader.reads.uses_reflection)
            and (write.key in place.before or not place.is_namespace)
        ]
        """The writes that the reader may read, each with its place as the reader saw it."""

    def missed_writes(self) -> list[_Write]:
        """The writes without which the reader would compute something else."""
        counters = [it for it in self._suspects if it.line in self._writer.accumulating]
        if read := [it for it in counters if self._reader.reads.may_read(it.names)]:
            return read  # No trace of two calls would show a test such as `self.calls > 100`.
        for examples in self._writer.examples if self._suspects else ():
            eager = self._outcome(examples, [])
            if eager is None and examples is self._writer.examples[0]:
                return self._suspects
            if self._outcome(examples, self._suspects) == eager:
                continue
            by_line = collections.defaultdict(list)
            for write in self._suspects:
                by_line[write.line].append(write)
            needed = [it for it in by_line.values() if self._outcome(examples, it) != eager]
            return [*itertools.chain(*needed)] or self._suspects
        return []

    def shared_caches(self, opposite: list[_Write]) -> set[Origin]:
        """The lines among `opposite` that fill a cache for both calls, such as a rotary table that
        grows. A slice of the longer table is traced differently from a short table, so such a cache
        need only agree in this pair's order, in which it grows.
        """
        lines = {it.line for it in opposite} & {it.line for it in self._suspects}
        caches, examples = [it for it in self._suspects if it.line in lines], self._writer.examples
        eager = self._outcome(examples[0], []) if caches else None
        return lines if eager and self._outcome(examples[0], caches) == eager else set()

    def _unnoticed_writes(self) -> Iterator[_Write]:
        """Assigning the value that an attribute already has is no change at the writer's import.
        It matters all the same if the attribute had another value at the reader's import.
        """
        stores = self._writer.stores
        for place in self._writer.places.values() if stores else ():
            keys = [it for it in place.before if is_named(it) and it.name in stores]
            seen = self._find(place, self._reader.places) if keys else None
            for key in keys:
                values = place.before[key], (seen or place).before.get(key, MISSING)
                if not is_same(*values) and not all(map(is_tensor, values)):
                    yield _Write(place, key, {key.name}, stores[key.name])

    def _find(self, place: Place, places: dict[int, Place]) -> Place | None:
        """By path too, as the user may have replaced the object, say in a `reset` method."""
        if id(place.holder) in places or not self._has_one_owner or place.is_namespace:
            return places.get(id(place.holder))
        alike = (it for it in places.values() if type(it.holder) is type(place.holder))
        return next((it for it in alike if it.path == place.path), None)

    def _outcome(self, examples: Sequence[Tensor], lost: list[_Write]) -> list[Any] | None:
        """The value numbers of the reader's results and of the state, if the writes in `lost` do
        not reach the reader. None if either call fails.
        """
        writer, reader, calls = self._writer, self._reader, list[TrialCall]()
        roots = []

        def trace(take_back: Callable[[list[_Write]], None]) -> None:
            held = (it for call in (reader, writer) for it in call.subject.holdings.tensors)
            holdings = Holdings(reader.subject.model, [(it.name, it.tensor) for it in held])
            first, second = (replace(it.subject, holdings=holdings) for it in (writer, reader))
            watcher = trial_watcher(second)
            roots.append(watcher.root)
            with Effects(first, watcher) as effects:
                with writer.autocast():
                    calls.append(trial_call(effects, examples))
                take_back(lost)
                with Effects(second, watcher) as effects, reader.autocast():
                    calls.append(trial_call(effects, reader.examples[0]))

        with self._as_the_reader_saw() as take_back:
            run_in_a_trace(lambda: trace(take_back), reader.subject.origin)
        if len(calls) < 2:
            return None
        (first, second), numbering = calls, Numbering(roots[0], self._numbers)
        for n, node in enumerate((*first.held, *first.inputs, *second.inputs)):
            numbering.name(node, ("given", n))
        numbering.run((*first.nodes, *second.nodes))
        rebound = [it.value for it in second.after.values() if it.name in reader.rebound]
        values = (*second.results, *first.held, *rebound)
        return [numbering.read(it) if isinstance(it, Node) else it for it in values]

    @contextmanager
    def _as_the_reader_saw(self) -> Iterator[Callable[[list[_Write]], None]]:
        """Gives the suspects the values that they had at the reader's import, since the user may
        have run the model meanwhile. Yields a function that does so again for some of them.
        """
        snapshot = Snapshot()
        snapshot.add_model(self._reader.subject.model)
        live = {
            it.place: self._find(it.place, snapshot.places) or it.place for it in self._suspects
        }
        current = {seen: place.now() for seen, place in live.items()}

        def take_back(writes: list[_Write]) -> None:
            for write in writes:
                _restore(live[write.place], write.key, write.place.before)

        try:
            take_back(self._suspects)
            yield take_back
        finally:
            for write in self._suspects:
                _restore(live[write.place], write.key, current[write.place])


def _restore(place: Place, key: Any, contents: dict[Any, Any]) -> None:
    if not isinstance(place.holder, list | collections.deque) or type(key) is not int:
        if key in contents or key in place.now():
            place.put(key, contents.get(key, MISSING))
    elif key in contents and len(contents) == len(place.now()):
        place.put(key, contents[key])
    else:
        place.put_items(contents)
