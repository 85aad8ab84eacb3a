"""Random chains of dependent reductions, as in a softmax, and schedules that apply `rolling`."""

import math
import random
from dataclasses import dataclass

import numpy as np

import tilewright as tw

from . import stages
from .cases import Case, needs
from .graph import Axes, Graph, Node, Read, Size, dsl_type, read, rms, rounded


@dataclass
class Chain:
    """A pipeline of dependent reductions, such as attention, to be scheduled with `rolling`.

    `leader` is the Func to roll, and reduces over k. `result` reads `leader`. The first two axes of
    both are i and j.
    """

    case: Case
    leader: Node
    result: Node
    producer: Node | None  # The matmul, if any, that computes the reduced terms, such as Q @ K.T.
    # The leader's matmul operand, if any, that depends on no reduction, such as attention's V.
    operand: Node | None


def draw_chain(seed: int) -> Chain:
    graph = Graph(seed)
    type_ = graph.random.choice(["f16", "f16", "bf16", "f32"])
    rows, length = [graph.size(3), graph.size(100)], graph.size(208)
    draw = graph.random.choice([_attention] * 5 + [_log_softmax, _normed_product, _standardised])
    with np.errstate(all="ignore"):
        leader, result, producer, operand = draw(graph, type_, rows, length)
    funcs = [node for node in graph.funcs if needs(result, node)]
    arguments = [node.tensor for node in graph.inputs] + [scalar for scalar, _ in graph.scalars]
    pipeline = tw.Pipeline("drawn", arguments, [result.tensor])
    return Chain(
        Case(graph, pipeline, funcs, [result], [result]), leader, result, producer, operand
    )


Drawn = tuple[Node, Node, Node | None, Node | None]


def _reads(*nodes: Node) -> list[Read]:
    return [Read(node, []) for node in nodes]


def _finite_input(graph: Graph, type_: str, shape: list[Size]) -> Node:
    """Draws an input without NaNs. A kernel that skips a masked tile does not propagate that tile's
    NaNs, and would differ from the reference.
    """
    return graph.input(type_, shape, graph.numbers.standard_normal([size.value for size in shape]))


def _source(graph: Graph, type_: str, shape: list[Size]) -> tuple[Node, Node | None]:
    """Draws scores from an input or a matmul. Returns the scores, and the matmul or None."""
    if graph.chance(0.3):
        x = _finite_input(graph, type_, shape)
        return (stages.activate(graph, x) if graph.chance(0.3) else x) or x, None
    depth = graph.random.choice([8, 16, 24, 40, 64])
    q = _finite_input(graph, type_, [*shape[:2], Size(depth, depth)])
    keys = _finite_input(graph, type_, [shape[0], shape[2], q.shape[2]])
    axes, over = Axes(shape), Axes(q.shape[2:], "r")
    (i, j, n), r = axes, over[0]
    value = tw.sum(r, q.tensor[i, j, r] * keys.tensor[i, n, r])
    eager = q.eager @ keys.eager.swapaxes(1, 2)
    dot = graph.define(axes, value, eager, _reads(q, keys), exact=False, reduced=over)
    return dot, dot


def _visible(graph: Graph, axes: Axes) -> tuple[object, np.ndarray]:
    """Draws a conjunction of attention masks, as a DSL expression and as a NumPy array.

    Some rows may be masked entirely.
    """
    (i, j, n), (batch, _, length) = axes, axes.sizes
    _, row, key = np.indices([size.value for size in axes.sizes])
    ours, theirs = n >= 0, key >= 0
    if graph.chance(0.5):
        shift = graph.random.choice([0, 0, -3, 40])
        ours, theirs = ours & (n <= j + shift), theirs & (key <= row + shift)
    if graph.chance(0.25):
        reach = graph.random.choice([5, 33])
        ours, theirs = ours & (tw.abs(j - n) < reach), theirs & (abs(row - key) < reach)
    if graph.chance(0.3):
        counts = graph.numbers.integers(0, length.value + 2, batch.value)
        lengths = graph.input(graph.random.choice(["i32", "i64"]), [batch], counts)
        ours, theirs = ours & (n < lengths.tensor[i]), theirs & (key < counts[:, None, None])
    if graph.chance(0.2):
        keep = graph.input("bool", [batch, length])
        ours, theirs = ours & keep.tensor[i, n], theirs & keep.eager[:, None]
    return ours, theirs


