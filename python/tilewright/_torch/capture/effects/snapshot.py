"""Records all the Python state that a call can reach, to find the call's changes and undo them."""

import collections
import random
import types
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from tilewright._library.roots import roots_of
from tilewright._tensor.origins import Origin
from tilewright._torch.capture.introspection.contents import (
    ATOMS,
    BYTES,
    CACHED,
    MISSING,
    MOST_ITEMS,
    PROGRESS,
    VALUE,
    Attribute,
    contents,
    holds_fakes,
    is_named,
    is_standard,
    joined,
    put,
)
from tilewright._torch.capture.introspection.writes import Writes

ORDER = Attribute("", "order")
"""The key of a change to the order of a dict."""


@dataclass(eq=False)
class Place:
    """A Python object, and its `contents` before the call."""

    holder: Any
    path: str
    before: dict[Any, Any]
    names: set[str] = field(default_factory=set)
    """The names of the attributes and variables that refer to the object. A container's item has
    the container's names, and also "".
    """
    is_namespace: bool = False
    """Whether `holder` is a Python module's globals. Only those that the code names are watched."""

    def now(self) -> dict[Any, Any]:
        if self.is_namespace:
            return {key: self.holder.get(key.name, MISSING) for key in self.before}
        return contents(self.holder)

    def put(self, key: Any, value: Any) -> None:
        put(self.holder, key.name if self.is_namespace else key, value)

    def put_items(self, contents: dict[Any, Any]) -> None:
        """Replaces all items of a list or a deque."""
        base: Any = list if isinstance(self.holder, list) else collections.deque
        base.clear(self.holder)
        base.extend(self.holder, [it for key, it in contents.items() if type(key) is int])

    def path_of(self, key: Any) -> str:
        return joined(self.path, key)


class Change(NamedTuple):
    place: Place
    key: Any
    old: Any
    new: Any
    line: Origin | None

    @property
    def names(self) -> set[str]:
        """The names under which code can refer to the value that changed."""
        return {self.key.name} if is_named(self.key) else self.place.names


