"""At kinks, ties and infinities, gradients are eager PyTorch's."""

import math

import numpy as np
import pytest

import tilewright as tw

torch = pytest.importorskip("torch")
F = torch.nn.functional

POINTS = [-200.0, -6, -3, -1, 0, 1, 3, 6, 200]
i, j = tw.Axis("i", len(POINTS)), tw.Axis("j", len(POINTS))
a, b = (tw.Input(name, tw.f32, [i.extent, j.extent]) for name in "ab")
GRID = np.meshgrid(np.float32(POINTS), np.float32(POINTS))


def assert_as_eager(pipeline, function, *arrays, run=tw.reference):
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    result = function(*tensors)
    given = torch.arange(1.0, result.numel() + 1).reshape(result.shape)
    wanted = torch.autograd.grad(result, tensors, given, materialize_grads=True)
    got = run(tw.gradient(pipeline), *arrays, given.numpy())
    for ours, theirs in zip(got if len(arrays) > 1 else [got], wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-5, 1e-5)


def pipeline_of(axes, value):
    y = tw.Func("y")
    y[*axes] = value
    return tw.Pipeline("kinks", [a, b], [y])


FORMULAS = {
    "maximum": (tw.maximum, torch.maximum),
    "minimum": (tw.minimum, torch.minimum),
    "abs": (lambda x, _: tw.abs(x), lambda x, _: x.abs()),
    "clamp": (lambda x, y: tw.clamp(x, -1, 3), lambda x, y: x.clamp(-1, 3)),
    "clamp to tensors": (lambda x, y: tw.clamp(x, y, -y), lambda x, y: x.clamp(y, -y)),
    "sqrt": (lambda x, _: tw.sqrt(x), lambda x, _: x.sqrt()),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula(name):
    ours, theirs = FORMULAS[name]
    assert_as_eager(pipeline_of([i, j], ours(a[i, j], b[i, j])), theirs, *GRID)


def test_powers_of_zero_and_to_zero():
    pipeline = pipeline_of([i, j], a[i, j] ** b[i, j])
    assert_as_eager(pipeline, torch.pow, *np.abs(GRID) / 100)


@pytest.mark.parametrize("name", ["relu", "relu6", "leaky_relu", "elu", "hardsigmoid", "hardswish"])
def test_an_activation(name):
    assert_as_eager(getattr(tw.ops, name)(M=9, N=9), getattr(F, name), GRID[0])


def test_activations_whose_exponential_overflows_in_f32():
    def on_the_cpu(pipeline, *arrays):
        return tw.build(pipeline, target="cpu")(*arrays)

    x, y = a[i, j], b[i, j]
    value = tw.sigmoid(x) + tw.silu(y) + tw.select(x > 20, x, tw.log1p(tw.exp(x)))
    assert_as_eager(
        pipeline_of([i, j], value),
        lambda x, y: x.sigmoid() + F.silu(y) + F.softplus(x),
        *GRID,
        run=on_the_cpu,
    )


def test_an_untaken_branch_adds_no_nan():
    backward = tw.gradient(pipeline_of([i, j], tw.select(a[i, j] > 0, tw.sqrt(a[i, j]), 0)), "a")
    got = tw.reference(backward, *GRID, np.ones((9, 9)))
    np.testing.assert_allclose(got[0], [0.5 / math.sqrt(x) if x > 0 else 0 for x in POINTS])


TIED = np.float32(np.random.default_rng(0).integers(3, size=(9, 9)))
TIES = {
    "max": (lambda: tw.ops.max(M=9, N=9), lambda x: x.amax(-1)),
    "min": (lambda: tw.ops.min(M=9, N=9), lambda x: x.amin(-1)),
    "product": (lambda: tw.ops.product(M=9, N=9), lambda x: x.prod(-1)),
    "cummax": (lambda: tw.ops.cummax(M=9, N=9), lambda x: x.cummax(-1).values),
    "sort": (lambda: tw.ops.sort(M=9, N=9), lambda x: x.sort(stable=True).values),
}


@pytest.mark.parametrize("name", TIES)
def test_ties(name):
    assert_as_eager(TIES[name][0](), TIES[name][1], TIED)


def test_a_nan_in_a_maximum_is_not_lost():
    assert_as_eager(tw.ops.max(M=9, N=9), TIES["max"][1], np.where(TIED == 2, np.nan, TIED))


def test_a_max_pool_picks_the_first_of_its_ties():
    pipeline = tw.ops.max_pool2d(N=1, C=1, H=9, W=9, kernel=3, stride=2, padding=1)
    assert_as_eager(pipeline, lambda x: F.max_pool2d(x, 3, 2, 1), TIED[None, None])


def test_a_scatter_of_maxima_shares_among_its_ties():
    y = tw.Func("y")
    y[i, j] = a[i, j]
    y[i, j // 4] = tw.maximum(y[i, j // 4], b[i, j])
    at = (torch.arange(9) // 4).expand(9, 9)
    assert_as_eager(
        tw.Pipeline("ties", [a, b], [y]),
        lambda start, values: start.scatter_reduce(1, at, values, "amax"),
        TIED,
        TIED.T.copy(),
    )


def test_the_magnitude_of_silence():
    def stft(x, window):
        return torch.stft(x, 8, 4, window=window, return_complex=True).abs()

    pipeline = tw.ops.stft_magnitude(B=1, L=16, n_fft=8, hop_length=4)
    assert_as_eager(pipeline, stft, np.zeros((1, 16), np.float32), np.ones(8, np.float32))
