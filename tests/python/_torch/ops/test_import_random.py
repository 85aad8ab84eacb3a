"""Imported random ops have eager's distributions, and follow PyTorch's generator."""

import math
import subprocess
import sys

import numpy as np
import philox
import pytest
from eager import function_of, on, torch

import tilewright as tw

nn, F = torch.nn, torch.nn.functional
N = 4096

DISTRIBUTIONS = """
    torch.rand(N), torch.randn(N), torch.rand_like(x.half()), torch.randn_like(x.double())
    torch.randint(7, [N]), torch.randint(-2**62, 2**62, [N]), torch.randint_like(x, 3, 10**6)
    x.int().random_(), x.clone().random_(5), x.long().random_(-4, 4), x.bool().random_()
    torch.bernoulli(x), torch.bernoulli(x, 0.2), x.int().bernoulli_(x.double())
    x.clone().uniform_(-3, 5), x.clone().normal_(2, 3), torch.normal(x, 2 * x), torch.normal(1.0, x)
    x.clone().exponential_(3), x.double().exponential_(), x.clone().log_normal_(1, 0.5)
    x.clone().cauchy_(1, 2), x.clone().geometric_(0.3), F.rrelu(x - 0.8, training=True)
    F.dropout(x, 0.3), F.dropout(x, 1.0), F.dropout(x.clone(), 0.6, inplace=True)
    F.alpha_dropout(x, 0.3, True), F.dropout1d(x.view(1, N, 1), 0.4)
    F.feature_alpha_dropout(x.view(1, N, 1), 0.2, True), F.gumbel_softmax(x.view(-1, 2))
"""


def interpreted(pipeline, *inputs):
    *results, state = tw.reference(pipeline, *inputs, [1234, 5])
    assert state[0] == 1234 and state[1] > 5
    return [torch.as_tensor(result) for result in results]


def distance(ours, theirs):
    """The two-sample Kolmogorov-Smirnov statistic, scaled to be above 2.3 once in 20,000 times."""
    # The rounding hides the last digits of values that are computed in different ways.
    ours, theirs = (it.cpu().flatten().double().round(decimals=3) for it in (ours, theirs))
    ours, theirs = ours.sort().values, theirs.sort().values
    both = torch.cat([ours, theirs])
    shares = [torch.searchsorted(it, both, right=True) / len(it) for it in (ours, theirs)]
    return (shares[0] - shares[1]).abs().max() / math.sqrt(1 / len(ours) + 1 / len(theirs))


def test_each_op_has_eager_s_distribution(costly_target):
    function, tensors = function_of(DISTRIBUTIONS, {"N": N}), {"x": torch.rand(N)}
    pipeline, wanted = tw.from_torch(function, (tensors,)), function(tensors)
    if costly_target == "reference":
        results = interpreted(pipeline, tensors["x"])
    else:
        got = tw.build(pipeline, target=costly_target)(on(costly_target, tensors))
        results = [each for (each,) in got.values()]
    for ours, (text, (theirs,)) in zip(results, wanted.items(), strict=True):
        assert ours.shape == theirs.shape, text
        assert ours.dtype == theirs.dtype or costly_target == "reference", text
        assert distance(ours.to(theirs.dtype), theirs) < 2.3, text


def noisy(x):
    return F.dropout(x, 0.5), torch.rand_like(x)


def assert_follows_the_generator(run, x):
    torch.manual_seed(3)
    first, second = run(x), run(x)
    torch.manual_seed(3)
    for ours, again, other in zip(first, run(x), second, strict=True):
        assert (ours == again).all() and not (ours == other).all()
    dropped, uniform = first
    assert abs(np.corrcoef(dropped.tolist(), uniform.tolist())[0, 1]) < 4 / math.sqrt(len(x))


