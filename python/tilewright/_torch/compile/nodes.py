"""Small questions about the nodes of a graph."""

import operator
from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.fx import Node
from torch.utils._pytree import tree_leaves


def is_getitem(node: Node) -> bool:
    return node.target is operator.getitem


def tensors_in(nodes: Iterable[Node]) -> list[Any]:
    examples = tree_leaves([node.meta.get("val") for node in nodes])
    return [example for example in examples if isinstance(example, Tensor)]
