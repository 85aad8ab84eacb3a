"""Identifiers for a pipeline, each used once."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


def identifier(text: str) -> str:
    """Makes any text an identifier: "layers.0.weight" gives "layers_0_weight"."""
    word = re.sub(r"[\W_]+", "_", text, flags=re.ASCII).strip("_") or "unnamed"
    return f"_{word}" if word[0].isdigit() else word


class Names:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._reserved: set[str] = set()
        self._axes: set[str] = set()
        self._counts: dict[str, int] = {}
        self._in_order: list[str] = []

    @contextmanager
    def noted_in(self, names: list[str]) -> Iterator[None]:
        """Appends to `names` what `fresh` gives out in this context."""
        first = len(self._in_order)
        yield
        names += self._in_order[first:]

    def fresh(self, wanted: str) -> str:
        """`wanted` as an identifier. If that is taken, the suffix _2, _3 and so on is added."""
        name = stem = identifier(wanted)
        while name in self._taken or name in self._axes:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        self._in_order.append(name)
        return name

    def reserve(self, wanted: str) -> str:
        """Like `fresh`, for a name that some tensor will `claim` later."""
        name = self.fresh(wanted)
        self._reserved.add(name)
        return name

    def claim(self, name: str) -> bool:
        """Whether the reserved name was still free. It is not free afterwards."""
        is_free = name in self._reserved
        self._reserved.discard(name)
        return is_free

    def axis(self, wanted: str) -> str:
        """A name for an axis. Several Funcs may use it for their axes, but nothing else may have
        it.
        """
        while wanted in self._taken:
            wanted += "_"
        self._axes.add(wanted)
        return wanted

    def prefix(self, wanted: str) -> str:
        """A prefix that no other name can start with, since no other has two
        underscores in a row.
        """
        return f"{self.fresh(wanted)}__"
