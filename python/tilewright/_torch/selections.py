"""Selections by a mask, as in `x[m].mean()` and `x[m] += c`, whose sizes depend on data.

A selection is not packed. It keeps a row for every element of its mask, and the rows that the mask
leaves out hold anything. Ops that treat rows apart run on all the rows, a reduction skips those
that are left out, and a write through the same mask puts the others back.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

import tilewright as tw
from tilewright._tensor.ops.assertions import require
from tilewright._tensor.ops.slopes import only_where
from tilewright._tensor.origins import Origin, Refusal
from tilewright._tensor.types import Expr, converted, is_float
from tilewright._tensor.values import Index, Selection, Value, count, is_one, unflattened
from tilewright._torch.algebra.writer import arguments_of, aten
from tilewright._torch.formulas import FROM_DATA
from tilewright._torch.op import AtenBuilder, AtenOp

Values = dict[Node, Any]

_ROW_BY_ROW = {
    *("_to_copy", "alias", "clone", "copy", "detach", "expand", "full", "full_like", "permute"),
    *("squeeze", "unsqueeze", "addmm", "linear", "matmul", "mm", "embedding", "one_hot"),
    "binary_cross_entropy",
}
"""Besides pointwise ops, these treat rows apart wherever their result still has the rows."""
_EXTREMES = {"amax", "amin", "max", "min"}
_ACROSS_ROWS = {
    *("all", "any", "linalg_vector_norm", "mean", "prod", "sum", *_EXTREMES),
    *("std", "std_mean", "var", "var_mean", "_softmax", "_log_softmax"),
}
"""The lowerings of these reduce by `Rows`, and give no positions."""
_LABELS = ("embedding", "gather", "index", "one_hot")


def mask_of(node: Node) -> tuple[int, Node] | None:
    """If the node reads or writes through one mask: the first masked dimension, and the mask."""
    if node.target not in (aten.index.Tensor, aten.index_put.default):
        return None
    given = [(d, each) for d, each in enumerate(arguments_of(node)[1]) if each is not None]
    return given[0] if len(given) == 1 and _is_mask(given[0][1]) else None


def masks_to_list(node: Node) -> list[Node]:
    """The masks among the node's indices, unless it only fills what one mask selects."""
    if node.target not in (aten.index.Tensor, aten.index_put.default):
        return []
    x, indices, *rest = arguments_of(node)
    if rest and (masked := mask_of(node)):
        later = _rank(x) - masked[0] - _rank(masked[1])
        if _rank(rest[0]) <= later or is_one(rest[0].meta["val"].shape[-later - 1]):
            return []
    return [it for it in indices if it is not None and _is_mask(it)]


def _is_mask(node: Node) -> bool:
    return node.meta["val"].dtype in (torch.bool, torch.uint8)


