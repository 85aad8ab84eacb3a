"""Draws a whole pipeline, and checks a library's results against the reference."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numerics import as_tuple

import tilewright as tw

from . import stages
from .bits import BITWISE
from .graph import DTYPES, MOST_ELEMENTS, Graph, Node, Size, rms

GUARD_BYTES = 256
POISON = 0xFF  # Bytes of this value make a NaN in every float type.


@dataclass
class Case:
    graph: Graph
    pipeline: Any
    funcs: list[Node]  # The Funcs that the results need, producers first.
    results: list[Node]  # The Funcs that are outputs or updates.
    outputs: list[Node]  # For each result, what the call returns: the Func, or the updated input.


def draw_case(seed: int) -> Case:
    graph = Graph(seed)
    with np.errstate(all="ignore"):
        last = _draw_chain(graph)
    funcs = [node for node in graph.funcs if needs(last, node)]
    results = [node for node in funcs[:-1] if not node.is_tuple and graph.chance(0.1)] + [last]
    if last.shape and graph.chance(0.15):
        results.insert(0, _draw_sibling(graph, last))
        funcs = [node for node in graph.funcs if any(needs(each, node) for each in results)]
    wanted, outputs = [node.tensor for node in results], list(results)
    if last.shape and graph.chance(0.08):
        wanted[-1], outputs[-1] = _as_update(graph, last)
    arguments = [node.tensor for node in graph.inputs] + [scalar for scalar, _ in graph.scalars]
    pipeline = tw.Pipeline("drawn", arguments, wanted)
    if not all(_is_defined(node, str(pipeline)) for node in funcs):
        return draw_case(seed + 2**32)
    return Case(graph, pipeline, funcs, results, outputs)


def _is_defined(node: Node, pipeline: str) -> bool:
    """Whether the printed pipeline still defines `node` with all its axes.

    The DSL drops a Func that is read only under an always-false mask, and an unused axis of a
    reduction.
    """
    heads = [line.partition(" = ")[0] for line in pipeline.splitlines()]
    mine = [head for head in heads if head.startswith(f"  {node.name}(")]
    return bool(mine) and mine[0].count(" < ") == len(node.axes)


def _draw_input(graph: Graph) -> Node:
    if graph.starts_with_product:
        shape = [graph.size(208, least=8), graph.size(208, least=8)]
        if graph.chance(0.3):
            shape = [graph.size(3), graph.size(72, least=8), shape[1]]
        return graph.input(graph.random.choice(["f16", "f16", "bf16", "i8", "f32"]), shape)
    shape = []
    room = MOST_ELEMENTS // graph.random.choice([1, 1, 8])
    for _ in range(graph.random.choice([1, 2, 2, 2, 2, 3, 3, 4])):
        shape.insert(0, graph.size(room, least=graph.random.choice([1, 8]) if room >= 8 else 1))
        room //= shape[0].value
    types = ["f32", "f16", "bf16"] * 4 + ["i8", "i8", "u8", "u16", "i32", "u32", "i64"]
    return graph.input(graph.random.choice(types), shape)


def _draw_chain(graph: Graph) -> Node:
    node = _draw_input(graph)
    if graph.starts_with_product:
        node = graph.random.choice(stages.CONTRACTIONS)(graph, node) or node
    kinds = [stages.ELEMENTWISE, stages.MOVEMENTS, stages.REDUCTIONS, stages.CONTRACTIONS]
    length = graph.random.randint(1, 4 if graph.starts_with_product else 6)
    while len(graph.funcs) < length and node.shape:
        (kind,) = graph.random.choices(kinds, weights=[4, 2.5, 1.5, 2.5])
        node = graph.random.choice(BITWISE if graph.chance(0.08) else kind)(graph, node) or node
    return node


def _draw_sibling(graph: Graph, last: Node) -> Node:
    """Draws a second result that is independent of `last`, so that the two can share loops."""
    sibling = stages.activate(graph, graph.input("f32", last.shape))
    assert sibling is not None
    return sibling


def needs(consumer: Node, node: Node) -> bool:
    return consumer is node or any(needs(read.node, node) for read in consumer.reads)


def _as_update(graph: Graph, func: Node) -> tuple[Any, Node]:
    rows, offset = func.shape[0], graph.random.randint(0, 5)
    shape = [Size(rows.expr + 5, rows.value + 5), *func.shape[1:]]
    cache = graph.input(func.type, shape, may_be_weight=False)
    eager = cache.eager.copy()
    eager[offset : offset + rows.value] = func.eager
    updated = Node(cache.name, cache.tensor, cache.type, shape, eager, order=cache.order)
    updated.exact, updated.epsilon = func.exact, func.epsilon
    updated.cancellation = func.cancellation
    return tw.update(cache.tensor, [offset] + [0] * (len(shape) - 1), func.tensor), updated


class Guarded:
    """A tensor between two guard regions of POISON bytes, on the host or on the GPU."""

    def __init__(self, node: Node, on_gpu: bool, *, filled: bool) -> None:
        self._node = node
        self._order = list(node.order or range(len(node.shape)))
        self._size = node.eager.size * np.dtype(DTYPES[node.type]).itemsize
        self._bytes: Any = np.full(self._size + 2 * GUARD_BYTES, POISON, np.uint8)
        self.tensor: Any = self._inside(self._bytes)
        if filled:
            self.tensor[...] = node.eager
        if on_gpu:
            self._move_to_gpu()

    def values(self) -> np.ndarray:
        """Returns the tensor's values, or raises AssertionError if a guard region was written."""
        whole = self._bytes if isinstance(self._bytes, np.ndarray) else self._bytes.cpu().numpy()
        guards = np.concatenate([whole[:GUARD_BYTES], whole[-GUARD_BYTES:]])
        assert np.all(guards == POISON), f"memory beside {self._node.name} was written"
        return self._inside(whole)

    def _inside(self, whole: np.ndarray) -> np.ndarray:
        stored = whole[GUARD_BYTES:-GUARD_BYTES].view(DTYPES[self._node.type])
        shape = [self._node.shape[d].value for d in self._order]
        return stored.reshape(shape).transpose(np.argsort(self._order))

    def _move_to_gpu(self) -> None:
        import torch

        self._bytes = torch.from_numpy(self._bytes).cuda()
        flat = self._bytes[GUARD_BYTES:-GUARD_BYTES].view(getattr(torch, self.tensor.dtype.name))
        strides = [stride // self.tensor.itemsize for stride in self.tensor.strides]
        self.tensor = flat.as_strided(self.tensor.shape, strides)


def check(case: Case, library: Any, on_gpu: bool) -> None:
    graph = case.graph
    given = {node.name: Guarded(node, on_gpu, filled=True) for node in graph.inputs}
    fresh = {
        node.name: Guarded(node, on_gpu, filled=False) for node in case.outputs if node.is_func
    }
    if weights := [node for node in graph.inputs if node.is_weight]:
        library.set_weights(*(given[node.name].tensor for node in weights))
    scalars = [value for _, value in graph.scalars]
    inputs = [given[node.name].tensor for node in graph.inputs if not node.is_weight]
    library(*inputs, *scalars, out=tuple(each.tensor for each in fresh.values()) or None)

    reference = tw.reference(case.pipeline, *(node.eager for node in graph.inputs), *scalars)
    references = as_tuple(reference)
    for node, wanted in zip(case.outputs, references, strict=True):
        _compare(node, (fresh.get(node.name) or given.pop(node.name)).values(), wanted)
    for node in graph.inputs:
        if node.name in given:
            _compare(node, given[node.name].values(), node.eager)


def _compare(node: Node, result: np.ndarray, reference: np.ndarray) -> None:
    got = result.astype(np.float64) if node.is_float else result
    if node.exact:
        np.testing.assert_array_equal(node.eager, reference, "NumPy and the reference disagree")
        np.testing.assert_array_equal(got, reference, f"{node.name} must be exact")
        return
    finite = np.isfinite(reference)
    np.testing.assert_array_equal(
        np.where(np.isfinite(got), 0, got), np.where(finite, 0, reference), node.name
    )
    if not finite.any():
        return
    error, eager_error = np.abs(got - reference)[finite], np.abs(node.eager - reference)[finite]
    unit = node.epsilon * node.cancellation
    ulps = 4 * unit * rms(reference)
    assert rms(eager_error) <= 100 * ulps, "NumPy and the reference disagree"
    # The RMS error may be 4 times eager's RMS error, or 4 units in the last place.
    allowed = max(4 * rms(eager_error), ulps)
    assert rms(error) <= allowed, f"{node.name} has RMS error {rms(error):.3g}, over {allowed:.3g}"
    # The largest error is bounded too, since the RMS would hide one wrong element among many.
    worst = max(8 * eager_error.max(), 8 * unit * np.abs(reference[finite]).max())
    assert error.max() <= worst, f"an element of {node.name} is off by {error.max():.3g}"
