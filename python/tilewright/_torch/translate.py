"""Translates a functional graph of ATen ops into a pipeline, one node at a time."""

import functools
import operator
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_map

import tilewright as tw
from tilewright._tensor.builder import Tf32
from tilewright._tensor.origins import Origin, Refusal, report, written_at
from tilewright._tensor.types import converted
from tilewright._tensor.values import Complex, Value
from tilewright._torch import ops as ops  # Importing the package registers every lowering.
from tilewright._torch.algebra import (
    WITHOUT_TF32,
    merge_projections,
    split_gated_products,
    use_linearity,
)
from tilewright._torch.autograd.checkpoints import is_recomputed
from tilewright._torch.autograd.own_backward import OwnBackward
from tilewright._torch.boundary import Boundary
from tilewright._torch.constants import Constants
from tilewright._torch.op import AtenBuilder, AtenOp, builder_for
from tilewright._torch.origins import origin_of
from tilewright._torch.own_ops import is_own_op, lower_own_op
from tilewright._torch.registry import has_lowering, lower
from tilewright._torch.selections import Selections, masks_to_list
from tilewright._torch.sizes import Sizes
from tilewright._torch.source import Source
from tilewright._torch.tensors import SYMBOLIC, order_of, type_of
from tilewright._torch.trees import described


def translate(source: Source, tf32: Tf32) -> tw.Pipeline:
    use_linearity(source.module.graph)
    split_gated_products(source.module.graph)
    if source.updates:
        merge_projections(source.module.graph, source.weights.keys() - source.updates.keys())
    return _Translation(source, tf32).pipeline()


def problems_in(source: Source) -> list[tuple[Origin, str]]:
    return _Translation(source, Tf32()).lower_all()


def lower_node(builder: AtenBuilder, node: Node, origin: Origin, values: dict[Node, Any]) -> Any:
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
    if isinstance(node.target, OwnBackward):
        return node.target.lower(AtenOp(builder, node, origin, example), args, lower_node)
    if is_own_op(node.target):
        return lower_own_op(AtenOp(builder, node, origin, example), args, kwargs)
    if not has_lowering(node.target):
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        raise Refusal(ops.RANDOM if is_random else "is not supported")
    op = AtenOp(builder, node, origin, example)
    return ops.lower_in_tiles(op, args, kwargs) or lower(op, args, kwargs)


def stand_in(sizes: Sizes, example: Any) -> Any:
    """Returns zeros in place of a result that could not be lowered, so that the translation can go
    on and report later problems too.
    """
    if isinstance(example, list | tuple):
        return [stand_in(sizes, each) for each in example]
    if not isinstance(example, torch.Tensor):
        return sizes.number(example) if isinstance(example, SYMBOLIC) else example
    shape = tuple(sizes.of(size) for size in example.shape)
    dtype = type_of(example.dtype.to_real())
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
        self._builder = builder_for(source.names, source.sizes, tf32, source.trains)
        self._values: dict[Node, Any] = {}
        self._problems = list(source.problems)
        self._boundary = Boundary(source, self._builder, self._values)
        self._recomputed: list[str] = []
        self._listed: dict[Node, Value] = {}
        self._selections = Selections(self._builder, functools.partial(lower_node, self._builder))
        unchanged = {node: it for node, it in source.weights.items() if node not in source.updates}
        self._constants = Constants(source.module.graph.nodes, unchanged)

    def pipeline(self) -> tw.Pipeline:
        if problems := self.lower_all():
            raise report(self._source.name, problems)
        with written_at(self._source.origin):
            return self._boundary.pipeline(self._constants.used, self._recomputed)

    def lower_all(self) -> list[tuple[Origin, str]]:
        source = self._source
        needed = self._needed()
        for node in (*source.inputs, *(node for node in source.weights if node in needed)):
            self._attempt(node, source.origin, lambda node, _: self._boundary.declare(node))
        for node in source.module.graph.nodes:
            if node in needed and node.op == "call_function":
                with source.names.noted_in(self._recomputed if is_recomputed(node) else []):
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
        return tree_map(self._boundary.constant, result)

    def _lower_with_constant_masks(self, node: Node, origin: Origin, masks: list[Node]) -> Any:
        """Indexes by the positions that each mask selects, which are found now."""
        operands = {it: self._values[it] for it in node.all_input_nodes}
        for mask in masks:
            positions = self._constants.value(mask).nonzero().T
            if mask not in self._listed:
                held = (self._boundary.constant(it.clone()) for it in positions)
                self._listed[mask] = replace(operands[mask], nonzero=tuple(held))
            operands[mask] = self._listed[mask]
            for size in node.meta["val"].shape:
                self._source.sizes.learn(size, positions.shape[1])
        return lower_node(self._builder, node, origin, operands)
