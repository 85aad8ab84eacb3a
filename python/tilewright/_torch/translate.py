"""Translates a functional graph of ATen ops into a pipeline, one node at a time."""

import functools
import operator
from dataclasses import dataclass, field, replace
from typing import Any, cast

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_map

import tilewright as tw
from tilewright import _compiler
from tilewright._library.frameworks import digest_of
from tilewright._library.model import Leaf, Model, Parameter, Weight
from tilewright._torch import ops as ops  # Importing the package registers every lowering.
from tilewright._torch.algebra import WITHOUT_TF32, use_linearity
from tilewright._torch.builder import Builder, Op, Tf32, held_in
from tilewright._torch.constants import Constants
from tilewright._torch.names import Names, identifier
from tilewright._torch.origins import Origin, Refusal, origin_of, report, written_at
from tilewright._torch.own_ops import is_own_op, lower_own_op
from tilewright._torch.registry import has_lowering, lower
from tilewright._torch.selections import Selections, masks_to_list
from tilewright._torch.sizes import Sizes
from tilewright._torch.trees import described
from tilewright._torch.values import (
    SYMBOLIC,
    Complex,
    Order,
    Value,
    Version,
    as_complex,
    as_pairs,
    converted,
    count,
    dtype_of,
    holds,
    order_of,
    type_of,
)


@dataclass
class Source:
    """An exported graph, and which of its nodes are the user's arguments, weights and results."""

    name: str
    origin: Origin
    names: Names
    sizes: Sizes
    module: GraphModule
    inputs: dict[Node, str] = field(default_factory=dict)
    weights: dict[Node, Weight] = field(default_factory=dict)
    updates: dict[Node, Node] = field(default_factory=dict)
    """The last value of each input or weight that the model changes."""
    parameters: tuple[Parameter, ...] = ()
    result: Any = None
    """The model's result: nested containers whose leaves are nodes."""
    is_trainable: bool = False
    owner: str = ""
    forgotten: tuple[str, ...] = ()
    problems: list[tuple[Origin, str]] = field(default_factory=list)


def translate(source: Source, tf32: Tf32) -> tw.Pipeline:
    use_linearity(source.module.graph)
    return _Translation(source, tf32).pipeline()


def problems_in(source: Source) -> list[tuple[Origin, str]]:
    return _Translation(source, Tf32()).lower_all()


def lower_node(builder: Builder, node: Node, origin: Origin, values: dict[Node, Any]) -> Any:
    """Lowers a node to a Value, a Complex, a number, or a sequence of them. Raises Refusal."""
    args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
    example = node.meta.get("val")
    if node.meta.get(WITHOUT_TF32):
        builder = replace(builder, tf32=Tf32())
    if node.target is operator.getitem:
        if (item := args[0][args[1]]) is None:
            raise Refusal("has a result that only training needs, and it is used")
        return item
    if isinstance(example, (*SYMBOLIC, int, float)) and not has_lowering(node.target):
        return builder.sizes.number(example) if isinstance(example, SYMBOLIC) else example
    if is_own_op(node.target):
        return lower_own_op(Op(builder, node, origin, example), args, kwargs)
    if not has_lowering(node.target):
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        raise Refusal(ops.RANDOM if is_random else "is not supported")
    return lower(Op(builder, node, origin, example), args, kwargs)


def stand_in(sizes: Sizes, example: Any) -> Any:
    """Returns zeros in place of a result that could not be lowered, so that the translation can go
    on and report later problems too.
    """
    if isinstance(example, list | tuple):
        return [stand_in(sizes, each) for each in example]
    if not isinstance(example, torch.Tensor):
        return sizes.number(example) if isinstance(example, SYMBOLIC) else example
    dtype, shape = example.dtype.to_real(), tuple(sizes.of(size) for size in example.shape)
    zero = converted(0, dtype)
    zeros = Value(shape, dtype, lambda at: zero, order_of(example))
    return Complex(zeros, zeros) if example.is_complex() else zeros


def title_of(node: Node, origin: Origin) -> str:
    """Names a node in an error, as in "median (aten.median.dim)". If the user's call is not known,
    the name is only the ATen op.
    """
    target = node.target
    name = str(target) if hasattr(target, "_schema") else getattr(target, "__name__", str(target))
    return f"{origin.call} ({name})" if origin.call else name


