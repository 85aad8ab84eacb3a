"""Rewrites common ops into ones that have lowerings, so that most graphs can skip
run_decompositions, which traces again and takes longer than the export itself.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from tilewright._torch.registry import has_lowering
from tilewright._torch.tensors import SYMBOLIC

aten = torch.ops.aten
_Call = tuple[Any, tuple[Any, ...]]


def _convolution(x: Node, w: Node, b: Any, stride: Any, pad: Any, gap: Any, groups: Any) -> Any:
    is_batched = _rank(x) == _rank(w)
    return is_batched and (aten.convolution.default, (x, w, b, stride, pad, gap, False, 0, groups))


def _batch_norm(x: Node, w: Any, b: Any, mean: Any, var: Any, training: bool, *rest: Any) -> Any:
    core = aten._native_batch_norm_legit_no_training.default
    return not training and (core, (x, w, b, mean, var, *rest[:2]))


def _transpose(x: Node, a: int, b: int) -> _Call:
    order = list(range(_rank(x)))
    if order:
        order[a], order[b] = order[b], order[a]
    return aten.permute.default, (x, order)


def _reshape(x: Node, *shape: Any) -> _Call:
    return aten.view.default, (x, [])  # A lowering takes the shape from the node's result.


# Each function gives an equivalent Core ATen op with its arguments, or False if there is none.
_SPELLINGS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((aten.conv1d.default, aten.conv2d.default, aten.conv3d.default), _convolution),
    **dict.fromkeys((aten.reshape.default, aten.flatten.using_ints, aten.unflatten.int), _reshape),
    aten.batch_norm.default: _batch_norm,
    aten.layer_norm.default: lambda *given: (aten.native_layer_norm.default, given[:5]),
    aten.softmax.int: lambda x, dim, dtype: (aten._softmax.default, (x, dim, False)),
    aten.dropout.default: lambda x, rate, train: not train and (aten.alias.default, (x,)),
    aten.transpose.int: _transpose,
    aten.to.dtype: lambda x, *rest: (aten._to_copy.default, (x,)),
    aten.arange.default: lambda end: (aten.arange.start_step, (0, end)),
}
_IDLE = (aten.unbind.int, aten._assert_tensor_metadata.default, aten._assert_scalar.default)
"""These nodes need no lowering, as nothing reads them once each part of an unbind is a select."""
_IN_PLACE = {aten.relu_.default: aten.relu.default, aten.add_.Tensor: aten.add.Tensor}
_FRESH = {aten.batch_norm.default, aten.linear.default, aten.conv2d.default, *_IN_PLACE}
"""These ops give fresh memory, so an in-place op that is their only reader can be made pure."""


def respelled(graph: Graph) -> bool:
    """Rewrites the graph in place and returns True, if every node can get a lowering without adding
    nodes. Otherwise returns False and changes nothing.
    """
    calls = {node: _call_for(node) for node in graph.nodes if node.op == "call_function"}
    if not all(calls.values()) or graph.find_nodes(op="get_attr"):
        return False
    for node, (target, args) in calls.items():
        if target is not node.target:
            node.kwargs = node.kwargs if node.target in _IN_PLACE else {}
            node.target, node.args = target, args
    return True


def _call_for(node: Node) -> Any:
    target: Any = node.target
    first: Any = node.args[0] if node.args else None
    if target is aten.cross_entropy_loss.default and free_unbacked_symbols(first.meta["val"]):
        return False
    if target is aten.binary_cross_entropy.default:  # Its lowering takes no reduction.
        return False
    if target in _SPELLINGS:
        wanted = [each for each in target._schema.arguments if not each.kwarg_only]
        rest = (node.kwargs.get(each.name, each.default_value) for each in wanted[len(node.args) :])
        return _SPELLINGS[target](*node.args, *rest)
    if target in _IN_PLACE:
        return first.target in _FRESH and len(first.users) == 1 and (_IN_PLACE[target], node.args)
    if target is operator.getitem and first.target is aten.unbind.int:
        return aten.select.int, (first.args[0], (*first.args, 0)[1], node.args[1])
    is_unused = target in _IDLE
    is_size = isinstance(node.meta.get("val"), SYMBOLIC) and "unbacked_bindings" not in node.meta
    is_known = target is operator.getitem or has_lowering(target)
    return (is_unused or is_size or is_known) and (target, node.args)


def _rank(node: Node) -> int:
    return int(node.meta["val"].dim())
