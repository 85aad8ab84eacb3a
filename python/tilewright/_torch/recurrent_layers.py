"""Keeps nn.LSTM, nn.GRU and nn.RNN whole in a trace.

PyTorch traces these layers step by step, which takes time in proportion to the length and fixes a
dynamic length. So a trace calls an op of ours for each layer instead, and ops/layers.py lowers
that op to a scan. _tensor/ops/recurrent.py describes its arguments and results.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

NAMESPACE = "tilewright_layers"
CELLS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_SCHEMA = "(Tensor x, Tensor[] starts, Tensor[] weights, bool has_biases) -> Tensor[]"


def _empty_results(x: Tensor, starts: Sequence[Tensor], *_: Any) -> list[Tensor]:
    directions, _batch, width = starts[0].shape
    output = starts[0].new_empty(*x.shape[:2], directions * width)
    return [output, *(start.new_empty(start.shape) for start in starts)]


def _in_eager(cell: str) -> Callable[..., list[Tensor]]:
    def layer(
        x: Tensor, starts: Sequence[Tensor], weights: Sequence[Tensor], has_biases: bool
    ) -> list[Tensor]:
        states = [start.to(x.dtype) for start in starts]
        # cuDNN has a backward only in training mode, which is otherwise the same without dropout.
        settings = has_biases, 1, 0.0, torch.is_grad_enabled(), len(starts[0]) == 2, False
        function = getattr(torch, cell)
        results = function(x, states if cell == "lstm" else states[0], weights, *settings)
        return [it.to(start.dtype) for it, start in zip(results, (starts[0], *starts), strict=True)]

    return layer


LAYERS_IN_EAGER = {}
"""For each op, the function that runs a layer which torch.compile has left to PyTorch."""
for _cell in CELLS:
    torch.library.define(f"{NAMESPACE}::{_cell}", _SCHEMA)
    torch.library.register_fake(f"{NAMESPACE}::{_cell}", _empty_results)
    torch.library.impl(f"{NAMESPACE}::{_cell}", "default", _in_eager(_cell))
    LAYERS_IN_EAGER[getattr(getattr(torch.ops, NAMESPACE), _cell).default] = _in_eager(_cell)


def _as_under_autocast(
    cell: str, x: Tensor, starts: list[Tensor], weights: list[Tensor]
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """Casts the operands as eager does. cuDNN and oneDNN take every operand narrow. On the CPU, a
    GRU and a projected LSTM cast only for their matmuls, so their last state keeps its type.
    """
    if not torch.is_autocast_enabled(x.device.type):
        return x, starts, weights

    def narrowed(tensor: Tensor) -> Tensor:
        is_wide = tensor.dtype == torch.float64
        return tensor if is_wide else tensor.to(torch.get_autocast_dtype(x.device.type))

    states = list(map(narrowed, starts))
    if not x.is_cuda and (cell == "gru" or starts[0].shape[2] != starts[-1].shape[2]):
        states[-1] = starts[-1]
    return narrowed(x), states, list(map(narrowed, weights))


def _layer_by_layer(
    cell: str,
    input: Tensor,
    hx: Any,
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    layer_op = getattr(getattr(torch.ops, NAMESPACE), cell).default
    states = hx if cell == "lstm" else [hx]
    directions, count = 1 + bidirectional, len(params) // num_layers
    x, finals = input.transpose(0, 1) if batch_first else input, []
    for n in range(num_layers):
        if n > 0 and train and dropout:
            x = torch.dropout(x, dropout, train)
        starts = [state[n * directions : (n + 1) * directions] for state in states]
        operands = _as_under_autocast(cell, x, starts, list(params[n * count : (n + 1) * count]))
        x, *last = layer_op(*operands, has_biases)
        finals.append(last)
    return x.transpose(0, 1) if batch_first else x, *map(torch.cat, zip(*finals, strict=True))


def _substitute(cell: str) -> Callable[..., Any]:
    def recurrent(*args: Any, **kwargs: Any) -> Any:
        is_packed = "data" in kwargs or (len(args) > 3 and isinstance(args[3], list | tuple))
        function = getattr(torch, cell) if is_packed else partial(_layer_by_layer, cell)
        return function(*args, **kwargs)

    return recurrent


RECURRENT_LAYERS = {getattr(torch, cell): _substitute(cell) for cell in CELLS}
"""Our replacement for each function that the layers call, such as `torch.lstm`."""
RECURRENT_OPS = {getattr(torch.ops.aten, it).input: partial(_layer_by_layer, it) for it in CELLS}
"""Our replacement for each op that stands for such a function in an exported program."""


def layers_kept_whole(module: GraphModule) -> AbstractContextManager[Any]:
    """A context for tracing an exported program again, in which it calls our replacements."""
    graphs = (it.graph for it in module.modules() if isinstance(it, GraphModule))
    has_layers = any(node.target in RECURRENT_OPS for graph in graphs for node in graph.nodes)
    return _Replacer() if has_layers else nullcontext()


class _Replacer(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return RECURRENT_OPS.get(func, func)(*args, **(kwargs or {}))


def replace_layers(module: GraphModule) -> None:
    """Makes Dynamo's graph call our replacements, wherever it needs no gradient."""
    for node in module.graph.nodes:
        if node.op == "call_function" and node.target in RECURRENT_LAYERS:
            with module.graph.inserting_before(node):
                call = module.graph.call_function(_chooser(node.target), node.args, node.kwargs)
            node.replace_all_uses_with(call, propagate_meta=True)
            module.graph.erase_node(node)
    module.recompile()


def _chooser(function: Callable[..., Any]) -> Callable[..., Any]:
    def recurrent(*args: Any, **kwargs: Any) -> Any:
        tensors = (it for it in tree_leaves((args, kwargs)) if isinstance(it, Tensor))
        needs_gradient = torch.is_grad_enabled() and any(it.requires_grad for it in tensors)
        return (function if needs_gradient else RECURRENT_LAYERS[function])(*args, **kwargs)

    return recurrent
