"""The kinds of Func in a random pipeline that work on bits. See stages.py."""

import numpy as np
import philox

import tilewright as tw

from .graph import DTYPES, Axes, Graph, Node, dsl_type, read

_UNSIGNED = {1: "u8", 2: "u16", 4: "u32", 8: "i64"}


def shuffle_bits(graph: Graph, x: Node) -> Node | None:
    """Draws a shift, a high multiply or a population count of an element's bits."""
    # A computed zero or NaN may have either sign.
    if x.type in ("bool", "tf32") or not x.exact or (x.is_float and np.isnan(x.eager).any()):
        return None
    axes = Axes(x.shape)
    value, source = read(x, axes)
    eager = x.eager
    if x.is_float:
        word = _UNSIGNED[np.dtype(DTYPES[x.type]).itemsize]
        value = tw.bit_cast(dsl_type(word), tw.narrow(dsl_type(x.type), abs(value)))
        eager = np.abs(eager).astype(DTYPES[x.type]).view(DTYPES[word])
    width, whole = 8 * eager.itemsize, eager.astype(object)
    # The counts run along the last axis, from below 0 to beyond the width.
    counts = np.arange(x.shape[-1].value) % (width + 3) - 1
    count, counts = axes[-1] % (width + 3) - 1, np.where(counts < 0, width, counts).astype(object)
    factor = graph.random.randrange(2 ** (width - 1))
    value, whole = graph.random.choice(
        [
            (value << count, whole << counts),
            (value >> count, whole >> counts),
            (tw.mul_high(value, factor), whole * factor >> width),
            (tw.popcount(value), np.vectorize(int.bit_count, [object])(whole % 2**width)),
        ]
    )
    return graph.define(
        axes, value, (whole % 2**64).astype(np.uint64).astype(eager.dtype), [source]
    )


def drop_out(graph: Graph, x: Node) -> Node | None:
    if x.type == "bool":
        return None
    axes = Axes(x.shape)
    value, source = read(x, axes)
    number, offset = graph.random.getrandbits(63), graph.random.getrandbits(40)
    seed, from_seed = read(graph.input("i64", [], np.array(number)), [])
    position = 0
    for axis, size in zip(axes, x.shape, strict=True):
        position = position * size.expr + axis
    words = philox.random_bits(number, offset, np.arange(x.eager.size)).reshape(x.eager.shape)
    kept = tw.select(tw.random_bits(seed, offset, position) < 3 << 30, value, 0)
    eager = np.where(words < 3 << 30, x.eager, x.eager.dtype.type(0))
    return graph.define(axes, kept, eager, [source, from_seed])


BITWISE = [shuffle_bits, shuffle_bits, drop_out]
