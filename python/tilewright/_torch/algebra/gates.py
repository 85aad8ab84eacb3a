"""Splits a product whose columns gate one another, as in SwiGLU, into a product for each part.

A kernel that computes columns j and j + n of one product needs two tiles of it. As two products of
the same shape, they share a kernel with the gate, and neither is stored. No rounding changes.
"""

from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from tilewright._torch.algebra.writer import Writer, arguments_of, aten

_MOST_STEPS = 12
"""How many pointwise ops may lie between a part and the op in which the parts meet."""


class _Operands(NamedTuple):
    """Which arguments of a product have its columns, and where the weight has them."""

    weight: int
    dim: int
    bias: int | None = None


_PRODUCTS = {
    "aten.linear.default": _Operands(1, 0, 2),
    "aten.mm.default": _Operands(1, -1),
    "aten.matmul.default": _Operands(1, -1),
    "aten.addmm.default": _Operands(2, -1, 0),
    "aten._grouped_mm.default": _Operands(1, -1),
    "transformers.grouped_mm_fallback.default": _Operands(1, -1),
}


def split_gated_products(graph: Graph) -> None:
    """Leaves the nodes that it replaces in the graph, where nothing that is needed reads them."""
    for node in list(graph.nodes):
        operands = _PRODUCTS.get(str(node.target)) if node.op == "call_function" else None
        if operands is None or not _has_own_columns(node, operands):
            continue
        parts = _parts_of(node)
        if len(parts) == 2 and _meet(*parts):
            for part, columns in parts.items():
                with graph.inserting_before(part):
                    _compute_alone(part, node, operands, columns)


def _has_own_columns(product: Node, operands: _Operands) -> bool:
    """Whether each column of the result comes from one column of the weight, and of the bias."""
    arguments, shape = arguments_of(product), product.meta["val"].shape
    rank = arguments[operands.weight].meta["val"].dim()
    if rank != (3 if "grouped" in str(product.target) else 2) or not isinstance(shape[-1], int):
        return False
    bias = None if operands.bias is None else arguments[operands.bias]
    return bias is None or [str(size) for size in bias.meta["val"].shape] == [str(shape[-1])]


def _parts_of(product: Node) -> dict[Node, range]:
    """The columns that each reader takes, or nothing if a reader is no slice of the columns."""
    example, parts = product.meta["val"], {}
    columns = range(example.shape[-1])
    for user in product.users:
        if user.target is aten.slice.Tensor:
            _, dim, *bounds = arguments_of(user)
            if dim % example.dim() < example.dim() - 1 or _any_node(bounds):
                return {}
            parts[user] = columns[slice(*bounds)]
        elif user.target is aten.split_with_sizes.default:
            _, sizes, dim = arguments_of(user)
            if dim % example.dim() < example.dim() - 1 or _any_node(sizes):
                return {}
            for item in user.users:
                n: Any = item.args[1]
                parts[item] = columns[sum(sizes[:n]) : sum(sizes[: n + 1])]
        else:
            return {}
    taken = [column for part in parts.values() for column in part]
    return parts if len(taken) == len(set(taken)) and all(parts.values()) else {}


def _any_node(arguments: list[Any]) -> bool:
    return any(isinstance(it, Node) for it in arguments)


def _meet(a: Node, b: Node) -> bool:
    is_alike = a.meta["val"].shape[-1] == b.meta["val"].shape[-1]
    return is_alike and not _pointwise_readers(a).isdisjoint(_pointwise_readers(b))


def _pointwise_readers(node: Node) -> set[Node]:
    found = last = {node}
    for _ in range(_MOST_STEPS):
        last = {user for each in last for user in each.users if _is_pointwise(user)} - found
        found = found | last
    return found


def _is_pointwise(node: Node) -> bool:
    tags = getattr(node.target, "tags", ())
    return torch.Tag.pointwise in tags or node.target is aten._to_copy.default


def _compute_alone(part: Node, product: Node, operands: _Operands, columns: range) -> None:
    """Turns `part` into a product, since the graph's results refer to nodes."""
    arguments, write = list(product.args), Writer(product)
    bounds = columns.start, columns.stop, columns.step
    for n, dim in ((operands.weight, operands.dim), (operands.bias, 0)):
        if n is not None and n < len(arguments) and isinstance(whole := arguments[n], Node):
            arguments[n] = write.slice(whole, dim, *bounds)
    part.target, part.args, part.kwargs = product.target, tuple(arguments), product.kwargs
    part.meta = product.meta | {"val": part.meta["val"]}
