"""Finds what one call does to the model and its arguments, beside giving a result.

A library repeats the traced call, and carries only tensors of a fixed shape and type from one call
to the next. Those tensors are the state. Any other change, such as a cached table or a Python
counter, is a leftover. second_call.py refuses the leftovers that would alter the next call, and
siblings.py those that another pipeline of the library would miss.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from tilewright._tensor.origins import Origin
from tilewright._torch.capture.effects.in_place import InPlace
from tilewright._torch.capture.effects.leaves import Leaf, Path, leaves_of
from tilewright._torch.capture.effects.snapshot import Change, Place, Snapshot, is_same, is_tensor
from tilewright._torch.capture.introspection.bytecode import APPENDING, Reads
from tilewright._torch.capture.introspection.contents import BYTES, MISSING, Attribute, is_named
from tilewright._torch.capture.module_state import is_plain
from tilewright._torch.capture.subject import Subject
from tilewright._torch.capture.tracing import Watcher
from tilewright._torch.trees import parts_of


class TraceAgain(BaseException):
    """Asks for another trace, because some state was not an input of this one (`unheld`), or shared
    its input with another attribute (`shared`). It is not an Exception, so that no handler on the
    way treats it as a failure.
    """

    def __init__(self, unheld: list[tuple[str, Tensor]], shared: list[Leaf]) -> None:
        self.unheld, self.shared = unheld, shared

    @contextmanager
    def with_own_tensors(self) -> Iterator[None]:
        """Gives each attribute its own copy of a tensor that it shares, as after `h = c
        = zeros`.
        """
        undo = []
        try:
            for leaf in self.shared:
                assert leaf.place is not None
                old = leaf.place.now().get(leaf.keys[0], MISSING)
                copy = leaf.value.detach().clone().requires_grad_(leaf.value.requires_grad)
                new = _with_item(old, leaf.keys[1:], copy)
                leaf.place.put(leaf.keys[0], new)
                undo.append((leaf.place, leaf.keys[0], old, new))
            yield
        finally:
            for place, key, old, new in reversed(undo):
                if place.now().get(key) is new:
                    place.put(key, old)


class Effects:
    """A context for calling the model, which records the call's changes and undoes them at exit."""

    def __init__(self, subject: Subject, watcher: Watcher) -> None:
        self.subject, self._holdings, self._origin = subject, subject.holdings, subject.origin
        self.watcher = watcher
        self.snapshot = Snapshot()
        self.snapshot.add_model(subject.model)
        self._arguments: dict[int, str] = {}
        self._default_dtype = torch.get_default_dtype()
        self._reads = Reads((), uses_reflection=False)
        self.changes: list[Change] = []
        self.before: dict[Path, Leaf] = {}
        self.after: dict[Path, Leaf] = {}
        self.state: dict[int, Tensor] = {}
        """For each held tensor that the call replaced, by its position, the new tensor."""
        self.leftovers: list[Path] = []
        """The paths at which the model has changed in any other way."""

    def __enter__(self) -> "Effects":
        return self

    def __exit__(self, *error: object) -> None:
        self.snapshot.undo()

    def call(self, inputs: Sequence[Tensor]) -> Any:
        """Calls the model, with `inputs` in the places of the examples' tensors."""
        arguments = self.subject.arguments_with(inputs)
        for name, value in arguments.items():
            self._add_argument(name, value)
        return self.watcher.run(lambda: self.subject.call(arguments), self.snapshot.writes)

    def read(self) -> None:
        """Fills `changes`. If anything has changed, it also fills `before` and `after`."""
        self.changes, self._reads = self.snapshot.changes(), self.snapshot.writes.reads()
        if self.changes or self.watcher.replaced or self.before:
            self.before = leaves_of(self.snapshot, ())
            self.after = leaves_of(self.snapshot, self.changes)

    def settle(self, inputs: Mapping[str, Tensor]) -> bool:
        """Finds the state, and refuses the effects that no library can repeat. Returns True if the
        next call is certain to do the same, so that it need not be traced. Raises AlgorithmError or
        TraceAgain.
        """
        self.read()
        self._refuse_what_cannot_repeat(inputs)
        written = InPlace(self.subject, self.watcher)
        self._require_own_inputs(self.find_state(), written)
        written.refuse_overlaps(list(self.state.values()), self._arrays_read())
        only_rebinds = all(isinstance(it.new, Tensor | tuple) for it in self.changes)
        return only_rebinds and not self.leftovers and not (self.state and written.held)

    def find_state(self) -> dict[Path, Tensor]:
        """Fills `state` and `leftovers`. Returns the new tensors that are missing from `state` only
        because the old tensor is not held, or is still held under another path.
        """
        rebound, position = self._rebound(), self._holdings.position
        successors: dict[int | None, set[int]] = defaultdict(set)
        for path, leaf in self.before.items():
            successors[position.get(id(leaf.value))].add(id(rebound.get(path)))
        for path in list(rebound):
            n = position.get(id(self.before[path].value))
            if n is not None and len(successors[n]) == 1:
                self.state[n] = rebound.pop(path)
        self.leftovers += rebound
        return rebound

    def leftover_leaves(self) -> list[Leaf]:
        return [self.after.get(path) or self._removed(path) for path in self.leftovers]

    def leftovers_read(self) -> list[Leaf]:
        """The leftovers that a later call may read."""
        return [it for it in self.leftover_leaves() if not self.is_never_read(it.change)]

    def forgotten(self) -> list[Leaf]:
        """The leftovers that are tensors, and that the call never reads."""
        leaves = (it for it in self.leftover_leaves() if isinstance(it.value, Tensor))
        return [it for it in leaves if not it.change or self.is_never_read(it.change)]

    def line_of(self, leaf: Leaf) -> Origin:
        """The user's line that changed the leaf, or else the line of the import."""
        replaced = self.watcher.replaced.get(id(leaf.value))
        return (leaf.change and leaf.change.line) or (replaced and replaced.line) or self._origin

    def is_never_read(self, change: Change | None) -> bool:
        """Whether the call only writes what it changed, as with a count of calls or a log."""
        writes = self.snapshot.writes
        if change is None or self._reads.may_read(change.names):
            return False
        if change.key is BYTES:  # A view or a tensor may read the array's memory under any name.
            return False
        names = change.names - {""}
        if not is_named(change.key) and writes.writing_into(names):
            return True
        return any(map(writes.storing, names)) or bool(writes.naming(names, APPENDING))

    def _arrays_read(self) -> list[Place]:
        arrays = (it for it in self.snapshot.places.values() if type(it.holder) is np.ndarray)
        return [it for it in arrays if self._reads.may_read(it.names)]

    def _removed(self, path: Path) -> Leaf:
        """The leaf that was at `path`, with the change that removed it or one of its parents."""
        old = self.before[path]
        ways = [
            (it.place, it.keys[:1])
            for n in range(len(path))
            if (it := self.before.get(path[: n + 1]))
        ]
        causes = (it for it in self.changes if (it.place, (it.key,)) in ways)
        return old._replace(change=next(causes, None))

    def _add_argument(self, name: str, value: Any) -> None:
        for key, part in (parts_of(value) or {}).items():
            self._add_argument(f"{name}.{key}", part)
        if parts_of(value) is not None:
            self._arguments[id(value)] = name
            self.snapshot.add(name, value, {name.rpartition(".")[2]})

    def _refuse_what_cannot_repeat(self, inputs: Mapping[str, Tensor]) -> None:
        for change in self.changes:
            line = change.line or self._origin
            if name := self._arguments.get(id(change.place.holder)):
                raise line.error(
                    f"the model changes the {type(change.place.holder).__name__} {name}, which is "
                    "an argument. Change its tensors in place, as with copy_, or return a new one."
                )
        for place, drawn_at in self.snapshot.draws():
            raise (drawn_at or self._origin).error(
                f"the model draws from {place.path}, but a library would repeat the first draw at "
                "every call. Draw outside the model, and pass a tensor."
            )
        for name, tensor in inputs.items():
            if replaced := self.watcher.replaced.get(id(tensor)):
                raise replaced.line.error(
                    f"the model assigns to the .data of its argument {name}. Use copy_."
                )
        if (dtype := torch.get_default_dtype()) != self._default_dtype:
            torch.set_default_dtype(self._default_dtype)
            raise (*self.snapshot.writes.naming({"set_default_dtype"}), self._origin)[0].error(
                f"the model leaves PyTorch's default type at {dtype}. Set it before the import."
            )

    def _rebound(self) -> dict[Path, Tensor]:
        """Fills `leftovers`, and gives the tensors that replace one of the same shape and type."""
        rebound, current = dict[Path, Tensor](), self.watcher.current
        for path in self.before | self.after:
            old, new = (
                it[path].value if path in it else MISSING for it in (self.before, self.after)
            )
            if is_tensor(old) and is_tensor(new) and type(old) is not FakeTensor:
                if current(new) is self.watcher.stand_in(old):
                    continue
                if _is_alike(old, current(new)):
                    rebound |= {} if self._is_derived(path) else {path: current(new)}
                    continue
                new = current(new)
            if not is_same(old, new):
                self.leftovers.append(path)
        return rebound

    def _require_own_inputs(self, rebound: dict[Path, Tensor], written: InPlace) -> None:
        """Raises TraceAgain unless each tensor that changes is an input of the trace, and is
        replaced by the same new tensor wherever the model holds it.
        """
        position, olds = self._holdings.position, [self.before[path] for path in rebound]
        needed = [
            *(it.value for it in olds),
            *(it for it in (*rebound.values(), *self.state.values()) if type(it) is not FakeTensor),
            *written.unheld(self.snapshot),
        ]
        places = self.snapshot.places
        unheld = {
            id(it): (places[id(it)].path if id(it) in places else "constant", it)
            for it in needed
            if id(it) not in position
        }
        held = (it for it in olds if it.place and id(it.value) in position)
        shared = [it for it in held if position[id(it.value)] not in written.held]
        shared += self._inherited()
        if unheld or shared:
            raise TraceAgain(list(unheld.values()), shared)

    def _is_derived(self, path: Path) -> bool:
        """Whether PyTorch recomputes the tensor before each use, as weight_norm does. It is no
        state.
        """
        change = self.after[path].change
        is_pytorchs = (
            change is not None
            and isinstance(change.key, Attribute)
            and (self.snapshot.writes.of_object(change.place.holder, change.key.name) == [None])
        )
        old = self.watcher.stand_in(self.before[path].value)
        return is_pytorchs and id(old) not in self.watcher.used

    def _inherited(self) -> list[Leaf]:
        """The class attributes that an instance has just shadowed with a tensor of its own."""
        found = []
        for place, key, old, new, _ in self.changes:
            if old is MISSING and isinstance(key, Attribute) and is_tensor(new):
                first = getattr(type(place.holder), key.name, None)
                if is_tensor(first) and _is_alike(first, new):
                    found.append(Leaf(first, place.path_of(key), None, place, (key,)))
        return found


def _is_alike(old: Tensor, new: Tensor) -> bool:
    if not is_plain(old) or not (type(new) is FakeTensor or is_plain(new)):
        return False
    is_comparable = old.dtype == new.dtype and old.dim() == new.dim()
    return is_comparable and bool(statically_known_true(sym_eq(tuple(old.shape), tuple(new.shape))))


def _with_item(old: Any, keys: Path, item: Any) -> Any:
    """A copy of nested tuples with one item replaced."""
    if not keys:
        return item
    items = [_with_item(it, keys[1:], item) if n == keys[0] else it for n, it in enumerate(old)]
    return type(old)(*items) if hasattr(old, "_fields") else type(old)(items)
