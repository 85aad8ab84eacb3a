"""Constants, sizes, views, concatenation and padding."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

import tilewright as tw
from tilewright._onnx.element_types import type_numbered, type_of_array
from tilewright._onnx.node import Node, chosen, dimension, dimensions
from tilewright._onnx.registry import Numbers, Sizes, lowers
from tilewright._tensor.builder import Op
from tilewright._tensor.ops import creation, joins, views
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import converted, is_float
from tilewright._tensor.values import Size, Value, count, divisor, holds, is_one, replaced, settled

_FAR = 2**40
"""Exporters write an open end of a slice as a number beyond this."""
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


@lowers("Constant")
def constant_tensor(
    node: Node, *, value: Any, value_float: Any, value_floats: Any, value_int: Any, value_ints: Any
) -> Value:
    for given, kind in [
        (value_float, np.float32),
        (value_floats, np.float32),
        (value_int, np.int64),
        (value_ints, np.int64),
    ]:
        if given is not None:
            return node.constants.constant(np.array(given, kind))
    return node.constants.constant(_array_of(node, value))


def _array_of(node: Node, tensor: Any) -> Any:
    if not isinstance(tensor, onnx.TensorProto):
        raise Refusal("has no tensor as its value")
    type_numbered(tensor.data_type)
    return node.file.array(tensor)


@lowers("ConstantOfShape")
def full(node: Node, shape: Sizes, *, value: Any) -> Value:
    array = np.float32(0) if value is None else _array_of(node, value)
    return creation.filled(node.op(shape, type_of_array(array)), array.item())


@lowers("Range")
def arange(node: Node, start: Sizes, limit: Sizes, delta: Numbers, *, stash_type: int = 1) -> Value:
    """Computes floats in f64, which is at least as exact as `stash_type` asks."""
    (first,), (end,), (step,), dtype = start, limit, delta, node.input(0).dtype
    if not is_float(dtype):
        length = -((first - end) // step if step > 0 else (end - first) // -step)
    elif not isinstance(gap := end - first, tw.Expr):
        length = math.ceil(gap / step)
    elif step == 1 and all(isinstance(it, tw.Expr) or it % 1 == 0 for it in (first, end)):
        first, end = (it if isinstance(it, tw.Expr) else int(it) for it in (first, end))
        length = end - first
    else:
        raise Refusal("has a dynamic length, and floats that are not whole. Fix the dims")
    return creation.arange(node.op([tw.maximum(length, 0)], dtype), first, step)


@lowers("EyeLike")
def identity_matrix(node: Node, x: Value, *, dtype: int | None, k: int) -> Value:
    op = node.op(x.shape, x.dtype if dtype is None else type_numbered(dtype))
    return op.view(lambda at: converted(at[1] - at[0] == k, op.dtype))


@lowers("Trilu")
def triangle(node: Node, x: Value, k: Value | None, *, upper: int) -> Value:
    diagonal = 0 if k is None else k.read([0] * k.rank)
    return creation.triangle(node.like(x), x, diagonal, is_lower=not upper)


@lowers("Shape")
def shape_of(node: Node, x: Value, *, start: int = 0, end: int | None) -> Value:
    sizes = x.shape[start:end]
    return node.constants.sizes(sizes, [len(sizes)])


@lowers("Size")
def size_of(node: Node, x: Value) -> Value:
    return node.constants.sizes([count(x.shape)], [])


@lowers("Identity")
def identity(node: Node, x: Any) -> Any:
    return x


def reshaped(node: Node, x: Value, shape: Sequence[Size], role: str = "") -> Value:
    return views.reshape(node.step(role, shape, x.dtype), x)


def permuted(node: Node, x: Value, dims: Sequence[int], role: str = "") -> Value:
    order = tuple(dims.index(d) for d in x.order)
    return views.permute(node.step(role, [x.shape[d] for d in dims], x.dtype, order), x, dims)


@lowers("Reshape")
def reshape(node: Node, x: Value, shape: Sizes, *, allowzero: int = 0) -> Value:
    sizes = [x.shape[d] if holds(it == 0) and not allowzero else it for d, it in enumerate(shape)]
    free = [d for d, size in enumerate(sizes) if holds(size == -1)]
    total, given = count(x.shape), count([it for d, it in enumerate(sizes) if d not in free])
    if len(free) > 1 or (free and holds(given == 0)):
        raise Refusal(f"cannot work out the size -1 in [{', '.join(map(str, shape))}]")
    if free:
        sizes[free[0]] = _quotient(x.shape, [it for d, it in enumerate(sizes) if d not in free])
    node.equal(total, count(sizes))
    return reshaped(node, x, sizes)


def _quotient(factors: Sequence[Size], divisors: Sequence[Size]) -> Size:
    """Cancels equal sizes first, since the index algebra cancels none that might be 0."""
    over, under = list(factors), []
    for size in divisors:
        if equal := [n for n, it in enumerate(over) if holds(it == size)]:
            del over[equal[0]]
        else:
            under.append(size)
    return count(over) // divisor(count(under))


@lowers("Flatten")
def flatten(node: Node, x: Value, *, axis: int) -> Value:
    return reshaped(node, x, [count(x.shape[:axis]), count(x.shape[axis:])])


@lowers("Squeeze")
def squeeze(node: Node, x: Value, axes: Numbers) -> Value:
    if axes is None:
        dims = [d for d, size in enumerate(x.shape) if is_one(size)]
        for size in x.shape:
            if not isinstance(size, int):
                node.require_positive(abs(size - 1), f"{size} not to be 1, since it has no axes")
    else:
        dims = dimensions(axes, x.rank)
    kept = [d for d in range(x.rank) if d not in dims]
    for d in dims:
        node.equal(x.shape[d], 1)
    op = node.step("", [x.shape[d] for d in kept], x.dtype)
    return op.view(
        lambda at: x.read([at[kept.index(d)] if d in kept else 0 for d in range(x.rank)]), x
    )


@lowers("Unsqueeze")
def unsqueeze(node: Node, x: Value, axes: Numbers) -> Value:
    rank, sizes = x.rank + len(axes), iter(x.shape)
    dims = dimensions(axes, rank)
    return reshaped(node, x, [1 if d in dims else next(sizes) for d in range(rank)])


@lowers("Transpose")
def transpose(node: Node, x: Value, *, perm: list[int] | None) -> Value:
    return permuted(node, x, [*range(x.rank)][::-1] if perm is None else dimensions(perm, x.rank))


@lowers("Expand")
def expand(node: Node, x: Value, shape: Sizes) -> Value:
    return views.expand(node.step("", node.broadcast(x.shape, shape), x.dtype), x)


@lowers("Tile")
def tile(node: Node, x: Value, repeats: Sizes) -> Value:
    shape = [size * times for size, times in zip(x.shape, repeats, strict=True)]
    return views.repeat(node.step("", shape, x.dtype), x)


def sliced(node: Node, x: Value, d: int, first: Size, length: Size, step: int = 1) -> Value:
    op = node.step("", replaced(x.shape, d, length), x.dtype, x.order)
    if holds(length == 0):
        return creation.filled(op, 0)
    if isinstance(last := x.shape[d] - 1, int) and not isinstance(op.shape[d], int):
        # Its reader may run to a size that only a check of each call makes equal to `length`.
        return op.view(
            lambda at: x.read(replaced(at, d, tw.clamp(first + at[d] * step, 0, last))), x
        )
    return views.slice_along(op, x, d, first, step)


@lowers("Slice")
def slice_(node: Node, x: Value, starts: Sizes, ends: Sizes, axes: Numbers, steps: Numbers) -> Any:
    dims = dimensions(range(len(starts)) if axes is None else axes, x.rank)
    for d, start, end, step in zip(dims, starts, ends, steps or [1] * len(dims), strict=True):
        size, step = x.shape[d], max(-_FAR, min(step, _FAR))
        if step > 0:
            first, last = (_bound(it, size, 0, size) for it in (start, end))
        else:
            first, last = _bound(start, size, 0, size - 1), _bound(end, size, -1, size - 1)
        span = last - first if step > 0 else tw.minimum(first - last, size)
        x = sliced(node, x, d, first, settled((tw.maximum(span, 0) - 1) // abs(step) + 1), step)
    return x


def _bound(index: Size, size: Size, low: int, high: Size) -> Size:
    """A slice's start or end: counted from the back if it is negative, and then clamped."""
    if (
        isinstance(index, int)
        and abs(index) >= 2**31 - 1
        and (abs(index) >= _FAR or holds(size <= abs(index)))
    ):
        return high if index > 0 else low
    is_negative = tw.clamp(-index, 0, 1)
    return settled(tw.clamp(index + is_negative * size, low, high))


