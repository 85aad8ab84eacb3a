"""The kinds of Func that a random pipeline may have. Each function here takes a tensor, and returns
None if the tensor does not suit that kind.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tilewright as tw

from .graph import (
    MOST_ELEMENTS,
    Axes,
    Graph,
    Node,
    Read,
    Size,
    dsl_type,
    elements_of,
    read,
    rms,
    rounded,
)

Formula = Callable[..., Any]
EXACT_LIMIT = 2**24  # f32 holds every whole number below this.

_erf = np.vectorize(math.erf, otypes=[np.float32])
PICKS: list[tuple[Formula, Formula]] = [(tw.maximum, np.maximum), (tw.minimum, np.minimum)]
ARITHMETIC: list[Formula] = [lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b]
INTEGER_OPS: list[Formula] = [lambda a, b: a // b, lambda a, b: a % b, lambda a, b: a ^ b]
SMOOTH: list[tuple[Formula, Formula]] = [
    (tw.tanh, np.tanh),
    (tw.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
    (tw.gelu, lambda x: x * (1 + _erf(x * 0.5**0.5)) / 2),
    (lambda x: tw.exp(-tw.abs(x)), lambda x: np.exp(-np.abs(x))),
    (lambda x: tw.log1p(x * x), lambda x: np.log1p(x * x)),
    (lambda x: x * tw.rsqrt(x * x + 1), lambda x: x / np.sqrt(x * x + 1)),
    (lambda x: x / (tw.abs(x) + 2), lambda x: x / (np.abs(x) + 2)),
]


def stays_whole(magnitudes: np.ndarray, *operands: Node) -> bool:
    if not operands[0].is_float:
        return True
    fits = not np.any(np.abs(magnitudes) >= EXACT_LIMIT)
    return fits and all(node.is_whole for node in operands)


def activate(graph: Graph, x: Node) -> Node | None:
    if not x.is_float:
        return None
    axes = Axes(x.shape)
    value, source = read(x, axes)
    if graph.chance(0.2):
        scalar, number = graph.scalar()
        eager = x.eager * np.float32(number)
        exact = graph.whole_numbers and stays_whole(eager, x)
        return graph.define(axes, value * scalar, eager, [source], exact=exact)
    if graph.whole_numbers or graph.chance(0.2):
        return graph.define(axes, tw.relu(value), np.maximum(x.eager, 0), [source])
    ours, theirs = graph.random.choice(SMOOTH)
    # These activations squash large values, but pass on the error of small values in full. The
    # tolerance therefore follows the input's magnitude.
    return graph.define(
        axes, ours(value), theirs(x.eager), [source], exact=False, terms=rms(x.eager)
    )


def convert(graph: Graph, x: Node, to: str | None = None) -> Node | None:
    fits = not np.any(np.abs(x.eager.astype(np.float64)) > 30_000)
    floats = ["f32", "bf16", "f16"] if fits else ["f32", "bf16"]
    may_truncate = x.exact and fits and not np.isnan(x.eager).any()
    integers = ["i8", "u8", "i16", "u16", "i32", "u32", "i64"] if may_truncate else []
    to = to or graph.random.choice(floats * 3 + integers)
    if to == "f16" and not fits:
        return None
    axes = Axes(x.shape)
    value, source = read(x, axes)
    if to in integers:
        eager = rounded(np.trunc(x.eager).astype(np.int64) if x.is_float else x.eager, to)
        return graph.define(axes, tw.cast(dsl_type(to), value), eager, [source])
    eager = rounded(x.eager.astype(np.float32), to)
    if x.is_float and to != "f32" and graph.chance(0.5):
        lossless = np.array_equal(eager, x.eager, equal_nan=True)
        return graph.define(axes, tw.narrow(dsl_type(to), value), eager, [source], exact=lossless)
    fits_f32 = x.is_float or not np.any(np.abs(x.eager.astype(np.float64)) >= EXACT_LIMIT)
    return graph.define(axes, tw.cast(dsl_type(to), value), eager, [source], exact=fits_f32)


def _partner(graph: Graph, x: Node) -> tuple[Node, list[int]]:
    """Draws an earlier tensor or a new input that broadcasts to x.

    Returns that tensor, and the dimensions of x to which its own dimensions correspond.
    """
    found = []
    for node in [*graph.inputs, *graph.funcs]:
        dims = [x.shape.index(size) for size in node.shape if size in x.shape]
        is_like = node.is_float if x.is_float else node.type == x.type
        if node is not x and is_like and not node.is_tuple and len(set(dims)) == len(node.shape):
            found.append((node, dims))
    if found and graph.chance(0.6):
        return graph.random.choice(found)
    dims = [d for d in range(len(x.shape)) if graph.chance(0.65)]
    return graph.input(x.type.replace("tf32", "f32"), [x.shape[d] for d in dims]), dims


def combine(graph: Graph, x: Node, partner: tuple[Node, list[int]] | None = None) -> Node | None:
    if x.type == "bool":
        return None
    y, dims = partner or _partner(graph, x)
    axes = Axes(x.shape)
    (a, from_x), (b, from_y) = read(x, axes), read(y, [axes[d] for d in dims])
    absent = [d for d in range(len(axes)) if d not in dims]
    spread = np.expand_dims(y.eager.transpose(np.argsort(dims)), absent)
    reads = [from_x, from_y]
    if x.exact and y.exact and graph.chance(0.15):
        if graph.chance(0.3):
            return graph.define(axes, a < b, x.eager < spread, reads)
        eager = np.where(x.eager < spread, -x.eager, spread)
        return graph.define(axes, tw.select(a < b, -a, b), eager, reads)
    if graph.chance(0.2):
        ours, theirs = graph.random.choice(PICKS)
        return graph.define(axes, ours(a, b), theirs(x.eager, spread), reads)
    op = graph.random.choice(ARITHMETIC if x.is_float else ARITHMETIC + INTEGER_OPS)
    eager = np.asarray(op(x.eager, spread))
    sizes = rms(x.eager), rms(y.eager)
    terms = math.prod(sizes) if op is ARITHMETIC[2] else max(sizes)
    return graph.define(axes, op(a, b), eager, reads, exact=stays_whole(eager, x, y), terms=terms)


def mask(graph: Graph, x: Node) -> Node | None:
    if len(x.shape) < 2 or x.type == "bool":
        return None
    axes = Axes(x.shape)
    value, source = read(x, axes)
    shift = graph.random.randint(-2, 2)
    eager = np.where(np.tri(*x.eager.shape[-2:], shift, dtype=bool), x.eager, x.eager.dtype.type(1))
    return graph.define(axes, tw.select(axes[-1] <= axes[-2] + shift, value, 1), eager, [source])


def transpose(graph: Graph, x: Node) -> Node | None:
    if len(x.shape) < 2:
        return None
    order = graph.random.sample(range(len(x.shape)), len(x.shape))
    axes = Axes([x.shape[d] for d in order])
    value, source = read(x, [axes[order.index(d)] for d in range(len(order))])
    return graph.define(axes, value, x.eager.transpose(order), [source])


def _along(x: Node, d: int, size: Size) -> tuple[Axes, list[Any], list[dict[str, int] | None]]:
    """Returns axes for x's shape with dimension d resized, and the indices and Read steps of an
    identity access. The caller changes entry d of the last two.
    """
    axes = Axes([*x.shape[:d], size, *x.shape[d + 1 :]])
    return axes, list(axes), [{axis.name: 1} for axis in axes]


def resample(graph: Graph, x: Node) -> Node | None:
    """Flips, rolls, strides or repeats along one dimension."""
    d = graph.random.randrange(len(x.shape))
    old, n = x.shape[d], graph.random.randint(2, 3)
    size, index, step = graph.random.choice(
        [
            (old, lambda i, extent: extent - 1 - i, 1),
            (old, lambda i, extent: (i + n) % extent, None),
            (Size((old.expr + n - 1) // n, (old.value + n - 1) // n), lambda i, _: n * i, n),
            (Size(old.expr * n, old.value * n), lambda i, _: i // n, 1),
        ]
    )
    if elements_of(x.shape) // old.value * size.value > MOST_ELEMENTS:
        return None
    axes, at, steps = _along(x, d, size)
    at[d], steps[d] = index(axes[d], old.expr), step and {axes[d].name: step}
    eager = x.eager.take(index(np.arange(size.value), old.value), d)
    return graph.define(axes, x.tensor[tuple(at)], eager, [Read(x, steps)])


def reshape(graph: Graph, x: Node) -> Node | None:
    d = graph.random.randrange(len(x.shape))
    size = x.shape[d]
    factors = [n for n in (2, 3, 4, 8) if math.isfinite(size.bound) and size.value % n == 0]
    if factors and len(x.shape) < 4 and graph.chance(0.5):
        n = graph.random.choice(factors)
        rest = size.value // n
        axes = Axes([*x.shape[:d], Size(rest, rest), Size(n, n), *x.shape[d + 1 :]])
        middle, steps = [axes[d] * n + axes[d + 1]], [{axes[d].name: n, axes[d + 1].name: 1}]
        after = axes[d + 2 :]
    elif d + 1 < len(x.shape):
        inner = x.shape[d + 1]
        merged = Size(size.expr * inner.expr, size.value * inner.value)
        axes = Axes([*x.shape[:d], merged, *x.shape[d + 2 :]])
        middle, steps = [axes[d] // inner.expr, axes[d] % inner.expr], [{axes[d].name: 1}, None]
        after = axes[d + 1 :]
    else:
        return None
    steps = [{axis.name: 1} for axis in axes[:d]] + steps + [{axis.name: 1} for axis in after]
    eager = x.eager.reshape([size.value for size in axes.sizes])
    return graph.define(axes, x.tensor[(*axes[:d], *middle, *after)], eager, [Read(x, steps)])


def _padded(graph: Graph, x: Node, d: int, sides: tuple[int, int]) -> tuple[Any, np.ndarray, bool]:
    """Draws a boundary condition for x.

    Returns the padded DSL tensor, the NumPy values padded by `sides` along dimension d, and whether
    the padding is a constant.
    """
    widths = [sides if each == d else (0, 0) for each in range(len(x.shape))]
    if graph.chance(0.15):
        return tw.pad_edge(x.tensor), np.pad(x.eager, widths, "edge"), False
    if graph.chance(0.15) and max(sides) < x.shape[d].bound < math.inf:
        return tw.pad_reflect(x.tensor), np.pad(x.eager, widths, "reflect"), False
    fill = graph.random.choice([0, 0, 1])
    padded = np.pad(x.eager, widths, constant_values=fill)
    return tw.pad(x.tensor, bool(fill) if x.type == "bool" else fill), padded, True


def pad(graph: Graph, x: Node) -> Node | None:
    d = graph.random.randrange(len(x.shape))
    before, after = graph.random.randint(0, 3), graph.random.randint(0, 3)
    tensor, eager, is_constant = _padded(graph, x, d, (before, after))
    axes, at, steps = _along(x, d, Size(x.shape[d].expr + before + after, eager.shape[d]))
    at[d], steps[d] = axes[d] - before, steps[d] if is_constant else None
    return graph.define(axes, tensor[tuple(at)], eager, [Read(x, steps)])


def concatenate(graph: Graph, x: Node) -> Node | None:
    d = graph.random.randrange(len(x.shape))
    old, more = x.shape[d], graph.size(min(17, 2 * x.shape[d].value))
    y = graph.input(x.type.replace("tf32", "f32"), [*x.shape[:d], more, *x.shape[d + 1 :]])
    axes, at, steps = _along(x, d, Size(old.expr + more.expr, old.value + more.value))
    at[d] = axes[d] - old.expr
    value = tw.select(axes[d] < old.expr, x.tensor[tuple(axes)], y.tensor[tuple(at)])
    eager = np.concatenate([x.eager, y.eager], d)
    return graph.define(axes, value, eager, [Read(x, steps), Read(y, steps)])


def gather(graph: Graph, x: Node) -> Node | None:
    d = graph.random.randrange(len(x.shape))
    count = graph.size(MOST_ELEMENTS * x.shape[d].value // elements_of(x.shape))
    positions = graph.numbers.integers(0, x.shape[d].value, count.value)
    ids = graph.input(graph.random.choice(["i32", "i64"]), [count], positions)
    axes, at, steps = _along(x, d, count)
    (at[d], from_ids), steps[d] = read(ids, [axes[d]]), None
    return graph.define(
        axes, x.tensor[tuple(at)], x.eager.take(positions, d), [Read(x, steps), from_ids]
    )


def _fold(
    graph: Graph, axes: Axes, over: Axes, value: Any, source: Read, terms: np.ndarray
) -> Node:
    """Draws a reduction of `value`. `terms` has NumPy's values, with the reduced axes last."""
    x, ks = source.node, list(over)
    kinds = ["sum"] * 3 + ["max", "min", "range"] + ["argmax", "argmin"] * x.exact
    kind = "sum" if x.type == "bool" else graph.random.choice(kinds)
    terms = np.ascontiguousarray(terms)  # NumPy sums pairwise only along a dense dimension.
    if kind == "sum":
        eager = np.asarray(terms.sum(-1, dtype=terms.dtype if terms.itemsize >= 4 else np.int32))
        exact = stays_whole(np.abs(terms).sum(-1, dtype=np.float64), x)
        usual = rms(terms) * math.sqrt(terms.shape[-1])
        total = tw.sum(ks, value)
        return graph.define(axes, total, eager, [source], exact=exact, reduced=over, terms=usual)
    if kind == "range" and x.is_float:
        ends = tw.reduce(
            ks,
            (value, value),
            (math.inf, -math.inf),
            lambda a, b: (tw.minimum(a[0], b[0]), tw.maximum(a[1], b[1])),
        )
        pair = graph.define(axes, ends, np.asarray(terms.min(-1)), [source], reduced=over)
        axes = Axes(pair.shape)
        (low, high), from_pair = read(pair, axes)
        eager = np.asarray(terms.max(-1) - terms.min(-1))
        exact = stays_whole(eager, x)
        return graph.define(axes, high - low, eager, [from_pair], exact=exact, terms=rms(terms))
    if kind.startswith("arg"):
        return _position_of_extreme(graph, axes, over, value, source, terms, kind)
    kind = kind.replace("range", "max")
    eager = np.asarray(getattr(terms, kind)(-1))
    return graph.define(axes, getattr(tw, kind)(ks, value), eager, [source], reduced=over)


