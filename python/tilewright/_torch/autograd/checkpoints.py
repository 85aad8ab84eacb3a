"""Activation checkpointing: the nodes whose results the backward must compute again."""

import itertools
import operator
from collections.abc import Iterator
from contextlib import contextmanager

from torch.fx import Graph, Node

_KEY = "tilewright_checkpoint"
"""A key in a node's custom metadata: the number of the outermost checkpoint that the node is in."""
_NUMBERS = itertools.count()


@contextmanager
def checkpointed(graph: Graph) -> Iterator[None]:
    """Marks the nodes that a trace adds to `graph` in this context."""
    last = next(iter(reversed(graph.nodes)), None)
    yield
    mark = {_KEY: next(_NUMBERS)}
    for node in itertools.takewhile(lambda it: it is not last, reversed(graph.nodes)):
        node.meta["custom"] = {**node.meta.get("custom", {}), **mark}


def is_recomputed(node: Node) -> bool:
    """Whether the node is in a checkpoint, and is not one of its results."""
    number = _checkpoint_of(node)

    def stays_inside(user: Node) -> bool:
        is_view = user.target is operator.getitem or getattr(user.target, "is_view", False)
        return _checkpoint_of(user) == number and (not is_view or is_recomputed(user))

    return number is not None and all(map(stays_inside, node.users))


def _checkpoint_of(node: Node) -> int | None:
    number: int | None = node.meta.get("custom", {}).get(_KEY)
    return number