def test_each_call_differs_and_a_seed_repeats_it(import_target, tmp_path):
    x, length = on(import_target, torch.ones(1001)), {0: torch.export.Dim("length")}
    library = tw.build(tw.from_torch(noisy, (x,), [length]), target=import_target)
    assert_follows_the_generator(library, x)
    assert_follows_the_generator(library, x.cpu().numpy())
    library.save(tmp_path)
    results = []
    for each in (library, tw.load(tmp_path)):
        torch.manual_seed(5)
        results.append(each(x[:77]))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_the_compile_backend_follows_the_generator(recwarn):
    with tw.profile() as profile:
        assert_follows_the_generator(torch.compile(noisy, backend="tilewright"), torch.ones(1000))
    assert profile.kernels and not [it for it in recwarn if it.category is tw.UnsupportedWarning]


def test_a_program_without_pytorch_follows_numpy_s_generator(tmp_path):
    tw.build(tw.from_torch(noisy, (torch.ones(8),)), target="cpu").save(tmp_path)
    script = f"""if True:
        import numpy as np, tilewright as tw
        library, x = tw.load({str(tmp_path)!r}), np.ones(8, np.float32)
        np.random.seed(1)
        first, second = library(x)[1], library(x)[1]
        np.random.seed(1)
        assert (library(x)[1] == first).all() and (first != second).all()
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_call_advances_the_state_that_c_would_pass(import_target):
    library = tw.build(tw.from_torch(noisy, (torch.ones(64),)), target=import_target)
    x, state = on(import_target, (torch.ones(64), torch.tensor([42, 10])))
    for offset in (10, 12):
        dropped, uniform, _ = library._only().call_flat((x, state))
        assert (
            dropped.tolist() == (2.0 * (philox.random_bits(42, offset, range(64)) < 2**31)).tolist()
        )
        assert (
            uniform.tolist()
            == ((philox.random_bits(42, offset + 1, range(64)) >> 8) / 2**24).tolist()
        )
    assert state.tolist() == [42, 14]


@pytest.mark.gpu
def test_each_replay_of_a_cuda_graph_draws_again():
    x = torch.ones(1000, device="cuda")
    library, graph = tw.build(tw.from_torch(noisy, (x,))), torch.cuda.CUDAGraph()
    library(x)
    with torch.cuda.graph(graph):
        results = library(x)

    def replay(x):
        graph.replay()
        return [result.clone() for result in results]

    assert_follows_the_generator(replay, x)


def test_attention_drops_its_weights_after_the_softmax(import_target):
    dtype = torch.float32 if import_target == "cpu" else torch.float16
    q, k = torch.randn(2, 1, 2, 64, 64, dtype=dtype)
    v = torch.eye(64, dtype=dtype).expand_as(k).contiguous()

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=0.25)

    library = tw.build(tw.from_torch(attend, (q, k, v)), target=import_target)
    got = library(*on(import_target, (q, k, v))).cpu()
    assert abs((got == 0).double().mean() - 0.25) < 4 * math.sqrt(0.25 * 0.75 / got.numel())
    wanted = (q.float() @ k.float().mT / 8).softmax(-1) / 0.75 * (got != 0)
    torch.testing.assert_close(got, wanted.to(dtype))


def test_a_dropped_nan_stays_as_in_eager_and_channels_drop_whole():
    def model(x):
        return F.dropout(x / 0 * 0, 0.5), F.dropout2d(x, 0.5)

    x = torch.ones(4, 16, 3, 3)
    nans, channels = interpreted(tw.from_torch(model, (x,)), x)
    assert nans.isnan().all()
    assert {*channels.sum((2, 3)).flatten().tolist()} == {0, 18}


@pytest.mark.parametrize(
    ("case", "text"),
    [
        ("torch.poisson(x)", "poisson .* from a distribution that is not supported"),
        ("torch.rand(3, generator=torch.Generator())", "rand .* is given a generator"),
        ("torch.manual_seed(1) and F.dropout(x)", "dropout .* after the model has seeded"),
        ("torch.randint(300, [3], dtype=torch.uint8)", "an upper bound that uint8 holds"),
        ("torch.bernoulli(x, 1.5)", "1.5, which is not between 0 and 1"),
    ],
)
def test_what_cannot_be_honoured_is_refused(case, text):
    with pytest.raises(tw.AlgorithmError, match=text):
        tw.from_torch(function_of(case), ({"x": torch.ones(3)},))