def _scores(graph: Graph, x: Node) -> Node:
    axes = Axes(x.shape)
    scale = graph.random.choice([0.125, 0.3, -0.2])
    value, eager = read(x, axes)[0] * scale, x.eager * np.float32(scale)
    if graph.chance(0.2):
        value, eager = 3 * tw.tanh(value / 3), 3 * np.tanh(eager / 3)
    visible, seen = _visible(graph, axes)
    fill = graph.random.choice([-math.inf] * 4 + [-1e9])
    if fill == -math.inf and graph.chance(0.3):
        value = value + tw.select(visible, 0, fill)
    elif graph.chance(0.5):
        value = tw.select(~visible, fill, value)
    else:
        value = tw.select(visible, value, fill)
    return graph.define(
        axes, value, np.where(seen, eager, np.float32(fill)), _reads(x), exact=False
    )


def _fold(graph: Graph, kind: str, x: Node) -> Node:
    axes, over = Axes(x.shape[:2]), Axes(x.shape[2:], "k")
    value = getattr(tw, kind)(over[0], read(x, [*axes, *over])[0])
    eager = getattr(np.ascontiguousarray(x.eager), kind)(-1)
    return graph.define(axes, value, eager, _reads(x), exact=False, reduced=over)


def _with_rows(graph: Graph, x: Node, rows: list[Node], ours: object, theirs: object) -> Node:
    """Defines an elementwise function of x and of `rows`, which have one value per row of x.

    `ours` is the function in the DSL, and `theirs` is the function in NumPy.
    """
    axes = Axes(x.shape)
    value = ours(read(x, axes)[0], *(read(row, axes[:2])[0] for row in rows))
    eager = theirs(x.eager, *(row.eager[..., None] for row in rows)).astype(np.float32)
    return graph.define(axes, value, eager, _reads(x, *rows), exact=False, terms=rms(eager) * 2)


def _softmax(graph: Graph, type_: str, shape: list[Size]) -> tuple[Node, ...]:
    x, producer = _source(graph, type_, shape)
    scores = _scores(graph, x)
    peak = _fold(graph, "max", scores)
    floor = graph.random.choice([-math.inf, -math.inf, -5.0])
    weight = _with_rows(
        graph,
        scores,
        [peak],
        lambda s, m: tw.exp(s - (tw.maximum(m, floor) if floor > -math.inf else m)),
        lambda s, m: np.exp(s - np.maximum(m, floor)),
    )
    return scores, peak, weight, _fold(graph, "sum", weight), producer


def _product(graph: Graph, type_: str, x: Node) -> tuple[Node, Node, Node]:
    """Multiplies x by a new input. Returns the sum, the narrowed result and the new input."""
    width = graph.random.choice([8, 16, 24, 40])
    v = _finite_input(graph, type_, [x.shape[0], x.shape[2], Size(width, width)])
    axes, over = Axes([*x.shape[:2], v.shape[2]]), Axes(x.shape[2:], "k")
    (i, j, n), k = axes, over[0]
    value = tw.sum(k, tw.narrow(dsl_type(type_), x.tensor[i, j, k]) * v.tensor[i, k, n])
    eager, usual = rounded(x.eager, type_) @ v.eager, rms(np.sqrt(x.eager**2 @ v.eager**2))
    mixed = graph.define(axes, value, eager, _reads(x, v), exact=False, reduced=over, terms=usual)
    value = tw.narrow(dsl_type(type_), read(mixed, axes)[0])
    return mixed, graph.define(axes, value, rounded(eager, type_), _reads(mixed), exact=False), v


def _attention(graph: Graph, type_: str, rows: list[Size], length: Size) -> Drawn:
    _, _, weight, total, producer = _softmax(graph, type_, [*rows, length])
    ours, theirs = graph.random.choice(
        [
            (lambda w, t: w / t,) * 2,
            (lambda w, t: 1 / t * w,) * 2,
            (lambda w, t: tw.select(t > 0, w / t, 0), lambda w, t: np.where(t > 0, w / t, 0)),
        ]
    )
    mixed, result, v = _product(graph, type_, _with_rows(graph, weight, [total], ours, theirs))
    return mixed, result, producer, v


def _log_softmax(graph: Graph, type_: str, rows: list[Size], length: Size) -> Drawn:
    x = graph.input(type_, [*rows, length])
    peak = _fold(graph, "max", x)
    weight = _with_rows(graph, x, [peak], lambda s, m: tw.exp(s - m), lambda s, m: np.exp(s - m))
    total = _fold(graph, "sum", weight)
    ours, theirs = (lambda s, m, t: s - m - tw.log(t)), (lambda s, m, t: s - m - np.log(t))
    return total, _with_rows(graph, x, [peak, total], ours, theirs), None, None


