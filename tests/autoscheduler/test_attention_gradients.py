"""The derived backward of attention, and of a projection with its loss, never stores the scores."""

import math

import numpy as np
import pytest
from numerics import DTYPES, as_tuple, assert_close, random_inputs
from targets import gpu_targets

import tilewright as tw

SMALL = {"B": 1, "H": 2, "M": 140, "N": 140, "D": 32}


def attention(**settings):
    return tw.ops.attention(**SMALL | settings)


def attention_gradients(q, k, v, d_y, visible=True, bias=0.0, cap=None):
    """The textbook formulas, in float64. Returns the gradients of q, k, v and the bias."""
    q, k, v, d_y = (x.astype(np.float64) for x in (q, k, v, d_y))
    group, scale = q.shape[1] // k.shape[1], q.shape[-1] ** -0.5
    k, v = k.repeat(group, 1), v.repeat(group, 1)
    scores, slope = q @ k.mT * scale, 1.0
    if cap:
        scores, slope = cap * np.tanh(scores / cap), np.cosh(scores / cap) ** -2
    scores = np.where(visible, scores + bias, -np.inf)
    with np.errstate(invalid="ignore"):
        p = np.nan_to_num(np.exp(scores - scores.max(-1, keepdims=True)))
        p = np.nan_to_num(p / p.sum(-1, keepdims=True))
    d_p = d_y @ v.mT
    d_scores = p * (d_p - (p * d_p).sum(-1, keepdims=True))
    d_dot = d_scores * slope * scale

    def by_group(x):
        return x.reshape(len(x), -1, group, *x.shape[2:]).sum(2)

    return d_dot @ k, by_group(d_dot.mT @ q), by_group(p.mT @ d_y), d_scores.sum(0)


def assert_all_close(got, wanted):
    for one, other in zip(as_tuple(got), wanted, strict=False):
        assert_close(one, other)


def causal(n, window=math.inf):
    distance = np.arange(n)[:, None] - np.arange(n)
    return (distance >= 0) & (distance < window)


class TestTheAlgebra:
    def test_the_maximum_gets_no_gradient_and_the_row_term_reads_the_result(self):
        text = str(tw.gradient(attention(dtype="bf16", causal=True)))
        assert "d_peak" not in text
        assert "sum(e < 32: f32(d_y(0, h, i, e)) * f32(y(0, h, i, e)))" in text
        assert "exp2(dot(0, h, i, j) * " in text
        assert "d_v_sum_factor_folded" in text

    def test_a_maximum_that_does_not_cancel_keeps_its_gradient(self):
        x = tw.Input("x", tw.f64, [3, 5])
        i, j = tw.Axis("i", 3), tw.Axis("j", 5)
        peak, total, y = map(tw.Func, ("peak", "total", "y"))
        peak[i] = tw.max(j, x[i, j])
        total[i] = tw.sum(j, tw.exp(x[i, j] - peak[i]))
        y[i] = tw.log(total[i] + 1) + peak[i]
        data = np.random.default_rng(0).normal(size=(3, 5))
        got = tw.reference(tw.gradient(tw.Pipeline("f", [x], [y])), data, np.ones(3))
        weight = np.exp(data - data.max(1, keepdims=True))
        assert_close(got, (weight + (weight == 1)) / (weight.sum(1, keepdims=True) + 1), 1e-14)

    def test_a_query_that_sees_no_key_has_no_gradient(self):
        gradient = tw.gradient(attention(dtype="f32", B=2, M=40, N=40, D=8, padding="lengths"))
        q, k, v, _, d_y = random_inputs(gradient)
        lengths = np.array([0, 17], np.int32)
        wanted = attention_gradients(q, k, v, d_y, np.arange(40) < lengths[:, None, None, None])
        for got, one in zip(tw.reference(gradient, q, k, v, lengths, d_y), wanted, strict=False):
            assert_close(got, one, 1e-6)

    def test_a_huge_bias_does_not_swallow_the_total(self):
        gradient = tw.gradient(attention(dtype="bf16", M=70, N=70, bias=True), ["q", "k", "v"])
        q, k, v, bias, d_y = random_inputs(gradient)
        bias[:, :5] = -3e38
        d_v = tw.build(gradient, target="cpu")(q, k, v, bias, d_y)[2]
        assert_close(d_v, attention_gradients(q, k, v, d_y, bias=bias.astype(np.float64))[2])


@pytest.mark.parametrize(
    ("settings", "reference"),
    [
        ({"dtype": "bf16", "causal": True}, {"visible": causal(140)}),
        ({"dtype": "f16", "softcap": 3, "H": 4, "group": 2, "E": 48}, {"cap": 3}),
    ],
    ids=["causal", "softcap, GQA, wider values"],
)
@pytest.mark.parametrize("gpu_target", gpu_targets("sm_86", "sm_90a"))
def test_the_default_is_right(settings, reference, gpu_target):
    gradient = tw.gradient(attention(**settings))
    library, arguments = tw.build(gradient, target=gpu_target), random_inputs(gradient)
    assert "clone_in" in library.schedule
    assert_all_close(library(*arguments), attention_gradients(*arguments, **reference))


