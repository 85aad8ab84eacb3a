"""Arguments that share memory, of which the graph changes one.

A functional graph takes its arguments to be apart. So views of one tensor are traced as that
tensor, from which the trace takes the views again.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from tilewright._torch.capture.memory import Elements, storage_of


class _View(NamedTuple):
    position: int
    first: int
    """The position of the first argument of its group, where the base is passed."""
    geometry: tuple[Any, ...]
    base_geometry: tuple[Any, ...]
    is_of_the_base: bool
    """Whether autograd knows it as a view of that base, and has a gradient for both or neither."""


class Aliases(NamedTuple):
    """Equal for two calls that the same graph can serve. With no views, it changes nothing."""

    views: tuple[_View, ...] = ()

    def merged(self, arguments: Sequence[Any]) -> list[Any]:
        """Puts each group's base in place of its first argument, and None in the others' places."""
        merged = list(arguments)
        for view in self.views:
            is_first = view.position == view.first
            merged[view.position] = _base_of(arguments[view.position]) if is_first else None
        return merged

    def separated(self, merged: Sequence[Any]) -> list[Any]:
        arguments = list(merged)
        for view in self.views:
            arguments[view.position] = merged[view.first].as_strided(*view.geometry)
        return arguments


def aliases_among(arguments: Sequence[Any], changed: Sequence[int]) -> Aliases:
    """`changed` has the positions of the arguments that the graph changes."""
    by_storage = defaultdict(list)
    for n, argument in enumerate(arguments):
        if isinstance(argument, Tensor):
            by_storage[storage_of(argument)].append(n)

    def overlap(m: int, n: int) -> bool:
        return m != n and Elements(arguments[m]).overlap(Elements(arguments[n]))

    groups = [
        group
        for group in by_storage.values()
        if len(group) > 1 and any(overlap(m, n) for m in group if m in changed for n in group)
    ]
    return Aliases(tuple(_view(arguments, n, group[0]) for group in groups for n in group))


def _view(arguments: Sequence[Any], position: int, first: int) -> _View:
    x, base = arguments[position], _base_of(arguments[first])
    has_history = x is base or x.grad_fn is not None
    fits = _base_of(x) is base and x.dtype == base.dtype and (has_history or not base.requires_grad)
    is_of_the_base = fits and x.requires_grad == base.requires_grad
    return _View(position, first, _geometry_of(x), _geometry_of(base), is_of_the_base)


def _base_of(x: Tensor) -> Tensor:
    return x if x._base is None else x._base


def _geometry_of(x: Tensor) -> tuple[Any, ...]:
    return tuple(x.shape), x.stride(), x.storage_offset()