@lowers("Split")
def split(node: Node, x: Value, split: Sizes, *, axis: int, num_outputs: int | None) -> Any:
    d, parts = dimension(axis, x.rank), num_outputs or node.outputs
    if split is None:
        most = (x.shape[d] + parts - 1) // parts
        split = [tw.clamp(x.shape[d] - n * most, 0, most) for n in range(parts)]
        if holds(most * parts == x.shape[d]):
            split = [most] * parts
    return tuple(pieces(node, x, d, split))


def pieces(node: Node, x: Value, d: int, sizes: Sequence[Size]) -> list[Value]:
    node.equal(sum(sizes), x.shape[d])
    starts = itertools.accumulate(sizes, initial=0)
    return [sliced(node, x, d, first, size) for first, size in zip(starts, sizes, strict=False)]


@lowers("Concat")
def concatenate(node: Node, *parts: Value, axis: int) -> Value:
    return joined(node.op, node, parts, axis)


def joined(make: Callable[..., Op], node: Node, parts: Sequence[Value], axis: int) -> Value:
    """`make` gives the Op, from a shape, a type and an order."""
    d = dimension(axis, parts[0].rank)
    shape = [
        sum(sizes) if e == d else functools.reduce(node.equal, sizes)
        for e, sizes in enumerate(zip(*(x.shape for x in parts), strict=True))
    ]
    if not all(holds(x.shape[d] == parts[0].shape[d]) for x in parts):
        parts = [_as_a_func(node, x) for x in parts]
    return joins.concatenate(make(shape, parts[0].dtype, parts[0].order), parts, d)