def _position_of_extreme(
    graph: Graph, axes: Axes, over: Axes, value: Any, source: Read, terms: np.ndarray, kind: str
) -> Node:
    eager = np.asarray(getattr(terms, kind)(-1))
    node = graph.define(axes, getattr(tw, kind)(list(over), value), eager, [source], reduced=over)
    # The DSL turns argmax or argmin into two Funcs: a reduction over (value, position) pairs, and a
    # Func that takes the position from each pair.
    pairs = dataclasses.replace(node, name=f"{node.name}_{kind}", is_tuple=True)
    node.reduced, node.reads = {}, [Read(pairs, [{name: 1} for name in node.axes])]
    graph.funcs.insert(-1, pairs)
    return node


def reduce(graph: Graph, x: Node) -> Node | None:
    rank = len(x.shape)
    dims = sorted(graph.random.sample(range(rank), 2 if rank > 1 and graph.chance(0.25) else 1))
    if rank > 1 and graph.chance(0.4):
        dims = [rank - 1]
    kept = [d for d in range(rank) if d not in dims]
    axes, over = Axes([x.shape[d] for d in kept]), Axes([x.shape[d] for d in dims], "kr")
    value, source = read(x, [[*axes, *over][(kept + dims).index(d)] for d in range(rank)])
    terms = x.eager.transpose(kept + dims).reshape(*(x.eager.shape[d] for d in kept), -1)
    folded = _fold(graph, axes, over, value, source, terms)
    if (folded.is_float if x.is_float else folded.type == x.type) and graph.chance(0.5):
        return combine(graph, x, (folded, kept))  # Broadcasts back, as a softmax or a norm does.
    return folded


