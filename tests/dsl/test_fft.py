"""The Fourier transforms agree with NumPy's in the reference interpreter."""

import numpy as np
import pytest

import tilewright as tw


def transformed(name, x, *length, shape=None, **options):
    parts = [x.real, x.imag] if np.iscomplexobj(x) else [x]
    inputs = [tw.Input(f"x{n}", tw.f64, shape or x.shape) for n in range(len(parts))]
    y = getattr(tw, name)(inputs if len(inputs) == 2 else inputs[0], *length, **options)
    got = tw.reference(tw.Pipeline(name, inputs, y), *parts)
    return got if name == "irfft" else got[0] + 1j * got[1]


def complex_normal(*shape):
    return np.random.default_rng(0).normal(size=(*shape, 2)) @ [1, 1j]


def assert_close(got, want):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=0, atol=3e-15 * abs(want).max())


@pytest.mark.parametrize("n", [*range(1, 21), 23, 46, 57, 360])
def test_every_kind_of_length(n):
    z = complex_normal(2, n)
    half = z[:, : n // 2 + 1]
    assert_close(transformed("fft", z), np.fft.fft(z))
    assert_close(transformed("rfft", z.real), np.fft.rfft(z.real))
    assert_close(transformed("irfft", half, n), np.fft.irfft(half, n))


def test_a_long_column_takes_two_steps():
    z = complex_normal(600, 2)
    assert_close(transformed("ifft", z, dims=0), np.fft.ifft(z, axis=0))


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_several_dimensions(norm):
    z, ours, theirs = complex_normal(4, 3, 5), {"dims": (2, 0)}, {"axes": (2, 0), "norm": norm}
    assert_close(transformed("ifft", z, norm=norm, **ours), np.fft.ifftn(z, **theirs))
    assert_close(transformed("rfft", z.real, norm=norm, **ours), np.fft.rfftn(z.real, **theirs))
    assert_close(transformed("irfft", z, 6, norm=norm, **ours), np.fft.irfftn(z, (5, 6), **theirs))


@pytest.mark.parametrize("n", [1, 2, 7, 12])
def test_a_length_that_varies(n):
    z, length = complex_normal(n), tw.Dim("N", 1, 12)
    assert_close(transformed("ifft", z, shape=[length]), np.fft.ifft(z))
    assert_close(transformed("rfft", z.real, shape=[length]), np.fft.rfft(z.real))
    odd = transformed("irfft", z, 2 * length - 1, shape=[length])
    assert_close(odd, np.fft.irfft(z, 2 * n - 1))


X, Y = tw.Input("x", tw.f32, [3, 8]), tw.Input("y", tw.f32, [tw.Dim("M"), 0])


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: tw.fft(X), r"expected a pair of tensors, \(real, imag\)"),
        (lambda: tw.fft((X, Y)), r"must have one shape, but have \[3, 8\] and \[M, 0\]"),
        (lambda: tw.rfft(X, dims=2), "a tensor of rank 2 has no dimension 2"),
        (lambda: tw.rfft(X, dims=(1, -1)), "dims lists dimension 1 twice"),
        (lambda: tw.rfft(X, dims=()), "needs at least one of dims"),
        (lambda: tw.rfft(X, norm="unit"), "'backward', 'ortho' or 'forward'"),
        (lambda: tw.rfft(Y), "takes 1 to 1073741824 points, not 0"),
        (lambda: tw.rfft(Y, dims=0), "the length M .* at most 1048576. Give its Dim a max"),
        (lambda: tw.irfft((X, X), 8), "irfft needs 5 bins for 8 points, but is given 8"),
    ],
)
def test_mistakes(call, text):
    with pytest.raises(tw.AlgorithmError, match=rf"test_fft.py:\d+: .*{text}"):
        call()
