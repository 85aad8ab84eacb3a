"""What the graph says about the elements of a tensor of indices."""

import operator
from typing import Any

import torch
from torch.fx import Node

aten = torch.ops.aten

_SORTS = (aten.sort.default, aten.sort.stable)
_MOVES = (
    *(aten.alias.default, aten.clone.default, aten.detach.default, aten.permute.default),
    *(aten.select.int, aten.slice.Tensor, aten.view.default, aten._unsafe_view.default),
)


def _positions_from(node: Any, targets: tuple[Any, ...]) -> Node | None:
    """The op whose second result is `node`, if it is one of `targets`."""
    is_second = node.target is operator.getitem and node.args[1] == 1
    return node.args[0] if is_second and node.args[0].target in targets else None


def bound_of(node: Any) -> int | None:
    """A number above every element, if they are all positions in a dimension of a fixed size."""
    if node.target in _MOVES:
        return bound_of(node.args[0])
    if (top := _positions_from(node, (aten.topk.default,))) is None:
        return None
    x: Any = top.args[0]
    dim: Any = top.args[2] if len(top.args) > 2 else top.kwargs.get("dim", -1)
    size = x.meta["val"].shape[dim] if x.meta["val"].dim() else 1
    return max(size, 1) if isinstance(size, int) else None


def is_permutation(node: Any) -> bool:
    """Whether the node is a vector that holds each of its own positions once."""
    return _positions_from(node, _SORTS) is not None and node.meta["val"].dim() == 1
