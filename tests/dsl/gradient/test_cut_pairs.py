"""A forward and a backward pipeline give the whole gradient, whichever Funcs are saved."""

import itertools

import numpy as np
import pytest
from finite_differences import run

import tilewright as tw

M = tw.Dim("M", 1, 100)
i, j = tw.Axis("i", M), tw.Axis("j", 4)
x = tw.Input("x", tw.f64, [M, 4])
X = np.random.default_rng(0).normal(size=(3, 4))


def names(specs):
    return [spec.name for spec in specs]


def assert_gives_the_gradient(pipeline, pair, values):
    passed = run(pair.forward, values)
    for name, result in run(pipeline, values).items():
        np.testing.assert_array_equal(passed[name], result)
    given = {seed: np.cos(passed[name]) for name, seed in pair.result_gradients.items()}
    # The backward pass runs after the updates, so it sees what they wrote.
    got = run(pair.backward, values | passed | given)
    wanted = run(tw.gradient(pipeline, list(pair.gradients)), values | given)
    for name, gradient in zip(pair.gradients.values(), wanted.values(), strict=True):
        np.testing.assert_allclose(got[name], gradient, 1e-12, 1e-12)


def test_every_choice_among_a_scan_and_a_tuple():
    h, ends, gate, y = tw.State("h", i), tw.Func("ends"), tw.Func("gate"), tw.Func("y")
    ends[i] = tw.reduce(j, (x[i, j], x[i, j] ** 2), (0, 0), lambda a, b: (a[0] + b[0], a[1] + b[1]))
    h.initial[j] = x[0, j]
    gate[i, j] = tw.tanh(h.before[i, j] * ends[i][0] + tw.sqrt(ends[i][1]))
    h.after[i, j] = gate[i, j] * h.before[i, j]
    y[j] = h[j] ** 3
    pipeline = tw.Pipeline("scan", [x], [y])
    funcs = ["ends", "h_before", "gate", "h"]
    for count in range(len(funcs) + 1):
        for saved in itertools.combinations(funcs, count):
            assert_gives_the_gradient(pipeline, tw.gradient_pair(pipeline, saved=saved), {"x": X})
    pair = tw.gradient_pair(pipeline, saved=funcs)
    assert sorted(pair.saved) == ["ends_0", "ends_1", "gate_saved", "h", "h_before_saved"]
    assert names(pair.forward.outputs) == ["y", *pair.saved]


def test_the_forward_updates_and_saves_the_old_value_that_the_backward_needs():
    running = tw.Input("running", tw.f64, [4])
    new, y = tw.Func("new"), tw.Func("y")
    new[j] = 0.9 * running[j] + 0.1 * tw.mean(i, x[i, j])
    y[i, j] = x[i, j] * running[j] * new[j]
    pipeline = tw.Pipeline("statistics", [x, running], [y, tw.update(running, new)])
    pair = tw.gradient_pair(pipeline, "x", saved=["new"])
    assert sorted(pair.saved) == ["new_saved", "running_old"]
    assert "running" not in names(pair.backward.inputs)
    assert "into" not in str(pair.backward)
    assert_gives_the_gradient(pipeline, pair, {"x": X, "running": np.arange(4.0)})


def test_the_backward_takes_only_what_it_needs():
    pair = tw.gradient_pair(tw.ops.tanh(M=(1, 100), N=4), saved=["y"])
    assert (names(pair.backward.inputs), pair.saved) == (["y", "d_y"], [])
    assert (pair.result_gradients, pair.gradients) == ({"y": "d_y"}, {"x": "d_x"})
    assert (pair.forward.name, pair.backward.name) == ("tanh_forward", "tanh_backward")


def test_an_input_stays_if_only_it_gives_a_dim():
    y = tw.Func("y")
    y[j] = tw.sum(i, x[i, j])
    pipeline = tw.Pipeline("total", [x], [y])
    assert_gives_the_gradient(pipeline, tw.gradient_pair(pipeline, saved=[]), {"x": X})


@pytest.mark.parametrize(
    ("saved", "message"),
    [("pool", "max has no Func pool to save"), ("d_x", "d_x is part of the backward pass")],
)
def test_what_cannot_be_saved_is_refused(saved, message):
    with pytest.raises(tw.AlgorithmError, match=message):
        tw.gradient_pair(tw.ops.max(), saved=[saved])
