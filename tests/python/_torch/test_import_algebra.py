"""The importer's algebra on products gives eager's results from smaller products."""

import random
import re

import pytest
from eager import assert_equal, check, interpreted, on

import tilewright as tw

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr("tilewright._torch.algebra.sums._LEAST_WORK", 0)
    monkeypatch.setattr("tilewright._torch.algebra.sums._LEAST_SAVING", 1.01)


def imported(function, *shapes):
    """Checks the imported function against eager in float64, and returns its algorithm's text."""
    inputs = [torch.randn(shape) for shape in shapes]
    pipeline = tw.from_torch(function, tuple(inputs), tf32=False)
    want = function(*(x.double() for x in inputs))
    got = interpreted(pipeline, *inputs)
    for ours, exact in zip(*map(torch.utils._pytree.tree_leaves, (got, want)), strict=True):
        torch.testing.assert_close(ours.double(), exact, rtol=1e-6, atol=1e-6)
    return str(pipeline)


def shapes_of_funcs(text):
    heads = re.findall(r"^  \w+\((.*?)\) =", text, re.MULTILINE)
    return [tuple(map(int, re.findall(r"< (\d+)", head))) for head in heads]


def random_convolution(draw, is_dilated):
    """Returns the function, and the shapes of its input, weights and bias."""
    sides, groups, is_transposed = draw.choice((1, 2)), draw.choice((1, 2)), draw.random() < 0.5
    kernel, stride = ([draw.randint(1, most) for _ in range(sides)] for most in (4, 4))
    settings = {"stride": stride, "groups": groups, "dilation": draw.randint(1, 1 + is_dilated)}
    settings["padding"] = [draw.randint(0, 3) for _ in range(sides)]
    if is_transposed:
        settings["output_padding"] = [draw.randrange(each) for each in stride]
    convolve = getattr(F, f"conv{'_transpose' * is_transposed}{sides}d")
    weights = (2, 6 // groups) if is_transposed else (6, 2 // groups)
    shapes = [(2, 2, *(draw.randint(15, 20) for _ in range(sides))), (*weights, *kernel), (6,)]
    return lambda x, w, b: convolve(x, w, b, **settings), shapes


def together(cases):
    """Makes one function of many, since each import takes a while."""

    def function(*inputs):
        return [each(*inputs[3 * n : 3 * n + 3]) for n, (each, _) in enumerate(cases)]

    return function, *(shape for _, shapes in cases for shape in shapes)


@pytest.mark.usefixtures("at_any_size")
def test_sums_of_convolutions_of_every_geometry_never_compute_the_whole_result():
    draw, cases, wholes = random.Random(0), [], []
    for _ in range(40):
        convolve, shapes = random_convolution(draw, is_dilated=True)
        rank = len(shapes[0])
        dims = draw.choice(([1], [*range(2, rank)], [*range(rank)], [0, rank - 1]))
        cases.append((lambda *given, f=convolve, dims=dims: f(*given).mean(dims), shapes))
        wholes += [convolve(*map(torch.empty, shapes)).shape] * (dims[0] < 2)
    assert not {*wholes} & {*shapes_of_funcs(imported(*together(cases)))}


def test_an_average_pool_folds_into_convolutions_of_every_geometry():
    draw, cases = random.Random(0), []
    for _ in range(60):
        convolve, shapes = random_convolution(draw, is_dilated=False)
        pool, size = getattr(F, f"avg_pool{len(shapes[0]) - 2}d"), draw.choice((2, 2, 3))
        cases.append((lambda *given, f=convolve, pool=pool, n=size: pool(f(*given), n), shapes))
    pools_left = re.findall(r"^  \w*pool\w*total", imported(*together(cases)), re.MULTILINE)
    assert 10 < len(pools_left) < 50


def test_a_pointwise_convolution_runs_on_the_pooled_input():
    def transition(x, w, b):
        return F.avg_pool2d(F.conv2d(x.relu(), w, b), 2)

    text = imported(*together([(transition, [(2, 6, 9, 8), (5, 6, 1, 1), (5,)])]))
    assert (2, 6, 4, 4) in shapes_of_funcs(text) and (2, 5, 9, 8) not in shapes_of_funcs(text)


@pytest.mark.parametrize("stride", [1, 2])
def test_average_pools_pass_through_ops_by_channel_and_no_others(stride):
    def pooled(x, w, b, between):
        return F.avg_pool3d(between(F.conv_transpose3d(x, w, b, stride, 1), b), 2)

    def by_channel(y, b):
        return F.batch_norm(b[:, None, None, None] * y / 2 - 1, b, b * b, b, b)

    shapes = (2, 2, 8, 9, 10), (2, 3, 3, 3, 3), (3,)
    assert "pool3d_total" not in imported(lambda *given: pooled(*given, by_channel), *shapes)
    for other in (lambda y, b: y.relu(), lambda y, b: y * torch.arange(float(y.shape[-1]))):
        assert "pool3d_total" in imported(lambda *given, f=other: pooled(*given, f), *shapes)


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize(
    "function",
    [
        lambda x, w, b: (F.linear(x, w, b) / 2 - b + 1).sum(-1),
        lambda x, w, b: (b * F.linear(x, w, b)).mean(),
        lambda x, w, b: (3 * (x @ w.mT) + x[:, :1]).sum(1, keepdim=True),
        lambda x, w, b: torch.addmm(b, x, w.mT).mean(0),
        lambda x, w, b: F.batch_norm(F.linear(x, w), b, b * b, b, b).sum(0),
    ],
)
def test_a_sum_passes_through_affine_ops_to_a_matmul(function):
    assert (5, 9) not in shapes_of_funcs(imported(function, (5, 7), (9, 7), (9,)))


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize(
    "function",
    [
        lambda x, w, b: F.linear(x, w, b).relu().sum(1),
        lambda x, w, b: (F.linear(x, w) * b).sum(1),
        lambda x, w, b: (b / F.linear(x, w)).sum(0),
        lambda x, w, b: ((y := F.linear(x, w)) * y).sum(1),
        lambda x, w, b: (y := F.linear(x, w)) - y.mean(1, keepdim=True),
    ],
)
def test_a_sum_stays_where_it_does_not_commute_or_the_product_is_needed(function):
    assert (5, 9) in shapes_of_funcs(imported(function, (5, 7), (9, 7), (9,)))


@pytest.mark.usefixtures("at_any_size")
def test_a_mean_that_cancels_is_as_good_as_eagers(import_target):
    torch.manual_seed(0)
    x, w = torch.randn(2, 4, 48, 48) + 100, torch.randn(8, 4, 3, 3)
    w -= w.mean((1, 2, 3), keepdim=True)
    check(lambda x, w: F.conv2d(x, w).mean((2, 3)), x, w, target=import_target, tf32=False)


@pytest.mark.usefixtures("at_any_size")
def test_an_infinite_input_gives_nan_unless_its_weights_have_one_sign(import_target):
    def totals(x, w):
        return torch.stack([F.linear(x, w).sum(1), (x @ w.T).sum(1)])

    x = torch.diag(torch.full((4,), torch.inf))
    w = torch.tensor([[1.0, -1, 1, 1], [2, -2, -2, 0], [3, -3, 3, 3]]).repeat(3, 1)
    library = tw.build(tw.from_torch(totals, (x, w)), target=import_target)
    assert_equal(library(*on(import_target, (x, w))), totals(x, w))


def test_a_pool_lets_in_no_nan_that_the_stride_steps_over():
    def pooled(x, w):
        return F.avg_pool2d(F.conv2d(x, w, stride=(2, 1)), 2)

    x, w = torch.ones(1, 2, 12, 12), torch.ones(3, 2, 1, 5)
    x[:, :, 1::2] = torch.nan
    assert_equal(interpreted(tw.from_torch(pooled, (x, w)), x, w), 10)


def test_only_a_large_float32_product_shrinks_and_then_without_tf32():
    def text(side, dtype):
        inputs = torch.empty(8, 16, side, side, dtype=dtype), torch.empty(32, 16, 3, 3, dtype=dtype)
        pooled = lambda x, w: F.adaptive_avg_pool2d(F.conv2d(x, w, padding=1), 1)  # noqa: E731
        return str(tw.from_torch(pooled, inputs, tf32=True))

    large = text(256, torch.float32)
    assert (8, 32, 3, 3) in shapes_of_funcs(large) and "tf32" not in large
    assert "tf32" in text(16, torch.float32)
    assert (8, 32, 256, 256) in shapes_of_funcs(text(256, torch.float16))
