"""Associative scans between other random Funcs, and schedules that spread their rows over threads,
loops, blocks and kernels.

Their values are whole numbers, so a merge that is missed, repeated or swapped shows exactly.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import tilewright as tw

from . import stages
from .cases import Case, needs
from .graph import MOST_ELEMENTS, Axes, Graph, Node, Read

# A merge takes the function `select`, and the earlier and the later tuple.
Merge = Callable[[Any, Any, Any], tuple[Any, ...]]
# For each kind of scan: its tuple as a function of x, its identity, and its merge.
KINDS: dict[str, tuple[Callable[[Any, Any], tuple[Any, ...]], tuple[Any, ...], Merge]] = {
    "sum": (lambda _, x: (x,), (0.0,), lambda _, a, b: (a[0] + b[0],)),
    "recurrence": (
        lambda select, x: (x, select(x == 2, -1.0, 1.0)),
        (0.0, 1.0),
        lambda _, a, b: (b[1] * a[0] + b[0], a[1] * b[1]),
    ),
    "segments": (
        lambda _, x: (x, x == 3),
        (0.0, False),
        lambda select, a, b: (select(b[1], b[0], a[0] + b[0]), a[1] | b[1]),
    ),
    "last nonzero": (
        lambda _, x: (x,),
        (0.0,),
        lambda select, a, b: (select(b[0] != 0, b[0], a[0]),),
    ),
}


@dataclass
class Cumulative:
    """The Func `reader` reads the Func `run`, which is cumulative along the axis `along`."""

    case: Case
    reader: Node
    along: str


def _in_numpy(kind: str, x: np.ndarray, exclusive: bool) -> np.ndarray:
    parts, running, merge = KINDS[kind]
    results = [np.zeros(x.shape[1:], np.float32)]
    for row in x:
        running = merge(np.where, running, parts(np.where, row))
        results.append(running[0])
    return np.stack(results[:-1] if exclusive else results[1:]).astype(np.float32)


def draw_cumulative(seed: int) -> Cumulative:
    graph = Graph(seed)
    graph.whole_numbers = True
    shape, room = [], MOST_ELEMENTS // 4
    for _ in range(graph.random.choice([1, 2, 2, 3])):
        shape.append(graph.size(room))
        room //= shape[-1].value
    graph.random.shuffle(shape)
    x = graph.input(graph.random.choice(["f32", "f32", "f16", "bf16"]), shape)
    if graph.chance(0.3):
        x = stages.mask(graph, x) or x
    if not np.isfinite(x.eager).all():
        return draw_cumulative(seed + 2**32)

    axes, d = Axes(shape), graph.random.randrange(len(shape))
    kind, exclusive = graph.random.choice(["sum", *KINDS]), graph.chance(0.3)
    way = -1 if graph.chance(0.3) else 1
    at = list(axes)
    at[d] = shape[d].expr - 1 - axes[d] if way < 0 else axes[d]
    parts, identity, merge = KINDS[kind]
    value, run = tw.cast(tw.f32, x.tensor[tuple(at)]), tw.Func("run")
    run[tuple(axes)] = (
        tw.cumsum(axes[d], value, exclusive=exclusive)
        if kind == "sum"
        else tw.associative_scan(
            axes[d],
            parts(tw.select, value),
            identity,
            lambda a, b: merge(tw.select, a, b),
            exclusive=exclusive,
        )
    )
    eager = _in_numpy(kind, np.moveaxis(x.eager, d, 0)[::way], exclusive)
    read = run[tuple(at)][0] if len(identity) > 1 else run[tuple(at)]
    reader = graph.define(axes, read - 1, np.moveaxis(eager[::way], 0, d) - 1, [Read(x, [])])
    result = reader
    if graph.chance(0.3):
        family = graph.random.choice([stages.ELEMENTWISE, stages.MOVEMENTS, stages.REDUCTIONS])
        with np.errstate(all="ignore"):
            result = graph.random.choice(family)(graph, reader) or reader

    funcs = [node for node in graph.funcs if needs(result, node)]
    arguments = [node.tensor for node in graph.inputs] + [scalar for scalar, _ in graph.scalars]
    case = Case(graph, tw.Pipeline("drawn", arguments, [result.tensor]), funcs, [result], [result])
    return Cumulative(case, reader, axes[d].name)


def draw_cumulative_schedule(scan: Cumulative, seed: str, on_gpu: bool) -> str:
    draw, t = random.Random(seed), scan.along
    length = draw.choice([1, 2, 4, 5, 16, 48, 128])
    if draw.random() < 0.2:
        return f"run.split({t}, {length}).rfactor({t}.outer)\n"
    owner = draw.choice(["run", scan.reader.name, scan.reader.name])
    rows = {axis: draw.choice([1, 1, 2, 3, 8]) for axis in scan.reader.axes if axis != t}
    steps = "".join(f".split({axis}, {size})" for axis, size in rows.items())
    outer = [f"{axis}.outer" for axis in rows]
    if not on_gpu:
        lanes = draw.choice([t, *(f"{axis}.inner" for axis in rows)])
        steps += "".join(f".parallel({axis})" for axis in outer[:1]) + f".vectorize({lanes}, 4)"
        place = f"run.compute_at({owner}, {outer[0]})\n" if outer and owner != "run" else ""
        return f"{owner}.compute_root(){steps}\n{place}"

    looks_back = draw.random() < 0.5
    if looks_back:
        outer.insert(draw.randint(0, len(outer)), f"{t}.outer")
    steps += f".split({t}, {length}).gpu_blocks({', '.join(outer)})"
    if draw.random() < 0.5:
        steps += f".gpu_threads({t}.inner, {draw.choice([2, 3, 8, 32, 64, 96])})"
    elif not looks_back and draw.random() < 0.3:
        steps += ".persistent()"
    place = f"run.compute_at({owner}, {t}.outer)\n" if owner != "run" else ""
    return f"{owner}{steps}\n{place}" + f"run.look_back({length})\n" * looks_back
