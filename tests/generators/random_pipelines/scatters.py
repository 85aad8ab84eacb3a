"""Random pipelines around one or two scatters, and a random method for each scatter."""

import dataclasses
import random
from dataclasses import dataclass
from typing import Any

import numpy as np

import tilewright as tw

from . import stages
from .cases import Case, needs
from .graph import Axes, Graph, Node, Read, Size, read, rms, rounded

COMBINERS: dict[str, tuple[Any, Any]] = {
    "assign": (lambda _, new: new, None),
    "sum": (lambda old, new: old + new, np.add),
    "max": (tw.maximum, np.maximum),
    "min": (tw.minimum, np.minimum),
    "xor": (lambda old, new: old ^ new, np.bitwise_xor),
}


@dataclass
class Scattered:
    func: Node
    is_distinct: bool
    suits_atomics: bool


@dataclass
class Scatters:
    case: Case
    scatters: list[Scattered]


def draw_scatters(seed: int) -> Scatters:
    graph = Graph(seed)
    type_ = graph.random.choice(["f32", "f32", "f32", "bf16", "f16", "i32", "i64", "i8"])
    shape = [graph.size(most) for most in graph.random.choice([[208], [65, 40], [8, 33, 12]])]
    table = node = graph.input(type_, shape, may_be_weight=False)
    scatters = []
    with np.errstate(all="ignore"):
        for _ in range(graph.random.choice([1, 1, 2])):
            scatters.append(_draw_scatter(graph, node))
            node = scatters[-1].func
        in_place, is_read = graph.chance(0.4), graph.chance(0.4)
        stage = graph.random.choice([stages.reduce, stages.combine, stages.gather])
        reader = stage(graph, node) if is_read else None
    results = [node] * (in_place or reader is None) + [reader] * (reader is not None)
    wanted, outputs = [each.tensor for each in results], list(results)
    if in_place:
        wanted[0] = tw.update(table.tensor, node.tensor)
        outputs[0] = dataclasses.replace(node, name=table.name, is_func=False, order=table.order)
    arguments = [each.tensor for each in graph.inputs] + [scalar for scalar, _ in graph.scalars]
    funcs = [each for each in graph.funcs if any(needs(result, each) for result in results)]
    pipeline = tw.Pipeline("drawn", arguments, wanted)
    return Scatters(Case(graph, pipeline, funcs, results, outputs), scatters)


def _draw_positions(graph: Graph, shape: list[Size], places: int, d: int, kind: str) -> np.ndarray:
    sizes = [size.value for size in shape]
    if kind == "distinct":
        keys = graph.numbers.random([*sizes[:d], places, *sizes[d + 1 :]])
        return keys.argsort(d).take(np.arange(sizes[d]), d)
    positions = graph.numbers.integers(0, places, sizes)
    return (
        np.where(graph.numbers.random(sizes) < 0.9, places // 2, positions)
        if kind == "hot"
        else positions
    )


def _draw_scatter(graph: Graph, base: Node) -> Scattered:
    """Draws a scatter along one dimension of `base`, whose index may vary along the others."""
    d = graph.random.randrange(len(base.shape))
    places = base.shape[d].value
    kind = graph.random.choice(["spread", "spread", "hot", "distinct"])
    count = graph.size(places if kind == "distinct" else 208)
    shape = [*base.shape[:d], count, *base.shape[d + 1 :]]
    axes = Axes(shape, "abc")
    varying = [n for n in range(len(shape)) if n == d or graph.chance(0.3)]
    absent = [n for n in range(len(shape)) if n not in varying]
    index_shape = [shape[n] for n in varying]
    positions = _draw_positions(graph, index_shape, places, varying.index(d), kind)
    is_masked = graph.chance(0.3)
    if is_masked:
        positions = np.where(graph.numbers.random(positions.shape) < 0.2, -1, positions)
    ids = graph.input(graph.random.choice(["i32", "i64"]), index_shape, positions)
    source = graph.input(base.type, shape)
    name = graph.random.choice(["sum", *list(COMBINERS)[: 4 if base.is_float else 5]])
    ours, theirs = COMBINERS[name]

    at = list(np.indices(source.eager.shape))
    at[d] = np.broadcast_to(np.expand_dims(positions, absent), source.eager.shape)
    kept = at[d] >= 0
    where, eager = tuple(index[kept] for index in at), base.eager.copy()
    if theirs:
        theirs.at(eager, where, source.eager[kept])
    else:
        eager[where] = source.eager[kept]
    is_sum = name == "sum" and base.is_float
    stored = rounded(eager, base.type)
    exact = not is_sum or (
        base.is_whole and source.is_whole and np.array_equal(stored, eager, equal_nan=True)
    )

    own = Axes(base.shape)
    initial, from_base = read(base, own)
    reads = [from_base, Read(ids, [None] * len(varying)), Read(source, [None] * len(shape))]
    terms = rms(source.eager) * count.value**0.5 * is_sum
    node = graph.define(own, initial, stored, reads, exact=exact, terms=terms)
    position = ids.tensor[tuple(axes[n] for n in varying)]
    indices = (*axes[:d], position, *axes[d + 1 :])
    handle = node.tensor.over(list(axes))
    handle = handle.where(position >= 0) if is_masked else handle
    handle = handle.distinct() if kind == "distinct" else handle
    handle[indices] = ours(node.tensor[indices], source.tensor[tuple(axes)])
    return Scattered(node, kind == "distinct", not is_sum)


def draw_methods(drawn: Scatters, salt: str, *, on_gpu: bool) -> str:
    choose = random.Random(salt).choice
    steps = []
    for scatter in drawn.scatters:
        methods = ["sorted", "sorted", "pairwise", "one_hot"]
        methods += ["direct"] * 3 * (scatter.is_distinct or not on_gpu)
        methods += ["atomic"] * 3 * (scatter.suits_atomics and on_gpu)
        steps.append(f"{scatter.func.name}.scatter_by({choose(methods)})\n")
    return "".join(steps)
