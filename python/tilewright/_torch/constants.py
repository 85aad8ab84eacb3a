"""Constant folding: if an op has no lowering and depends only on literals and weights, PyTorch
computes its result once, during the import. The library could not compute that result again, so
the weights that it came from are frozen: the library refuses any other values for them.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_symbols, free_unbacked_symbols
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_map_only

from tilewright._library.model import Weight
from tilewright._tensor.origins import Refusal


class Constants:
    def __init__(self, nodes: Any, weights: Mapping[Node, Weight]) -> None:
        """`weights` holds only the weights that the model does not change."""
        self._values: dict[Node, Any] = {node: weight.value for node, weight in weights.items()}
        self._known = {*self._values}
        self.used: set[Node] = set()
        """The nodes that `value` has computed or read."""
        for node in nodes:
            if _is_pure(node) and all(each in self._known for each in _operands_of(node)):
                self._known.add(node)

    def __contains__(self, node: Node) -> bool:
        return node in self._known

    def value(self, node: Node) -> Any:
        """Computes the node's value on the CPU. Raises Refusal if PyTorch fails to compute it."""
        needed = {node}
        for each in reversed(node.graph.nodes):
            if each in needed and each not in self._values:
                needed.update(_operands_of(each))
        for each in node.graph.nodes:
            if each in needed and each not in self._values:
                self._values[each] = self._computed(each)
        self.used |= needed
        return self._values[node]

    def _computed(self, node: Any) -> Any:
        def value_of(operand: Node) -> Any:
            if operand in _operands_of(node):
                return self._values[operand]
            return torch.empty(node.meta["val"].shape, dtype=node.meta["val"].dtype)

        given = map_arg((node.args, node.kwargs), value_of)
        try:
            args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cpu, given)
            on_host = {**kwargs, "device": "cpu"} if "device" in kwargs else kwargs
            if _is_checked(node):
                on_host = {**on_host, "check_errors": True}
            return node.target(*args, **on_host)
        except (RuntimeError, IndexError) as error:
            raise Refusal(f"fails on its constants: {str(error).splitlines()[0]:.200}") from error


def _is_checked(node: Any) -> bool:
    """Whether the graph checks the op's status, as linalg.inv does to reject a singular matrix. No
    result depends on that check, so it is never lowered.
    """
    schema = getattr(node.target, "_schema", None)
    if schema is None or all(each.name != "check_errors" for each in schema.arguments):
        return False
    check = torch.ops.aten._linalg_check_errors.default
    return any(check in (it.target, *it.args) for result in node.users for it in result.users)


def _operands_of(node: Node) -> list[Node]:
    """The nodes whose values the node reads. `full_like` takes only a shape from its tensor."""
    is_template = node.target is torch.ops.aten.full_like.default
    return [it for it in node.all_input_nodes if not is_template or it is not node.args[0]]


def _is_pure(node: Node) -> bool:
    """Whether the node is a deterministic PyTorch op whose results are tensors, of sizes that no
    Dim affects. A custom op does not count, since its effects are unknown.
    """
    examples = tree_leaves(node.meta.get("val"))
    return (
        node.op == "call_function"
        and getattr(node.target, "namespace", "aten") in ("aten", "prims")
        and torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ())
        and all(isinstance(each, torch.Tensor) for each in examples)
        and free_symbols(examples) <= free_unbacked_symbols(examples)
    )