def _normed_product(graph: Graph, type_: str, rows: list[Size], length: Size) -> Drawn:
    x = graph.input(type_, [*rows, length])
    power = _fold(graph, "sum", _with_rows(graph, x, [], lambda a: a * a, np.square))
    ours, theirs = (lambda a, p: a * tw.rsqrt(p + 1)), (lambda a, p: a / np.sqrt(p + 1))
    dot, result, w = _product(graph, type_, _with_rows(graph, x, [power], ours, theirs))
    return dot, result, None, w


def _standardised(graph: Graph, type_: str, rows: list[Size], length: Size) -> Drawn:
    x = graph.input(type_, [*rows, length])
    total = _fold(graph, "sum", x)
    centred = _with_rows(
        graph, x, [total], lambda a, t: a - t / length.expr, lambda a, t: a - t / length.value
    )
    squares = _fold(graph, "sum", _with_rows(graph, centred, [], lambda a: a * a, np.square))
    ours, theirs = (lambda a, s: a * tw.rsqrt(s + 1)), (lambda a, s: a / np.sqrt(s + 1))
    return squares, _with_rows(graph, centred, [squares], ours, theirs), None, None


class ChainScheduler:
    """Draws a schedule that rolls the leader in one of three places.

    The leader runs inside its reader's tasks (GPU blocks or parallel CPU iterations), in tasks of
    its own, or as partial reductions after rfactor.
    """

    def __init__(self, chain: Chain, seed: str, capability: int | None) -> None:
        self.chain = chain
        self.random = random.Random(seed)
        self.capability = capability  # None for the CPU.
        types = ("f16",) if capability == 75 else ("f16", "bf16") if capability else ()
        sizes = [*chain.leader.shape[1:], chain.leader.reduced["k"]]
        self.on_tensor_cores = (
            chain.operand is not None
            and chain.operand.type in types
            and all(size.bound > 1 for size in sizes)
            and self.chance(0.85)
        )

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def draw(self) -> str:
        leader, result = self.chain.leader.name, self.chain.result.name
        form = self.random.choice(["inside", "inside", "root", "parts"])
        if form == "inside":
            columns = "" if self.chain.operand else ".split(l, 32)"
            lines = [f"{result}{columns}{self._tasks('i')}", f"{leader}.compute_at({result}, task)"]
            return self._text(lines + self._loop(leader, "k", "j"), result)
        if form == "root":
            return self._text(
                [leader + self._tasks("i"), *self._loop(leader, "k", "j.inner")], leader
            )
        size = self.random.choice([16, 48, 64, 100])
        partial = f"{leader}_partial"
        lines = [f"{leader}.split(k, {size}).rfactor(k.outer)", partial + self._tasks("k_outer, i")]
        return self._text(lines + self._loop(partial, "k_inner", "j.inner"), partial)

    def _text(self, lines: list[str], root: str) -> str:
        is_staged = self.on_tensor_cores and any("depth=2" in line for line in lines)
        if (self.capability or 0) >= 90 and is_staged and self.chance(0.5):
            lines.append(f"{root}.warp_specialize({self.random.choice([1, 1, 2])})")
        if self.capability and self.chance(0.2):
            lines.append(f"{root}.persistent()")
        return "\n".join(lines) + "\n"

    def _tasks(self, batch: str) -> str:
        rows = self.random.choice([16, 64, 64, 128] if self.on_tensor_cores else [1, 3, 4, 8])
        verb = "gpu_blocks" if self.capability else "parallel"
        return f".split(j, {rows}).fuse({batch}, j.outer, into=task).{verb}(task)"

    def _loop(self, func: str, k: str, rows: str) -> list[str]:
        tile = self.random.choice([16, 32, 64] if self.on_tensor_cores else [4, 7, 16, 32])
        steps = f"{func}.split({k}, {tile}).rolling({k}.outer)"
        operand, producer = self.chain.operand, self.chain.producer
        depth = f", depth={self.random.choice([1, 2])}" if self.capability else ""
        if not self.capability:
            loops = [rows, f"{k}.inner", *["l"] * bool(operand)]
            self.random.shuffle(loops)
            steps += f".reorder({k}.outer, {', '.join(loops)})"
            steps += f".vectorize({loops[-1]}, 8)" * self.chance(0.7)
        steps += ".tensorize()" * self.on_tensor_cores
        if operand and self.chance(0.6):
            steps += f".stage({operand.name}, {k}.outer{depth})"
        if not producer:
            return [steps]
        inside = f"{producer.name}.compute_at({func}, {k}.outer)" if self.chance(0.7) else ""
        if self.on_tensor_cores:
            inside = (inside or producer.name) + ".tensorize()"
            if self.chance(0.5):
                inside += f".stage({producer.reads[1].node.name}, {k}.outer{depth})"
        return [steps, inside]
