"""Pipelines that sort, inputs with many ties, and NumPy's answer."""

import numpy as np
from numerics import DTYPES

import tilewright as tw

TYPES = (
    *(tw.boolean, tw.u8, tw.i8, tw.u16, tw.i16, tw.u32, tw.i32, tw.i64),
    *(tw.f16, tw.bf16, tw.f32, tw.f64),
)


def sorting(type, shape, k=None, axis=-1, descending=False):
    """A sort, or with `k` a top-k, that returns values and indices."""
    x = tw.Input("x", type, shape)
    if k is None:
        return tw.Pipeline("sort", [x], tw.sort(x, axis=axis, descending=descending, name="s"))
    return tw.Pipeline("top_k", [x], tw.top_k(x, k, axis=axis, largest=descending, name="s"))


def elements(type, shape):
    """Half of them are drawn from the type's special values, and half from its whole range."""
    random, dtype = np.random.default_rng(0), np.dtype(DTYPES[type])
    if type == tw.boolean:
        return random.random(shape) < 0.5
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        special = np.array([low, low + 1, 0, 1, high - 1, high], dtype)
        others = random.integers(low, high, shape, dtype)
    else:
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1]).astype(dtype)
        others = random.normal(size=shape).astype(dtype)
    return np.where(random.random(shape) < 0.5, random.choice(special, shape), others)


def assert_in_order(results, x, k=None, axis=-1, descending=False):
    values, indices = results
    wide = x if x.dtype.kind in "iub" else x.astype(np.float64)
    ranks = np.unique(wide, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if descending else ranks, axis, kind="stable")
    order = order if k is None else order.take(range(k), axis)
    np.testing.assert_array_equal(indices, order)
    want = np.take_along_axis(wide, order, axis)
    values = np.asarray(values).astype(want.dtype)
    np.testing.assert_array_equal(values, want)
    np.testing.assert_array_equal(np.signbit(values[want == 0]), np.signbit(want[want == 0]))
