"""Makes a functional graph change its arguments in place again, once all else is computed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Graph, Node

from tilewright._torch.compile.flow import Flow, read_by_backward
from tilewright._torch.compile.nodes import is_getitem


class Change(NamedTuple):
    argument: Node
    new: Node


def _snapshot(x: Tensor) -> Tensor:
    return x.clone()


def _unversioned(x: Tensor) -> Tensor:
    """Autograd may save this alias, and will not mind that `x` changes afterwards."""
    return x.data


def _overwrite(arguments: list[Tensor], values: list[Tensor]) -> None:
    """One launch copies many small tensors, such as the running statistics of all batch norms."""
    with torch.no_grad():
        torch._foreach_copy_(arguments, values)


def _overwrite_with_history(arguments: list[Tensor], values: list[Tensor]) -> None:
    for x, value in zip(arguments, values, strict=True):
        x.copy_(value)


BOOKKEEPING = (_snapshot, _unversioned, _overwrite, _overwrite_with_history)
"""The targets of the nodes that `write_back` adds. PyTorch runs them, which needs no warning."""


def write_back(graph: Graph, changes: Sequence[Change], flow: Flow) -> None:
    """Adds the copies into the arguments. An argument whose old value a backward may need is first
    cloned. `flow` is kept up to date.
    """
    output, needed = graph.output_node(), read_by_backward(graph, flow.active)
    first_step = next(node for node in graph.nodes if node.op != "placeholder")
    for argument, _ in changes:
        with graph.inserting_before(first_step):
            copy = graph.call_function(
                _snapshot if argument in needed else _unversioned, (argument,)
            )
        argument.replace_all_uses_with(copy, lambda user, copy=copy: user is not copy)
        copy.meta = argument.meta.copy()
        for nodes in (it for it in flow if argument in it):
            nodes.add(copy)
    groups = defaultdict(list)
    for change in changes:
        example = change.argument.meta["val"]
        groups[change.new in flow.active, example.dtype, example.device].append(change)
    with graph.inserting_before(output):
        for (has_history, *_), group in groups.items():
            copies = tuple(map(list, zip(*group, strict=True)))
            if has_history:
                flow.active.add(graph.call_function(_overwrite_with_history, copies))
            else:
                graph.call_function(_overwrite, copies)
        arguments = {_undetached(change.new): change.argument for change in changes}
        output.args = (tuple(_viewing(arguments, result) for result in output.args[0]),)


def _undetached(node: Node) -> Node:
    return node.args[0] if node.target is torch.ops.aten.detach.default else node


def _viewing(arguments: dict[Node, Node], result: Any) -> Any:
    """If the result is a view of an argument's new value, returns that view of the argument."""
    if not isinstance(result, Node):
        return result
    if result in arguments:
        return arguments[result]
    if not (is_getitem(result) or getattr(result.target, "is_view", False)):
        return result
    base = _viewing(arguments, result.args[0])
    if base is result.args[0]:
        return result
    return result.graph.node_copy(result, lambda it: base if it is result.args[0] else it)
