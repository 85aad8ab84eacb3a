"""Builds a pipeline, runs it on random data, and compares with the reference interpreter."""

import ml_dtypes
import numpy as np

import tilewright as tw

DTYPES = {
    tw.boolean: np.bool_,
    tw.f8e4m3: ml_dtypes.float8_e4m3fn,
    tw.f8e5m2: ml_dtypes.float8_e5m2,
    tw.f16: np.float16,
    tw.bf16: ml_dtypes.bfloat16,
    tw.f32: np.float32,
    tw.f64: np.float64,
    tw.u8: np.uint8,
    tw.i8: np.int8,
    tw.u16: np.uint16,
    tw.i16: np.int16,
    tw.u32: np.uint32,
    tw.i32: np.int32,
    tw.i64: np.int64,
}


def random_inputs(pipeline, seed=0, **sizes):
    """Draws normal floats, full-range int8s and unbiased bools. `sizes` sets the dynamic dims."""
    random = np.random.default_rng(seed)
    arrays = []
    for spec in pipeline.inputs:
        shape = [n if isinstance(n, int) else sizes[str(n)] for n in spec.shape]
        values = (
            random.integers(-128, 128, shape) if spec.type == tw.i8 else random.normal(size=shape)
        )
        arrays.append(values > 0 if spec.type == tw.boolean else values.astype(DTYPES[spec.type]))
    return arrays


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def assert_close(got, want, unit=None):
    """Asserts an RMS error within 4 units in the last place, no outlier, and matching NaNs."""
    assert got.shape == want.shape
    if got.dtype.kind in "iub":
        np.testing.assert_array_equal(got, want)
        return
    unit = unit or float(ml_dtypes.finfo(got.dtype).eps)
    got, finite = got.astype(np.float64), np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    if not finite.any():
        return
    error, size = np.abs(got[finite] - want[finite]), np.sqrt(np.mean(want[finite] ** 2))
    assert np.sqrt(np.mean(error**2)) <= 4 * unit * size
    assert np.all(error <= 32 * unit * (size + np.abs(want[finite])))


def assert_right(library, pipeline, arguments, unit=None):
    wide = [
        a.astype(np.float32) if getattr(a, "dtype", None) == DTYPES[tw.bf16] else a
        for a in arguments
    ]
    want = tw.reference(pipeline, *wide)
    got = library(*arguments)
    for one, wanted in zip(as_tuple(got), as_tuple(want), strict=True):
        assert_close(one, wanted, unit)


def check(pipeline, schedule, target, unit=None, **sizes):
    """Builds the pipeline, checks its results on random inputs, and returns the library."""
    library = tw.build(pipeline, schedule, target=target)
    assert_right(library, pipeline, random_inputs(pipeline, **sizes), unit)
    return library