def test_a_window_of_any_length(hopper_target):
    length = "200..400@300"
    gradient = tw.gradient(attention(dtype="bf16", M=length, N=length, causal=True, window=50))
    library = tw.build(gradient, target=hopper_target)
    for n in (200, 333):
        arguments = random_inputs(gradient, M=n, N=n)
        assert_all_close(library(*arguments), attention_gradients(*arguments, causal(n, 50)))


def test_the_gradient_of_a_bias(hopper_target):
    gradient = tw.gradient(attention(dtype="bf16", B=2, H=1, bias=True))
    q, k, v, bias, d_y = random_inputs(gradient)
    got = tw.build(gradient, target=hopper_target)(q, k, v, bias, d_y)
    assert_all_close(got, attention_gradients(q, k, v, d_y, bias=bias.astype(np.float64)))


def test_the_cpu_recomputes_long_scores_too():
    gradient = tw.gradient(attention(dtype="f32", H=1, M=300, N=300, D=8, causal=True))
    library, arguments = tw.build(gradient, target="cpu"), random_inputs(gradient)
    assert library.schedule.count("clone_in") >= 3
    assert_all_close(library(*arguments), attention_gradients(*arguments, causal(300)))


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_a_long_backward_is_seven_products_with_no_spill(target):
    pipeline = attention(dtype="bf16", B=4, H=16, M=4096, N=4096, D=128, causal=True)
    backward = tw.gradient_pair(pipeline, saved=["total_log", "y"]).backward
    library = tw.build(backward, target=target)
    assert library.launches == 3
    assert library.schedule.count("tensorize") == 7
    assert not any(kernel["spill_bytes"] for kernel in library.manifest["kernels"])


def loss_of_vocabulary(rows, words, width):
    x, w = tw.Input("x", tw.bf16, [rows, width]), tw.Input("w", tw.bf16, [words, width])
    labels = tw.Input("labels", tw.i64, [rows])
    i, j, d = tw.Axis("i", rows), tw.Axis("j", words), tw.Axis("d", width)
    logits, peak, total, y = map(tw.Func, ("logits", "peak", "total", "y"))
    logits[i, j] = tw.sum(d, x[i, d] * w[j, d])
    peak[i] = tw.max(j, logits[i, j])
    total[i] = tw.sum(j, tw.exp(logits[i, j] - peak[i]))
    y[i] = peak[i] + tw.log(total[i]) - logits[i, labels[i]]
    return tw.Pipeline("loss", [x, w, labels], [y])


def test_slabs_of_a_vocabulary(target):
    gradient = tw.gradient(loss_of_vocabulary(70, 200, 32))
    x, w, _, d_y = random_inputs(gradient)
    x, labels = (x / 4).astype(DTYPES[tw.bf16]), np.arange(70) * 17 % 200
    schedule = """
        logits.clone_in(d_x_sum, d_w_sum)
        logits_in_d_x_sum.slabs(j, 128)
    """
    got = tw.build(gradient, schedule, target=target)(x, w, labels, d_y)
    x, w = x.astype(np.float64), w.astype(np.float64)
    weight = np.exp(x @ w.T)
    d_logits = (weight / weight.sum(1, keepdims=True) - np.eye(200)[labels]) * d_y[:, None]
    assert_all_close(got, (d_logits @ w, d_logits.T @ x))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("logits.clone_in(d_x)", "d_x does not read logits"),
        ("logits.clone_in(pea)", "has no Func pea. Did you mean peak"),
        ("peak.clone_in()", "name the Funcs that are to read the copy"),
        ("logits.slabs(d, 8)", "logits has no pure axis d"),
        ("logits.slabs(j, 2)", "more than 64 slabs. Give each at least 4 positions"),
    ],
)
def test_what_cannot_be_recomputed_is_refused(step, message):
    with pytest.raises(tw.ScheduleError, match=message):
        tw.build(tw.gradient(loss_of_vocabulary(70, 200, 32)), step, target="sm_90a")


def test_heads_that_are_slices_of_one_projection(hopper_target):
    x = tw.Input("x", tw.bf16, [140, 192])
    h, i, j, d = tw.Axis("h", 2), tw.Axis("i", 140), tw.Axis("j", 140), tw.Axis("d", 32)
    dot, peak, total, share, y = map(tw.Func, ("dot", "peak", "total", "share", "y"))
    dot[h, i, j] = tw.sum(d, x[i, 32 * h + d] * x[j, 64 + 32 * h + d])
    score = dot[h, i, j] * 32**-0.5
    peak[h, i] = tw.max(j, score)
    total[h, i] = tw.sum(j, tw.exp(score - peak[h, i]))
    share[h, i, j] = tw.narrow(tw.bf16, tw.exp(score - peak[h, i]) / total[h, i])
    y[h, i, d] = tw.narrow(tw.bf16, tw.sum(j, share[h, i, j] * x[j, 128 + 32 * h + d]))
    gradient = tw.gradient(tw.Pipeline("attention", [x], [y]))
    library, (data, d_y) = tw.build(gradient, target=hopper_target), random_inputs(gradient)
    assert "d_x.partition" in library.schedule
    q, k, v = data.reshape(1, 140, 3, 2, 32).transpose(2, 0, 3, 1, 4)
    wanted = np.stack(attention_gradients(q, k, v, d_y[None])[:3])
    assert_close(library(data, d_y), wanted.transpose(1, 3, 0, 2, 4).reshape(140, 192))
