"""The catalogue's scans at the edges of their sizes and values, and scans within larger models."""

import numpy as np
import pytest
from numerics import assert_close, assert_right, check, random_inputs
from targets import gpu_targets

import tilewright as tw

GPUS = gpu_targets("sm_90a")
TARGETS = ["cpu", *GPUS]

pytestmark = pytest.mark.usefixtures("one_instruction_set")


@pytest.mark.parametrize("target", TARGETS)
def test_a_long_sum_does_not_drift(target):
    library = tw.build(tw.ops.cumsum(M=(0, 8), N="0..1000000@50000"), target=target)
    for shape in ((2, 0), (3, 1), (2, 20_011)):
        x = np.random.default_rng(0).uniform(size=shape).astype(np.float32)
        assert_close(library(x), x.cumsum(1, dtype=np.float64))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("length", [0, 1])
def test_a_fixed_length_of_none_or_one(length, target):
    x = np.full((3, length), 2, np.float32)
    library = tw.build(tw.ops.linear_recurrence(M=3, N=length), target=target)
    np.testing.assert_array_equal(library(x, x), x)


@pytest.mark.parametrize("target", GPUS)
def test_one_step_may_be_split(target):
    x, i, j = tw.Input("x", tw.f32, [3, 1]), tw.Axis("i", 3), tw.Axis("j", 1)
    running, y = tw.State("running", j), tw.Func("y")
    running.initial[i] = 0.0
    running.after[j, i] = running.before[j, i] + x[i, j]
    y[i, j] = running.after[j, i]
    schedule = """running.gpu_blocks(i).split(j, 2)
                  running_after.compute_at(running, j.inner)
                  y.split(j, 2).compute_with(running, j.inner)"""
    assert check(tw.Pipeline("sums", [x], [y]), schedule, target).launches == 1


@pytest.mark.parametrize("target", TARGETS)
def test_flags_are_counted_in_i64(target):
    flags = np.random.default_rng(0).random((5, 300)) < 0.9
    got = tw.build(tw.ops.cumsum(M=5, N=300, dtype="bool", reverse=True), target=target)(flags)
    assert got.dtype == np.int64
    np.testing.assert_array_equal(got, flags[:, ::-1].cumsum(1)[:, ::-1])


@pytest.mark.parametrize("target", ["cpu", *gpu_targets("sm_75", "sm_90a")])
def test_an_hmm_with_impossible_states(target):
    pipeline = tw.ops.hmm(B=2, T=(1, 100), S=32)
    library = tw.build(pipeline, target=target)
    assert target == "cpu" or library.launches == 1
    for length in (1, 40):
        emissions, transitions = random_inputs(pipeline, T=length)
        transitions[np.tril_indices(32, -1)] = transitions[:, 5] = emissions[1, 0] = -np.inf
        alpha = emissions[:, 0].astype(np.float64)
        for t in range(1, length):
            alpha = np.logaddexp.reduce(alpha[:, :, None] + transitions, 1) + emissions[:, t]
        assert_close(library(emissions, transitions), np.logaddexp.reduce(alpha, 1))


@pytest.mark.parametrize("target", GPUS)
def test_states_too_many_for_a_block_are_repeated(target):
    library = check(tw.ops.hmm(B=1, T=3, S=270), None, target)
    assert library.launches > 3


@pytest.mark.parametrize("target", TARGETS)
def test_a_bad_index_from_the_state_is_reported(target):
    links, times = tw.Input("links", tw.i32, [4]), tw.Input("times", tw.f32, [3])
    t = tw.Axis("t", times.shape[0])
    at = tw.State("at", t)
    at.initial[()] = 0
    at.after[t] = links[at.before[t]]
    library = tw.build(tw.Pipeline("chase", [links, times], [at]), target=target)
    assert library(np.int32([2, 9, 3, 1]), np.zeros(3, np.float32)) == 1
    with pytest.raises(tw.Error, match="out of range"):
        library(np.int32([2, 0, 9, 1]), np.zeros(3, np.float32))
        library.check()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("depth", [1, 70], ids=["whole", "in parts"])
def test_scans_between_products(depth, target):
    x, w = tw.Input("x", tw.f32, [9, 12]), tw.Input("w", tw.f32, [12, 12])
    t, j, k = tw.Axis("t", 9), tw.Axis("j", 12), tw.Axis("k", 12)
    hidden = tw.Func()
    hidden[t, j] = tw.sum(k, x[t, k] * w[j, k])
    for name in ("first", "second"):
        state = tw.State(name, t)
        state.initial[j] = 0.0
        state.after[t, j] = 0.5 * state.before[t, j] + hidden[t, j]
        hidden = state.after
    for _ in range(depth):
        hidden, earlier = tw.Func(), hidden
        hidden[t, j] = -earlier[t, j]
    y = tw.Func("y")
    y[j, k] = tw.sum(t, hidden[t, j] * x[t, k])
    pipeline = tw.Pipeline("layers", [x, w], [y])
    library = tw.build(pipeline, target=target)
    assert library.launches < 9
    assert_right(library, pipeline, random_inputs(pipeline))