def _as_a_func(node: Node, x: Value) -> Value:
    """A part of unequal size is read under a condition. Through a view that divides its indices, as
    a roll of windows does, such a read could not be proved to be in bounds.
    """
    is_plain = x.tensor is not None or x.positional
    return x if is_plain else node.step("part", x.shape, x.dtype, x.order).result(x.read)


@lowers("Pad")
def pad(node: Node, x: Value, pads: Sizes, value: Any, axes: Numbers, *, mode: str) -> Value:
    dims = dimensions(range(x.rank) if axes is None else axes, x.rank)
    before, shape = [0] * x.rank, list(x.shape)
    for d, start, end in zip(dims, pads[: len(dims)], pads[len(dims) :], strict=True):
        before[d], shape[d] = start, shape[d] + start + end
        if mode in ("reflect", "edge") and (holds(start < 0) or holds(end < 0)):
            first = tw.maximum(-start, 0)  # The crop comes first, and so moves the edge.
            x = sliced(node, x, d, first, x.shape[d] - first - tw.maximum(-end, 0))
            before[d] = start + first
    fill = node.constants.number(value)
    if isinstance(fill, Value):
        fill = (
            0 if holds(count(fill.shape) == 0) else converted(fill.read([0] * fill.rank), x.dtype)
        )
    op = node.step("", shape, x.dtype, x.order)
    return joins.pad(op, x, before, chosen("mode", mode, _PAD_MODES), 0 if fill is None else fill)


@lowers("DepthToSpace")
def depth_to_space(node: Node, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (n, c, h, w), side = x.shape, blocksize
    depth = c // side**2
    node.equal(depth * side**2, c)
    channels, dims = chosen(
        "mode",
        mode,
        {
            "DCR": ([side, side, depth], [0, 3, 4, 1, 5, 2]),
            "CRD": ([depth, side, side], [0, 1, 4, 2, 5, 3]),
        },
    )
    blocks = permuted(node, reshaped(node, x, [n, *channels, h, w]), dims)
    return reshaped(node, blocks, [n, depth, h * side, w * side])


@lowers("SpaceToDepth")
def space_to_depth(node: Node, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (n, c, h, w), side = x.shape, blocksize
    node.equal(h // side * side, h)
    node.equal(w // side * side, w)
    dims = chosen("mode", mode, {"DCR": [0, 3, 5, 1, 2, 4], "CRD": [0, 1, 3, 5, 2, 4]})
    blocks = permuted(node, reshaped(node, x, [n, c, h // side, side, w // side, side]), dims)
    return reshaped(node, blocks, [n, c * side**2, h // side, w // side])