def _windows(
    graph: Graph, x: Node, d: int
) -> tuple[Any, Size, Axes, Callable[[Any], tuple[Any, dict[str, int] | None]], np.ndarray]:
    """Draws sliding windows along dimension d of x.

    Returns the padded tensor, the number of windows, the axes over the taps, a function from the
    window's axis to the input index and its Read steps, and NumPy's windows.
    """
    taps, stride = graph.random.randint(2, 4), graph.random.choice([1, 1, 2])
    dilation = graph.random.choice([1, 1, 2])
    reach = dilation * (taps - 1)
    before = graph.random.randint(0, reach)
    tensor, padded, is_constant = _padded(graph, x, d, (before, reach - before))
    old, over = x.shape[d], Axes([Size(taps, taps)], "r")

    def index(axis: Any) -> tuple[Any, dict[str, int] | None]:
        steps = {axis.name: stride, "r": dilation} if is_constant else None
        return stride * axis + dilation * over[0] - before, steps

    eager = sliding_window_view(padded, reach + 1, d)[..., ::dilation]
    eager = eager.take(np.arange(0, old.value, stride), d)
    return tensor, Size((old.expr + stride - 1) // stride, eager.shape[d]), over, index, eager


def pool(graph: Graph, x: Node) -> Node | None:
    d = graph.random.randrange(len(x.shape))
    tensor, count, over, index, terms = _windows(graph, x, d)
    axes, at, steps = _along(x, d, count)
    at[d], steps[d] = index(axes[d])
    return _fold(graph, axes, over, tensor[tuple(at)], Read(x, steps), terms)


def _as_factor(graph: Graph, x: Node) -> Node | None:
    if x.type in ("f16", "bf16", "i8") or (x.type == "f32" and graph.chance(0.3)):
        return x
    if x.is_float:
        return convert(graph, x, graph.random.choice(["f16", "f16", "bf16"]))
    return convert(graph, x, "i8") if not np.any(np.abs(x.eager.astype(float)) > 30_000) else None


def _contract(
    graph: Graph, axes: Axes, over: Axes, sides: list[tuple[Any, Read]], product: Formula
) -> Node:
    """Defines the sum over `over` of the product of the two `sides`.

    `product(convert)` computes this contraction in NumPy, after applying `convert` to each operand.
    """
    (a, from_a), (b, from_b) = sides
    x, w = from_a.node, from_b.node
    factor_type = x.type
    eager = product(lambda side: side.astype(np.float32 if x.is_float else np.int32))
    exact = stays_whole(product(lambda side: np.abs(side.astype(np.float64))), x, w)
    if x.type == "f32" and graph.chance(0.5):
        a, b, factor_type = tw.narrow(tw.tf32, a), tw.narrow(tw.tf32, b), "tf32"
        eager = product(lambda side: rounded(side, "tf32"))
        exact = exact and not np.any(np.abs(x.eager) > 2048)
    usual = rms(x.eager) * rms(w.eager) * math.sqrt(elements_of(over.sizes))
    value = tw.sum(list(over), a * b if graph.chance(0.7) else b * a)
    node = graph.define(
        axes, value, eager, [from_a, from_b], exact=exact, reduced=over, terms=usual
    )
    node.factor_type = factor_type
    if factor_type == "tf32" and not node.exact:
        node.epsilon = max(node.epsilon, 2.0**-10)
    return node


def matmul(graph: Graph, operand: Node) -> Node | None:
    x = _as_factor(graph, operand) if len(operand.shape) in (2, 3) else None
    if x is None:
        return None
    columns = graph.size(MOST_ELEMENTS // elements_of(x.shape[:-1]))
    axes, over = Axes([*x.shape[:-1], columns]), Axes(x.shape[-1:], "k")
    batch = len(x.shape) - 2 if graph.chance(0.5) else 0
    w = graph.input(x.type, [*x.shape[:batch], x.shape[-1], columns])
    sides = [read(x, [*axes[:-1], *over]), read(w, [*axes[:batch], *over, axes[-1]])]
    return _contract(graph, axes, over, sides, lambda to: to(x.eager) @ to(w.eager))


def convolve(graph: Graph, operand: Node) -> Node | None:
    """Draws a channels-last 1-D convolution along the second-to-last dimension."""
    x = _as_factor(graph, operand) if len(operand.shape) > 1 else None
    if x is None:
        return None
    d = len(x.shape) - 2
    tensor, count, taps, index, windows = _windows(graph, x, d)
    filters = graph.size(MOST_ELEMENTS // elements_of(x.shape[:-1]))
    axes, over = Axes([*x.shape[:d], count, filters]), Axes([*taps.sizes, x.shape[-1]], "rk")
    over[0] = taps[0]
    w = graph.input(x.type, [filters, *over.sizes])
    position, step = index(axes[d])
    steps = [*({axis.name: 1} for axis in axes[:d]), step, {"k": 1}]
    sides = [(tensor[(*axes[:d], position, over[1])], Read(x, steps)), read(w, [axes[-1], *over])]
    return _contract(
        graph,
        axes,
        over,
        sides,
        lambda to: np.tensordot(to(windows), to(w.eager), ([-1, -2], [1, 2])),
    )


ELEMENTWISE = [activate, activate, convert, combine, combine, combine, mask]
MOVEMENTS = [transpose, resample, reshape, pad, concatenate, gather]
REDUCTIONS = [reduce, reduce, pool]
CONTRACTIONS = [matmul, matmul, convolve]