class Selections:
    def __init__(self, builder: AtenBuilder, lower: Callable[[Node, Origin, Values], Any]) -> None:
        self._builder, self._lower = builder, lower
        self._masks: dict[Any, tuple[Node, Selection]] = {}
        """By PyTorch's symbol for a selection's size: the node of its mask, and the selection."""

    def concerns(self, node: Node) -> bool:
        """Whether the node makes a selection, or has one among its operands or results."""
        if node.target is not aten.index_put.default and mask_of(node):
            return True
        if not self._masks or not any(map(_is_tensor, tree_leaves(node.meta.get("val")))):
            return False
        return any(self._symbols_in(it) for it in (node, *node.all_input_nodes))

    def lower(self, node: Node, origin: Origin, values: Values) -> Any:
        if node.target is not aten.index_put.default and mask_of(node):
            result = self._select(node, origin, values)
        elif node.target is operator.getitem:
            result = self._lower(node, origin, values)
        else:
            result = self._compute(node, origin, values)
        _require(not self._symbols_in(node) or all(user.op != "output" for user in node.users))
        if isinstance(result, Value) and (symbols := self._symbols_in(node)):
            selection = self._masks[symbols.pop()][1]._replace(dimension=self._dimension(node))
            return _without_stray_gradients(result, selection)
        return result

    def _compute(self, node: Node, origin: Origin, values: Values) -> Any:
        symbols = set().union(*map(self._symbols_in, (node, *node.all_input_nodes)))
        mask, selection = self._masks[symbols.pop()]
        for other in symbols:
            _require_same(mask, self._masks[other][0])
        rows = {it: self._dimension(it) for it in node.all_input_nodes if self._symbols_in(it)}
        selections = {it: selection._replace(dimension=d) for it, d in rows.items()}
        operands = {it: values[it] for it in node.all_input_nodes}
        word = str(node.target).split(".")[1]
        for it, own in selections.items():
            if word in _LABELS and not is_float(operands[it].dtype):
                operands[it] = _harmless(operands[it], own)
        if masked := mask_of(node):
            _require_same(mask, masked[1])
            later = values[node.args[0]].rank - masked[0] - values[masked[1]].rank
            _require(
                [*rows] == [node.args[2]] and rows[node.args[2]] == _rank(node.args[2]) - later - 1
            )
        elif self._treats_rows_apart(node, word, rows):
            return self._lower(node, origin, operands)
        else:
            _require(
                word in _ACROSS_ROWS and str(node.target) not in ("aten.max.dim", "aten.min.dim")
            )
            if word in _EXTREMES:  # Eager raises for an empty selection.
                require(
                    AtenOp(self._builder, node, origin, None), selection.size > 0, "empty_selection"
                )
        for it, own in selections.items():
            operands[it] = replace(operands[it], selection=own)
        return self._lower(node, origin, operands)

    def _select(self, node: Node, origin: Origin, values: Values) -> Value:
        first, mask_node = mask_of(node) or (0, node)
        x, mask = values[node.args[0]], values[mask_node]
        _require(not any(map(self._symbols_in, node.all_input_nodes)))
        size = node.meta["val"].shape[first]
        _require(free_unbacked_symbols(size) and size.node.expr.is_Symbol)
        sizes, symbol = self._builder.sizes, size.node.expr
        sizes.bind_size(symbol, count(mask.shape))
        op = AtenOp(self._builder, node, origin, node.meta["val"])

        def keeps(row: Expr) -> Expr:
            return converted(mask.read(unflattened(row, mask.shape)), tw.boolean)

        def read(at: Index) -> Expr:
            return x.read([*at[:first], *unflattened(at[first], mask.shape), *at[first + 1 :]])

        (row,) = op.axes([count(mask.shape)], "k")
        kept = op.func("count", [], lambda at: tw.sum(row, tw.cast(tw.i64, keeps(row)))).read([])
        known = self._masks.setdefault(symbol, (mask_node, Selection(first, keeps, kept)))
        _require_same(mask_node, known[0])
        sizes.bind_to_data(symbol, known[1].size)
        return op.view(read, x)

    def _treats_rows_apart(self, node: Any, word: str, rows: dict[Node, int]) -> bool:
        if not self._symbols_in(node):
            return False
        dimension = self._dimension(node)
        if torch.Tag.pointwise in node.target.tags or word in _ROW_BY_ROW:
            return True
        if word == "index":  # A lookup in a table.
            return node.args[0] not in rows and len(node.all_input_nodes) == 2
        if word in ("view", "native_layer_norm"):
            is_spanned = word != "view" and len(node.args[1]) == _rank(node.args[0])
            return rows == {node.args[0]: 0} and dimension == 0 and not is_spanned
        names = [argument.name for argument in node.target._schema.arguments]
        along = arguments_of(node)[names.index("dim")] if "dim" in names else None
        along = [along] if isinstance(along, int) else along or []
        tensors = [it for it in node.all_input_nodes if _is_tensor(it.meta["val"])]
        return bool(along) and all(
            it in rows and rows[it] not in [d % _rank(it) for d in along] for it in tensors
        )

    def _symbols_in(self, node: Node) -> set[Any]:
        shapes = [it.shape for it in tree_leaves(node.meta.get("val")) if _is_tensor(it)]
        return {it for shape in shapes for it in free_unbacked_symbols(shape) if it in self._masks}

    def _dimension(self, node: Node) -> int:
        """The one dimension of the node's first result that runs over the rows of a selection."""
        shape = tree_leaves(node.meta["val"])[0].shape
        found = [d for d, size in enumerate(shape) if free_unbacked_symbols(size)]
        _require(len(found) == 1 and shape[found[0]].node.expr in self._masks)
        return found[0]


def _is_tensor(example: Any) -> bool:
    return isinstance(example, torch.Tensor)


def _rank(node: Any) -> int:
    return int(node.meta["val"].dim())


def _require(condition: object) -> None:
    if not condition:
        raise Refusal(FROM_DATA)


def _require_same(mask: Node, other: Node) -> None:
    if not _are_equal(mask, other):
        raise Refusal("pairs the elements that two different masks select. Use one mask for both")


@functools.lru_cache(maxsize=256)
def _are_equal(a: Any, b: Any) -> bool:
    """Whether two nodes are the same computation, as the two `x > 0` in `x[x > 0] = y[x > 0]`."""
    if a is b or a.op != "call_function" or a.target is not b.target:
        return a is b
    is_random = torch.Tag.nondeterministic_seeded in getattr(a.target, "tags", ())
    operands: list[list[Node]] = [[], []]
    literals = [
        map_arg((it.args, it.kwargs), nodes.append)
        for it, nodes in zip((a, b), operands, strict=True)
    ]
    return not is_random and literals[0] == literals[1] and all(map(_are_equal, *operands))


def _without_stray_gradients(x: Value, selection: Selection) -> Value:
    """A row that is left out may be NaN, as in `x[x > 0].log()`, and so may its gradient."""
    if not is_float(x.dtype):
        return x

    def read(at: Index) -> Expr:
        return only_where(selection.keeps(at[selection.dimension]), x.read(at))

    return replace(x, read=read, tensor=None)


def _harmless(x: Value, selection: Selection) -> Value:
    """Gives the rows that are left out the index 0, so that a gather does not report them."""

    def read(at: Index) -> Expr:
        return tw.select(selection.keeps(at[selection.dimension]), x.read(at), 0)

    return Value(x.shape, x.dtype, read, x.order)