class _Translation:
    def __init__(self, source: Source, tf32: Tf32) -> None:
        self._source = source
        self._builder = Builder(source.names, source.sizes, tf32)
        self._values: dict[Node, Any] = {}
        self._problems = list(source.problems)
        self._arguments: dict[Any, Any] = {}
        self._weights: dict[str, Weight] = {}
        self._outputs: dict[Node, Any] = {}
        self._leaves: dict[Node, Leaf] = {}
        self._funcs_returned: set[str] = set()
        self._listed: dict[Node, Value] = {}
        self._selections = Selections(self._builder, functools.partial(lower_node, self._builder))
        unchanged = {node: it for node, it in source.weights.items() if node not in source.updates}
        self._constants = Constants(source.module.graph.nodes, unchanged)

    def pipeline(self) -> tw.Pipeline:
        if problems := self.lower_all():
            raise report(self._source.name, problems)
        with written_at(self._source.origin):
            return self._assemble()

    def lower_all(self) -> list[tuple[Origin, str]]:
        source = self._source
        needed = self._needed()
        for node in (*source.inputs, *(node for node in source.weights if node in needed)):
            self._attempt(node, source.origin, self._declare)
        for node in source.module.graph.nodes:
            if node in needed and node.op == "call_function":
                self._attempt(node, origin_of(node, source.origin), self._lower)
        return self._problems

    def _needed(self) -> set[Node]:
        needed = {*self._source.updates, *self._source.updates.values()}
        described(self._source.result, lambda node, _: needed.add(node))
        for node in reversed(self._source.module.graph.nodes):
            if node in needed or ops.must_run(node):
                needed.update((node, *node.all_input_nodes))
        return needed

    def _attempt(self, node: Node, origin: Origin, step: Any) -> None:
        with written_at(origin):
            try:
                # An input has no value if its size or type was refused. That problem is already
                # reported, so for its readers only check that the op has a lowering.
                if all(each in self._values for each in node.all_input_nodes):
                    self._values[node] = step(node, origin)
                    return
                if node.op == "call_function" and hasattr(node.target, "name"):
                    self._check_only_the_op(node)
            except Refusal as refusal:
                self._problems.append((origin, f"{self._title(node, origin)} {refusal}."))
            try:
                self._values[node] = stand_in(self._source.sizes, node.meta.get("val"))
            except Refusal:
                return

    def _check_only_the_op(self, node: Node) -> None:
        is_tensor = not isinstance(node.meta.get("val"), SYMBOLIC)
        if is_tensor and not has_lowering(node.target) and not is_own_op(node.target):
            raise Refusal("is not supported")

    def _title(self, node: Node, origin: Origin) -> str:
        if node in self._source.inputs:
            return f"the argument {self._source.inputs[node]}"
        if node in self._source.weights:
            return f"the weight {(*self._source.weights[node].keys, node.name)[0]}"
        return title_of(node, origin)

    def _lower(self, node: Node, origin: Origin) -> Any:
        try:
            if masks := [it for it in masks_to_list(node) if it in self._constants]:
                return self._lower_with_constant_masks(node, origin, masks)
            if self._selections.concerns(node):
                return self._selections.lower(node, origin, self._values)
            return lower_node(self._builder, node, origin, self._values)
        except Refusal:
            if node not in self._constants:
                raise
        result = self._constants.value(node)
        for example, tensor in zip(tree_leaves(node.meta["val"]), tree_leaves(result), strict=True):
            for size, found in zip(example.shape, tensor.shape, strict=True):
                self._source.sizes.learn(size, found)
        return tree_map(lambda tensor: self._held((node, id(tensor)), Weight(tensor)), result)

    def _lower_with_constant_masks(self, node: Node, origin: Origin, masks: list[Node]) -> Any:
        """Indexes by the positions that each mask selects, which are found now."""
        operands = {it: self._values[it] for it in node.all_input_nodes}
        for mask in masks:
            positions = self._constants.value(mask).nonzero().T
            if mask not in self._listed:
                held = (self._held((mask, d), Weight(it.clone())) for d, it in enumerate(positions))
                self._listed[mask] = replace(operands[mask], nonzero=tuple(held))
            operands[mask] = self._listed[mask]
            for size in node.meta["val"].shape:
                self._source.sizes.learn(size, positions.shape[1])
        return lower_node(self._builder, node, origin, operands)

    def _declare(self, node: Node, origin: Origin) -> Value | Complex:
        source = self._source
        if node in source.weights:
            value = self._held(node, source.weights[node])
        else:
            value = self._argument(node, tw.Input, source.inputs[node], node.meta["val"])
        if node in source.updates and isinstance(value, Value):
            value.version = Version(value.tensor, value)
        return value

    def _held(self, key: Any, weight: Weight) -> Value | Complex:
        """Declares a weight or a state."""
        is_state = key in self._source.updates
        name = self._source.names.fresh((*weight.keys, "constant")[0])
        self._weights[name] = weight
        return self._argument(key, tw.Input if is_state else tw.Weight, name, weight.value)

    def _argument(self, key: Any, kind: Any, name: str, example: torch.Tensor) -> Value | Complex:
        """A complex tensor is declared as a real one, with its two parts in a last dimension."""
        shape, order = [self._source.sizes.of(size) for size in example.shape], order_of(example)
        if example.is_complex():
            shape, order = [*shape, 2], (*order, len(order))
        type = type_of(example.dtype.to_real())
        self._arguments[key] = kind(name, type, shape, storage_order=order)
        value = held_in(self._arguments[key], order)
        return as_complex(value) if example.is_complex() else value

    def _freeze_weights(self) -> None:
        for node in self._constants.used & self._source.weights.keys():
            name = self._arguments[node].name
            if (weight := self._weights[name]).keys:
                self._weights[name] = replace(weight, frozen_at=digest_of(weight.value))

    def _parameters(self) -> tuple[Parameter, ...]:
        names = {
            name for node, name in self._source.inputs.items() if node.meta["val"].is_complex()
        }

        def marked(leaf: Leaf, path: Any) -> Leaf:
            return Leaf(leaf.name, "complex") if leaf.name in names else leaf

        return tuple(replace(it, tree=described(it.tree, marked)) for it in self._source.parameters)

    def _assemble(self) -> tw.Pipeline:
        source = self._source
        result = described(source.result, lambda node, _: self._leaf(node))
        results = [*self._outputs.values(), *(self._update(*it) for it in source.updates.items())]
        if not results:
            raise source.origin.error(f"{source.name} returns no tensor, and changes none.")
        states_last = sorted(
            self._arguments, key=lambda node: node in source.updates and node in source.weights
        )
        arguments = [self._arguments[node] for node in states_last]
        for weight, value in self._builder.constants:
            arguments.insert(len(source.inputs), weight)
            self._weights[weight.name] = value
        randomness = self._builder.randomness
        if randomness.state is not None:
            arguments.insert(len(source.inputs), randomness.state)
            results.append(randomness.advance(source.names))
        bare = tw.Pipeline(identifier(source.name), arguments, results)
        pipeline = _compiler._completed(bare, source.sizes.requirements, self._builder.calls)
        unused = tuple(it for node, it in source.weights.items() if node not in self._arguments)
        self._freeze_weights()
        model = Model(self._weights, self._parameters(), result, source.is_trainable, unused)
        if randomness.state is not None:
            model = replace(model, random_state=randomness.state.name)
        pipeline._model = replace(model, owner=source.owner, forgotten=source.forgotten)
        return cast(tw.Pipeline, pipeline)

    def _update(self, node: Node, last: Node) -> Any:
        """Makes the in-place update of an input or a state. If the model changed it by writes
        alone, the update stores only what was written.
        """
        before, after = self._values[node], self._values[last]
        if isinstance(after, Complex):
            after = as_pairs(after, before.real.order)
            before = held_in(self._arguments[node], after.order)
        name = f"new_{before.tensor.name}"
        if after is before or after.version != (before.tensor, after):
            new = self._builder.copy(
                self._source.names.fresh(name), self._asserting(after), before.order
            )
            return tw.update(before.tensor, (0,) * after.rank, new.tensor)
        if self._builder.assertions:  # No result reads them, so a scatter that never stores does.
            after = self._builder.copy(self._source.names.fresh(name), after, before.order)
            after.tensor.where(~self._all_assertions())[(0,) * after.rank] = False
        return tw.update(before.tensor, after.tensor)

    def _all_assertions(self) -> Any:
        hold = functools.reduce(operator.and_, self._builder.assertions)
        self._builder.assertions.clear()
        return hold

    def _asserting(self, value: Value) -> Value:
        """Makes the first non-empty result read the model's assertions, since nothing else would
        cause them to be computed.
        """
        if not self._builder.assertions or holds(count(value.shape) == 0):
            return value
        hold = self._all_assertions()
        zero = converted(0, value.dtype)
        return Value(
            value.shape, value.dtype, lambda at: tw.select(hold, value.read(at), zero), value.order
        )

    def _leaf(self, node: Node) -> Any:
        for changed, last in self._source.updates.items():
            if last is node and changed in self._source.inputs:
                return Leaf(self._source.inputs[changed])
        value = self._values[node]
        if isinstance(value, bool | int | float):
            return value
        if node not in self._outputs:
            kind, tensor, order = _as_a_tensor(value, node.meta["val"])
            self._outputs[node] = self._returnable(self._asserting(tensor), order, node)
            self._leaves[node] = Leaf(self._outputs[node].name, kind)
        return self._leaves[node]

    def _returnable(self, value: Value, order: Order, node: Node) -> Any:
        """Returns `value` as a Func in `order` that is not already another result."""
        func = value.tensor
        fits = isinstance(func, tw.Func) and value.order == order and value.version is None
        if not fits or func.name in self._funcs_returned or _is_better_made_again(node):
            func = self._builder.copy(self._source.names.fresh("output"), value, order).tensor
        self._funcs_returned.add(func.name)
        return func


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
        return "size", Value((value, 0), torch.uint8, lambda at: 0, (0, 1)), (0, 1)
    return "number", Value((), dtype_of(value.type), lambda at: value, ()), ()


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