class Snapshot:
    def __init__(self) -> None:
        self.places: dict[int, Place] = {}
        self.roots: list[tuple[str, Any]] = []
        """Where paths start. A module's globals are added just before code that names them runs."""
        self.writes = Writes(self._add_globals, self._importing)
        self.add("Python's random generator", vars(random)["_inst"], {"random"})
        self.add("NumPy's random generator", np.random.mtrand._rand, {"random"})

    def add(self, path: str, value: Any, names: set[str] | None = None) -> None:
        pending = collections.deque([(path, value, names or {path})])
        while pending:
            path, value, names = pending.popleft()
            if type(value) in ATOMS or value is MISSING:
                continue
            is_new = id(value) not in self.places
            if is_new:
                self.places[id(value)] = Place(value, path, contents(value))
            place = self.places[id(value)]
            has_new_names, place.names = not names <= place.names, place.names | names
            is_open = has_new_names and len(place.before) <= MOST_ITEMS
            for key, part in place.before.items() if is_open else ():
                if not is_named(key):  # An item is known by every name of its container.
                    its = names if isinstance(key, Attribute) else {"", *names}
                    pending.append((place.path_of(key), part, its))
                elif is_new:
                    pending.append((place.path_of(key), part, {key.name}))
            if is_new and not issubclass(type(value), type):
                self._add_class(type(value))

    def add_model(self, model: Any) -> None:
        for path, root in roots_of(model):  # These come first, so that paths are the weights' keys.
            self.add(path, root)
        self.roots.append(("", model))
        self.add("", model)

    def changes(self) -> list[Change]:
        """The changes that this thread has made. Those of other threads are left out."""
        found, signs = [], dict[Any, list[Origin | None]]()
        for place, key, old, new in self._differences():
            change = Change(place, key, old, new, None)
            kind = place, key if isinstance(key, Attribute) else old is MISSING
            if kind not in signs:
                signs[kind] = self._lines_that_write(change)
            if signs[kind] or self.writes.is_alone or holds_fakes(new, self.places):
                lines = [*filter(None, signs[kind])] or self.writes.naming(change.names - {""})
                caller = is_named(key) and self.writes.callers.get((id(place.holder), key.name))
                found.append(change._replace(line=caller or next(iter(lines), None)))
        return found

    def draws(self) -> Iterator[tuple[Place, Origin | None]]:
        """The iterators and random generators that this thread has advanced, which cannot be
        undone.
        """
        for place in self.places.values():
            if PROGRESS not in place.before:
                continue
            writes, names = self.writes, place.names - {""}
            lines: list[Origin | None] = [*writes.advancing(names)]
            if place.now() != place.before and not writes.naming(names, {"seed"}):
                is_pythons = isinstance(place.holder, random.Random)  # The profiler sees its draws.
                lines += writes.of_object(place.holder) if is_pythons else writes.naming(names)
                lines += [None] * writes.is_alone
            if lines:
                yield place, lines[0]

    def undo(self) -> None:
        """Takes back this thread's changes, so that no tensor of the trace stays in the model."""
        by_place = collections.defaultdict(list)
        for change in self.changes():
            by_place[change.place].append(change)
        for place, changes in by_place.items():
            is_sequence = isinstance(place.holder, list | collections.deque)
            if is_sequence and any(type(it.key) is int for it in changes):
                self._undo_items(place)
            for change in changes:
                if change.key is not ORDER and not (is_sequence and type(change.key) is int):
                    place.put(change.key, change.old)
            if isinstance(place.holder, dict) and _is_reordered(place.before, now := place.now()):
                for key in (it for it in place.before if it in now and type(it) is not Attribute):
                    place.put(key, MISSING)
                    place.put(key, now[key])

    def _add_class(self, kind: type) -> None:
        if id(kind) not in self.places:
            self.add(kind.__name__, kind)
            if self.places[id(kind)].before:
                self.roots.append((kind.__name__, kind))

    def _add_globals(self, frame: types.FrameType) -> None:
        """Watches the globals that the frame's code names, also through a module:
        `settings.scale`.
        """
        names, pending = frame.f_code.co_names, [frame.f_globals]
        for namespace in pending:
            if id(namespace) not in self.places or not self.places[id(namespace)].is_namespace:
                self.places[id(namespace)] = Place(namespace, "", {}, {"globals"}, True)
                self.roots.append(("", namespace))
            before = self.places[id(namespace)].before
            for name in names:
                value = namespace.get(name, MISSING)
                if Attribute(name) not in before:
                    before[Attribute(name)] = value
                    self.add(name, value)
                is_module = issubclass(type(value), types.ModuleType)
                if (
                    is_module
                    and _is_the_users(value)
                    and all(vars(value) is not it for it in pending)
                ):
                    pending.append(vars(value))

    @contextmanager
    def _importing(self) -> Iterator[None]:
        """Accepts the changes that a Python module makes while it loads, since it loads
        only once.
        """
        earlier = {(place, key) for place, key, _, _ in self._differences()}
        yield
        for place, key, _, new in self._differences():
            if (place, key) not in earlier and key is not ORDER:
                place.before[key] = new
                if new is MISSING and not place.is_namespace:
                    del place.before[key]

    def _differences(self) -> list[tuple[Place, Any, Any, Any]]:
        found = []
        for place in list(self.places.values()):
            before, now = place.before, place.now()
            for key in before | now:
                old, new = before.get(key, MISSING), now.get(key, MISSING)
                if key is not PROGRESS and not is_same(old, new):
                    found.append((place, key, old, new))
            if isinstance(place.holder, dict) and _is_reordered(before, now):
                found.append((place, ORDER, None, repr(list(map(hash, now)))))
        return found

    def _lines_that_write(self, change: Change) -> list[Origin | None]:
        """The lines that this thread ran and that can have made the change."""
        writes, holder, key = self.writes, change.place.holder, change.key
        names = change.place.names - {""}
        if key is BYTES or key is CACHED or key is VALUE:  # C code writes these unobserved.
            return [*writes.of_object(holder), *writes.naming(names)]
        if not isinstance(key, Attribute) or key is ORDER:
            is_filled_by_reading = isinstance(holder, collections.defaultdict)
            by_name = writes.naming if is_filled_by_reading and change.old is MISSING else None
            lines = [*writes.of_object(holder), *(by_name or writes.writing_into)(names)]
            is_an_item = "" in change.place.names  # A loop may have reached it under any name.
            return lines or [*(writes.writing_near(names) if is_an_item else ())]
        if isinstance(holder, nn.Module):
            stores = writes.of_object(holder, key.name)
        else:
            stores = [line for name in change.names for line in writes.storing(name)]
        return [*stores, *writes.reflecting(holder, names), *writes.of_object(holder, "")]

    def _undo_items(self, place: Place) -> None:
        holder, added = place.holder, self.writes.appended.get(id(place.holder))
        items = [it for key, it in place.before.items() if type(key) is int]
        if added and not self.writes.is_alone and all(map(is_same, items, list(holder))):
            for item in added:  # Another thread may have appended too.
                later = reversed(range(len(items), len(holder)))
                if (n := next((n for n in later if holder[n] is item), None)) is not None:
                    del holder[n]
            if not any(holds_fakes(it, self.places) for it in list(holder)):
                return
        place.put_items(place.before)


def is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b) or type(a) not in ATOMS:
        return a is b
    return bool(repr(a) == repr(b) if type(a) is float else a == b)  # repr handles NaN and -0.0.


def is_tensor(value: Any) -> bool:
    return issubclass(type(value), Tensor)


def _is_reordered(before: dict[Any, Any], now: dict[Any, Any]) -> bool:
    return [it for it in before if it in now] != [it for it in now if it in before]


def _is_the_users(module: types.ModuleType) -> bool:
    name = str(vars(module).get("__name__"))
    return not is_standard(name) and name.partition(".")[0] not in ("torch", "numpy", "tilewright")
