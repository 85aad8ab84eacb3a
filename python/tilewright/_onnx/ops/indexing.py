"""Gathers and scatters. A negative index counts from the end, and a bad one fails the call."""

import tilewright as tw
from tilewright import _compiler
from tilewright._onnx.node import Node, chosen, dimension, dimensions
from tilewright._onnx.registry import Sizes, lowers
from tilewright._tensor.ops import gathers, scatters, writes
from tilewright._tensor.ops.views import wrapped
from tilewright._tensor.ops.writes import Move
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import Expr, converted
from tilewright._tensor.values import Index, Size, Value, Write, holds, replaced

_COMBINERS = {
    "none": None,
    "add": "sum",
    "mul": "prod",
    "max": "amax",
    "min": "amin",
    "mean": "mean",
}


def _from_the_start(index: Value, size: Size) -> Value:
    def read(at: Index) -> Expr:
        return wrapped(converted(index.read(at), tw.i64), size)

    return Value(index.shape, tw.i64, read, index.order, positional=index.positional)


def _checked(node: Node, index: Value, size: Size) -> Value:
    """Prepares indices that are a formula, such as a range, for a dimension of `size`. The language
    refuses such a read of a fixed dimension unless it is in bounds for all sizes.
    """
    op = node.step("index", index.shape, tw.i64)
    element = index.read(op.axes(index.shape))
    is_a_formula = _compiler._range_of(tw.Expr(element)) is not None
    if not is_a_formula or (holds(element >= -size) and holds(element < size)):
        return index
    last = index.read([n - 1 for n in index.shape])
    if not (holds(element >= 0) and holds(element <= last)):
        return op.result(index.read)  # Each call checks the elements of a Func.
    node.require_positive(size - last, f"indices below {size}")
    return op.view(lambda at: tw.minimum(index.read(at), size - 1), index)


def _require_within(node: Node, index: Value, x: Value, d: int) -> None:
    """Along each dimension but d, the indices may not be longer than x."""
    for e, (own, size) in enumerate(zip(index.shape, x.shape, strict=True)):
        if e != d:
            node.require_positive(size - own + 1, "indices that are no larger than its data")


@lowers("Gather")
def gather(node: Node, x: Value, indices: Value, *, axis: int) -> Value:
    d = dimension(axis, x.rank)
    op = node.op([*x.shape[:d], *indices.shape, *x.shape[d + 1 :]], x.dtype)
    if isinstance(index := node.constants.number(indices), int):
        node.require_positive(
            x.shape[d] - max(index, -index - 1), f"a size beyond the index {index}"
        )
        position = wrapped(index, x.shape[d])
        return op.view(lambda at: x.read([*at[:d], position, *at[d + indices.rank :]]), x)
    return gathers.index(op, x, [*[None] * d, _checked(node, indices, x.shape[d])])


@lowers("GatherElements")
def gather_elements(node: Node, x: Value, indices: Value, *, axis: int) -> Value:
    d = dimension(axis, x.rank)
    _require_within(node, indices, x, d)
    return gathers.gather(
        node.op(indices.shape, x.dtype),
        x,
        d,
        _from_the_start(_checked(node, indices, x.shape[d]), x.shape[d]),
    )


def _positions(node: Node, x: Value, indices: Value, batch: int) -> tuple[list[Size], Move]:
    """The shape of what the tuples in `indices` select, and where each element of that is in x."""
    *tuples, depth = indices.shape
    if not isinstance(depth, int):
        raise Refusal("needs its indices' last size to be fixed")
    for d in range(batch):
        node.equal(tuples[d], x.shape[d])

    def position(at: Index) -> Index:
        own, rest = at[: len(tuples)], at[len(tuples) :]
        found = (wrapped(indices.read([*own, n]), x.shape[batch + n]) for n in range(depth))
        return [*own[:batch], *found, *rest]

    return [*tuples, *x.shape[batch + depth :]], position


@lowers("GatherND")
def gather_slices(node: Node, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    shape, position = _positions(node, x, indices, batch_dims)
    return gathers.gathered(node.op(shape, x.dtype), x, [indices], position)


@lowers("Scatter", "ScatterElements")
def scatter(
    node: Node, x: Value, indices: Value, updates: Value, *, axis: int, reduction: str = "none"
) -> Value:
    d, how = dimension(axis, x.rank), chosen("reduction", reduction, _COMBINERS)
    _require_within(node, indices, x, d)
    for sizes in zip(indices.shape, updates.shape, strict=True):
        node.equal(*sizes)
    index = _from_the_start(_checked(node, indices, x.shape[d]), x.shape[d])
    return scatters.scatter_reduce(node.like(x), x, d, index, updates, how, include_self=True)


@lowers("ScatterND")
def scatter_slices(
    node: Node, x: Value, indices: Value, updates: Value, *, reduction: str = "none"
) -> Value:
    shape, position = _positions(node, x, indices, 0)
    for sizes in zip(shape, updates.shape, strict=True):
        node.equal(*sizes)
    how = chosen("reduction", reduction, _COMBINERS)
    return scatters.reduced_into(node.like(x), Write(x, shape, position, updates.read, how))


@lowers("TensorScatter")
def append_to_cache(
    node: Node, cache: Value, update: Value, starts: Value | None, *, axis: int, mode: str
) -> Value:
    d, wraps = (
        dimension(axis, cache.rank),
        chosen("mode", mode, {"linear": False, "circular": True}),
    )
    node.require_positive(cache.shape[d] - update.shape[d] + 1, "an update that fits its cache")

    def position(at: Index) -> Index:
        place = at[d] + (0 if starts is None else starts.read(at[:1]))
        return replaced(at, d, place % cache.shape[d] if wraps else place)

    write = Write(cache, update.shape, position, update.read, is_distinct=True)
    return writes.after(node.like(cache), write)


@lowers("OneHot")
def one_hot(node: Node, labels: Value, depth: Sizes, values: Value, *, axis: int) -> Value:
    """A label out of range gives a row of off values."""
    d, classes = dimension(axis, labels.rank + 1), depth[0]
    classes = classes if isinstance(classes, tw.Expr) else int(classes)

    def element(at: Index) -> Expr:
        label = wrapped(converted(labels.read([*at[:d], *at[d + 1 :]]), tw.i64), classes)
        return tw.select(label == at[d], values.read([1]), values.read([0]))

    return node.op([*labels.shape[:d], classes, *labels.shape[d:]], values.dtype).result(element)


@lowers("ReverseSequence")
def reverse_sequences(
    node: Node, x: Value, lengths: Value, *, batch_axis: int, time_axis: int
) -> Value:
    batch, time = dimensions([batch_axis, time_axis], 2)
    node.equal(lengths.shape[0], x.shape[batch])

    def source(at: Index) -> Index:
        length = lengths.read([at[batch]])
        return replaced(at, time, tw.select(at[time] < length, length - 1 - at[time], at[time]))

    return gathers.gathered(node.like(x), x, [lengths], source)
