"""Finds the nodes of a functional graph that gradients flow through."""

import operator
from collections.abc import Collection, Iterable
from typing import NamedTuple

import torch
from torch.fx import Graph, Node

from tilewright._torch.autograd import marks
from tilewright._torch.autograd.own_backward import OwnBackward
from tilewright._torch.compile.nodes import tensors_in

aten = torch.ops.aten
BATCH_NORM = aten._native_batch_norm_legit_functional.default
_WITH_SIDE_RESULTS = (BATCH_NORM, aten.rrelu_with_noise_functional.default)
"""Only the first result of these has a gradient. The others go to tensors that the op changes."""


class Flow(NamedTuple):
    reached: set[Node]
    """The nodes whose results require a gradient."""
    active: set[Node]
    """Those of them that can get one, since a result of the graph depends on them."""


def reached_from(sources: Iterable[Node], nodes: Iterable[Node]) -> set[Node]:
    """The sources, and those of `nodes` that depend on them differentiably."""
    reached = {*sources}
    for node in nodes:
        if not reached.isdisjoint(_differentiable_operands(node)):
            reached.add(node)
    return reached


def leading_to(sinks: Iterable[Node], among: Collection[Node]) -> set[Node]:
    """The nodes of `among` that get a gradient when the sinks do, by a path within `among`."""
    found: set[Node] = set()
    pending = [*sinks]
    while pending:
        if (node := pending.pop()) in among and node not in found:
            found.add(node)
            pending += _differentiable_operands(node)
    return found


def _differentiable_operands(node: Node) -> list[Node]:
    dtypes = [example.dtype for example in tensors_in([node])]
    if node.target is aten.detach.default or not any(
        it.is_floating_point or it.is_complex for it in dtypes
    ):
        return []
    if node.target is marks.differentiated_as:
        return [node.args[1]]
    if isinstance(node.target, OwnBackward):
        return list(node.args[1])
    if node.target is operator.getitem and node.args[0].target in _WITH_SIDE_RESULTS:
        return [] if node.args[1] else [node.args[0]]
    return list(node.all_input_nodes)


def read_by_backward(graph: Graph, active: Collection[Node]) -> set[Node]:
    """The nodes whose values a backward through the `active` ones might read or compute again."""
    found = {*active}
    for node in reversed(graph.nodes):
        if node not in found:
            continue
        operands = node.all_input_nodes
        is_training = node.target is BATCH_NORM and node.args[5]
        # In training, only the new running statistics are computed from the old ones.
        if is_training and not any(user in found and user.args[1] >= 3 for user in node.users):
            operands = [it for it in node.args[:3] if it is not None]
        found.update(operands)
    return found
