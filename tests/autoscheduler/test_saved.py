"""Which tensors a gradient pair saves, by cost and by the schedule."""

import numpy as np
import pytest
from numerics import assert_close
from training_programs import LAST, define, f16, layer_norm

import tilewright as tw


def perceptron(rows=4096, width=512):
    """A residual block: a layer norm, and two linear layers around an activation."""
    x = tw.Input("x", tw.f16, [rows, width])
    up, down = (tw.Input(name, tw.f16, [width, width]) for name in ("up", "down"))
    i, j, k = tw.Axis("i", rows), tw.Axis("j", width), tw.Axis("k", width)
    y, *_ = layer_norm(x, rows, width)
    before = f16("before", [i, j], tw.sum(k, y[i, k] * up[j, k]))
    after = f16("after", [i, j], before[i, j] * tw.sigmoid(before[i, j]))
    out = f16("out", [i, j], x[i, j] + tw.sum(k, after[i, k] * down[j, k]))
    return tw.Pipeline("block", [x, up, down], [out])


def test_matmuls_and_statistics_are_saved_and_their_maps_are_recomputed():
    assert sorted(tw.gradient_pair(perceptron()).saved) == ["before", "mean", "variance"]


@pytest.mark.parametrize(
    ("schedule", "saved"),
    [
        ("[cpu] after.save_for_backward()", ["after", "before", "mean", "variance"]),
        ("before.recompute()\nafter.recompute()\ny.recompute()", ["mean", "variance"]),
    ],
)
def test_steps_decide_what_is_saved_and_change_no_gradient(schedule, saved):
    assert sorted(tw.gradient_pair(perceptron(), schedule=schedule).saved) == saved
    pipeline = perceptron(3, 4)
    random = np.random.default_rng(0)
    given = {each.name: random.normal(size=each.shape) for each in tw.gradient(pipeline).inputs}
    pair = tw.gradient_pair(pipeline, schedule=schedule)
    _, *kept = tw.reference(pair.forward, *(given[each.name] for each in pipeline.inputs))
    known = given | dict(zip(pair.saved, kept, strict=True))
    got = tw.reference(pair.backward, *(known[each.name] for each in pair.backward.inputs))
    for one, wanted in zip(got, tw.reference(tw.gradient(pipeline), *given.values()), strict=True):
        assert_close(one, wanted, 2.0**-10)  # A saved tensor is rounded to f16.


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("befor.recompute()", "block has no Func befor. Did you mean before?"),
        ("y.recompute().save_for_backward()", "y is both saved and recomputed"),
    ],
)
def test_a_mistaken_step_is_refused(schedule, message):
    with pytest.raises(tw.ScheduleError, match=message):
        tw.gradient_pair(perceptron(), schedule=schedule)


def test_the_scores_of_attention_are_never_saved():
    pair = tw.gradient_pair(tw.ops.attention(dtype="f16", B=1, H=2, M=512, N=512, D=64))
    assert max(np.prod(each.shape) for each in pair.backward.inputs) == 2 * 512 * 64


def test_a_batch_norm_has_two_sums_and_saves_a_convolution_channels_last():
    shape = [8, 64, 16, 16]
    x, w = tw.Input("x", tw.f16, shape), tw.Input("w", tw.f16, [64, 64])
    scale, shift = (tw.Input(name, tw.f32, [64]) for name in ("scale", "shift"))
    at = n, k, p, q = [tw.Axis(name, size) for name, size in zip("nkpq", shape, strict=True)]
    c = tw.Axis("c", 64)
    conv = f16("conv", at, tw.sum(c, x[n, c, p, q] * w[k, c]))
    mean = define("mean", [k], tw.mean([n, p, q], conv[n, k, p, q]))
    variance = define("variance", [k], tw.mean([n, p, q], (conv[n, k, p, q] - mean[k]) ** 2))
    y = f16("y", at, (conv[n, k, p, q] - mean[k]) * tw.rsqrt(variance[k]) * scale[k] + shift[k])
    pair = tw.gradient_pair(
        tw.Pipeline("layer", [x, w, scale, shift], [y]), ["w", "scale", "shift"]
    )
    assert str(pair.backward).count("= sum(") == 3  # The third is the gradient of w.
    orders = {each.name: each.storage_order for each in pair.backward.inputs}
    assert orders["conv"] == tuple(LAST)
