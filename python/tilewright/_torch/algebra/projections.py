"""Merges the small linear layers that read the same few rows, as the Q, K and V projections of a
decoding step do. Each would take little longer than its launch. The library concatenates their
weights once, when those are set. No rounding changes.
"""

import math
from collections.abc import Container

from torch.fx import Graph, Node

from tilewright._torch.algebra.writer import Writer, arguments_of, aten

_MOST_ROWS = 64
_MOST_BYTES = 32 << 20
"""Larger weights take so much longer than a launch that a second copy of them does not pay."""


def merge_projections(graph: Graph, weights: Container[Node]) -> None:
    """`weights` are the nodes whose values change only when weights are set."""
    for x in list(graph.nodes):
        layers = sorted(user for user in x.users if _projects(user, x, weights))
        examples = [arguments_of(layer)[1].meta["val"] for layer in layers]
        # Layers of equal widths can share a kernel as they are.
        is_uneven = len({len(it) for it in examples}) > 1
        are_alike = len({arguments_of(layer)[2] is None for layer in layers}) == 1
        if is_uneven and are_alike and sum(it.nbytes for it in examples) <= _MOST_BYTES:
            with graph.inserting_before(layers[0]):
                _merge(x, layers)


def _projects(node: Node, x: Node, weights: Container[Node]) -> bool:
    if node.target is not aten.linear.default:
        return False
    rows, weight, bias = arguments_of(node)
    shape = node.meta["val"].shape
    is_small = all(isinstance(size, int) for size in shape) and math.prod(shape[:-1]) <= _MOST_ROWS
    has_own_bias = bias in weights and bias.meta["val"].shape == shape[-1:]
    has_weights = weight in weights and weight.meta["val"].dim() == 2
    return rows is x and is_small and has_weights and (bias is None or has_own_bias)


def _merge(x: Node, layers: list[Node]) -> None:
    """Turns each layer into a slice, since the graph's results refer to nodes."""
    write = Writer(layers[0])
    write.dtype = x.meta["val"].dtype
    _, weights, biases = zip(*map(arguments_of, layers), strict=True)
    bias = None if biases[0] is None else write(aten.cat.default, [*biases])
    merged, start = write(aten.linear.default, x, write(aten.cat.default, [*weights]), bias), 0
    for layer in layers:
        end = start + layer.meta["val"].shape[-1]
        layer.target, layer.args, layer.kwargs = aten.slice.Tensor, (merged, -1, start, end), {}
        start = end
