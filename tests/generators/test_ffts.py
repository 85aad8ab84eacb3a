"""Fourier transforms with their default schedules are accurate to about the last place."""

import numpy as np
import pytest
from targets import gpu_targets

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")


@pytest.fixture(params=["cpu", *gpu_targets("sm_90a")])
def target(request):
    return request.param


def assert_accurate(got, want, units):
    """The RMS error is at most `units` in the last place. NumPy's own is 0.5 to 1.2."""
    got = (
        got @ np.array([1, 1j], np.result_type(got, np.complex64)) if got.ndim > want.ndim else got
    )
    assert got.shape == want.shape
    unit = np.finfo(got.dtype).eps
    assert np.linalg.norm(got - want) <= units * unit * np.linalg.norm(want)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


@pytest.mark.parametrize(("rows", "n"), [(3, 4096), (13, 330)])
def test_real_rows(target, rows, n):
    x = normal(rows, n)
    library = tw.build(tw.ops.rfft(M=rows, N=n), target=target)
    assert_accurate(library(x), np.fft.rfft(x.astype(float)), 1.2)
    assert library.launches == 1


def test_the_inverse_in_float64(target):
    x = normal(5, 25, 2, dtype=float)
    library = tw.build(tw.ops.irfft(dtype="f64", M=5, n=48), target=target)
    assert_accurate(library(x), np.fft.irfft(x.astype(np.longdouble) @ [1, 1j]), 1.2)


def test_a_row_too_long_for_a_block(target):
    x = normal(1, 9000, 2)
    library = tw.build(tw.ops.fft(M=1, N=9000), target=target)
    assert_accurate(library(x), np.fft.fft(x @ [1, 1j]), 1.5)
    assert library.launches <= 4


def test_a_length_that_varies(target):
    library = tw.build(tw.ops.fft(M=3, N=(1, 10), inverse=True), target=target)
    for n in (1, 7, 10):
        x = normal(3, n, 2)
        assert_accurate(library(x), np.fft.ifft(x @ [1, 1j]), 2)


def test_the_passes_are_padded_and_take_turns_in_shared_memory():
    text = tw.explain(tw.ops.fft(M=4096, N=2048), target="sm_86", detail=True)
    sizes = [int(line.split()[2]) for line in text.splitlines() if "shared memory  " in line]
    assert 2048 * 8 < max(sizes) <= 2048 * 9
