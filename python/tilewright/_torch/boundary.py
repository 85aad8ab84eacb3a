"""Makes a graph's placeholders the arguments of a pipeline, and its outputs the results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

import tilewright as tw
from tilewright import _compiler
from tilewright._library.frameworks import digest_of
from tilewright._library.model import Leaf, Model, Parameter, Weight
from tilewright._tensor.assembly import Assembly
from tilewright._tensor.builder import Builder
from tilewright._tensor.types import stored_as
from tilewright._tensor.values import (
    Complex,
    Order,
    Size,
    Value,
    Version,
    as_complex,
    as_pairs,
    holds,
)
from tilewright._torch.source import Source
from tilewright._torch.tensors import order_of, type_of
from tilewright._torch.trees import described


class Boundary:
    def __init__(self, source: Source, builder: Builder, values: Mapping[Node, Any]) -> None:
        """The translation adds each node's value to `values`."""
        self._source, self._values = source, values
        self._assembly = Assembly(builder)
        self._declared: dict[Node, Value] = {}
        self._leaves: dict[Node, Leaf] = {}

    def declare(self, node: Node) -> Value | Complex:
        """Declares an argument, a weight or a state."""
        source = self._source
        if weight := source.weights.get(node):
            example = weight.value
            value = self._assembly.weight(weight, *self._form(example), node in source.updates)
        else:
            example = node.meta["val"]
            value = self._assembly.input(source.inputs[node], *self._form(example))
        self._declared[node] = value
        if example.is_complex():
            return as_complex(value)
        if node in source.updates:
            value.version = Version(value.tensor, value)
        return value

    def constant(self, tensor: torch.Tensor) -> Any:
        """Declares a weight that the import has computed."""
        value = self._assembly.weight(Weight(tensor), *self._form(tensor))
        return as_complex(value) if tensor.is_complex() else value

    def pipeline(self, folded: set[Node], recomputed: Sequence[str]) -> tw.Pipeline:
        """`folded` has the nodes from which the import computed constants. `recomputed` is as in a
        Model.
        """
        source = self._source
        result = described(source.result, lambda node, _: self._leaf(node))
        for node, last in source.updates.items():
            self._update(node, last)
        if not self._leaves and not source.updates:
            raise source.origin.error(f"{source.name} returns no tensor, and changes none.")
        for node in folded & source.weights.keys():
            self._freeze(self._declared[node].tensor.name)
        unused = tuple(it for node, it in source.weights.items() if node not in self._declared)
        model = Model({}, self._parameters(), result, source.is_trainable, unused)
        model = replace(model, owner=source.owner, forgotten=source.forgotten)
        model = replace(model, recomputed=tuple(recomputed))
        return self._assembly.pipeline(source.name, model)

    def _form(self, example: torch.Tensor) -> tuple[tw.Type, list[Size], Order]:
        """A complex tensor is declared as a real one, with its two parts in a last dimension."""
        shape, order = [self._source.sizes.of(size) for size in example.shape], order_of(example)
        if example.is_complex():
            shape, order = [*shape, 2], (*order, len(order))
        return type_of(example.dtype.to_real()), shape, order

    def _freeze(self, name: str) -> None:
        if (weight := self._assembly.weights[name]).keys:
            self._assembly.weights[name] = replace(weight, frozen_at=digest_of(weight.value))

    def _parameters(self) -> tuple[Parameter, ...]:
        names = {
            name for node, name in self._source.inputs.items() if node.meta["val"].is_complex()
        }

        def marked(leaf: Leaf, path: Any) -> Leaf:
            return Leaf(leaf.name, "complex") if leaf.name in names else leaf

        return tuple(replace(it, tree=described(it.tree, marked)) for it in self._source.parameters)

    def _update(self, node: Node, last: Node) -> None:
        after = self._values[last]
        if isinstance(after, Complex):
            after = as_pairs(after, self._values[node].real.order)
        self._assembly.update(self._declared[node], after)

    def _leaf(self, node: Node) -> Any:
        for changed, last in self._source.updates.items():
            if last is node and changed in self._source.inputs:
                return Leaf(self._source.inputs[changed])
        value = self._values[node]
        if isinstance(value, bool | int | float):
            return value
        if node not in self._leaves:
            kind, tensor, order = _as_a_tensor(value, node.meta["val"])
            name = self._assembly.result(tensor, order, "output", _is_better_made_again(node))
            self._leaves[node] = Leaf(name, kind)
        return self._leaves[node]


def _as_a_tensor(value: Any, example: Any) -> tuple[str, Value, Order]:
    """Returns the kind of Leaf for a result, the tensor that stands for it, and its memory format.
    A size becomes the extent of an empty tensor, which the caller reads without waiting for a GPU.
    """
    if isinstance(value, Value):
        return "leaf", value, order_of(example)
    if isinstance(value, Complex):
        pairs = as_pairs(value, order_of(example))
        return "complex", pairs, pairs.order
    if isinstance(example, torch.SymInt) and _compiler._range_of(value) and holds(value >= 0):
        return "size", Value((value, 0), tw.u8, lambda at: 0, (0, 1)), (0, 1)
    return "number", Value((), stored_as(value.type), lambda at: value, ()), ()


def _is_better_made_again(node: Node) -> bool:
    """Whether to return a copy of a result rather than the Func that other ops read. That is so for
    one pointwise op on the arguments that is also normalised, such as a residual sum.

    If the norm read the result itself, it would be a later kernel that loads the result from
    memory. The copy has no readers, so the norm's kernel can compute and store it.
    """

    def is_pointwise(other: Node) -> bool:
        return torch.Tag.pointwise in getattr(other.target, "tags", ())

    def goes_on_by_rows(user: Node) -> bool:
        name = getattr(user.target, "__name__", "")
        return is_pointwise(user) or any(word in name for word in ("_norm", "_to_copy", "mean"))

    users = [user for user in node.users if user.op != "output"]
    from_arguments = all(operand.op == "placeholder" for operand in node.all_input_nodes)
    return (
        is_pointwise(node) and from_arguments and bool(users) and all(map(goes_on_by_rows, users))
    )
