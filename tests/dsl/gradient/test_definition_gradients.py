"""Every kind of definition has first and second derivatives that match finite differences."""

import math

import numpy as np
import pytest
from finite_differences import check_on_random_inputs

import tilewright as tw

i, j, k = tw.Axis("i", 3), tw.Axis("j", 4), tw.Axis("k", 5)
x, w = tw.Input("x", tw.f64, [3, 4, 5]), tw.Input("w", tw.f64, [3, 4, 5])


def pipeline_of(axes, value, *others):
    y = tw.Func("y")
    y[*axes] = value
    return tw.Pipeline("example", [x, w, *others], [y])


def positive(value):
    return value * value + 0.5


UNARY = ["abs", "exp", "exp2", "expm1", "sin", "cos", "tanh", "erf"]
UNARY += ["relu", "sigmoid", "silu", "gelu"]
FORMULAS = {
    **{name: lambda a, _, name=name: getattr(tw, name)(a) for name in UNARY},
    **{
        name: lambda a, _, name=name: getattr(tw, name)(positive(a))
        for name in ("sqrt", "rsqrt", "log", "log2", "log1p")
    },
    **{name: getattr(tw, name) for name in ("atan2", "minimum", "maximum", "fmod")},
    "arithmetic": lambda a, b: -a * b - a / positive(b) + a,
    "remainder": lambda a, b: a % positive(b),
    "steps": lambda a, b: a * (tw.floor(b) + tw.ceil(b) + tw.round(b) + tw.trunc(b) + a // b),
    "powers": lambda a, b: positive(a) ** b + a**5 + positive(b) ** -1.5 + 2.0**a,
    "clamp": lambda a, b: tw.clamp(a, b - 0.5, b * b),
    "shared branches": lambda a, b: tw.select(a < b, tw.sin(a * b), b * tw.sin(a * b)),
    "overlapping masks": lambda a, b: tw.select(a < 0, a * b, 0) + tw.select(j < 2, a * b, 1),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_an_elementwise_op(name):
    check_on_random_inputs(pipeline_of([i, j, k], FORMULAS[name](x[i, j, k], w[i, j, k])))


def welford(a, b):
    count = a[0] + b[0]
    share = tw.select(count == 0, 0, b[0] / count)
    gap = b[1] - a[1]
    return count, a[1] + gap * share, a[2] + b[2] + gap * gap * a[0] * share


def online_softmax(a, b):
    peak = tw.maximum(a[0], b[0])
    return peak, a[1] * tw.exp(a[0] - peak) + b[1] * tw.exp(b[0] - peak)


def greater_with_payload(a, b):
    return tuple(tw.select(a[0] > b[0], *pair) for pair in zip(a, b, strict=True))


def first_greatest(a, b):
    wins = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
    return tuple(tw.select(wins, *pair) for pair in zip(a, b, strict=True))


def matrix_product(p, q):
    return tuple(
        p[row] * q[column] + p[row + 1] * q[column + 2] for row in (0, 2) for column in (0, 1)
    )


def mixed(components):
    return sum(tw.sin(each) * (n + 1) for n, each in enumerate(components))


ONE, ZERO = tw.cast(tw.f64, 1), tw.cast(tw.f64, 0)
REDUCTIONS = {
    "sum of three factors": lambda a, b: tw.sum([j, k], a * b * x[i, 0, k]),
    "sum of a formula and a row": lambda a, b: tw.sum([j, k], tw.tanh(a + x[i, j, 0]) * w[0, j, 1]),
    "sum of a constant": lambda a, b: tw.sum([j, k], x[i, 0, 0]),
    "product": lambda a, b: tw.product([j, k], a + b),
    "min and max": lambda a, b: tw.min([j, k], a * b) * tw.max([j, k], a),
    "restricted mean": lambda a, b: tw.mean([j, k.where(b > 0)], tw.log(b) * a),
    "restricted product": lambda a, b: tw.product([j, k.between(1, 4)], a),
    "welford": lambda a, b: mixed(tw.reduce([j, k], (ONE, a, ZERO), (0, 0, 0), welford)[1:]),
    "online softmax": lambda a, b: mixed(tw.reduce([j, k], (a, b), (-1e30, 0), online_softmax)),
    "payload": lambda a, b: mixed(tw.reduce([j, k], (a, b), (-math.inf, 0), greater_with_payload)),
    "payload and position": lambda a, b: mixed(
        tw.reduce([j, k], (a, 5 * j + k, b), (-math.inf, 99, 0), first_greatest)[::2]
    ),
    "two sums": lambda a, b: mixed(
        tw.reduce([j, k], (a, a * b), (0, 0), lambda p, q: (p[0] + q[0], q[1] + p[1]))
    ),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction(name):
    check_on_random_inputs(pipeline_of([i], REDUCTIONS[name](x[i, j, k], w[i, j, k])))


def test_a_combiner_that_keeps_its_position_needs_no_scan():
    pipeline = pipeline_of([i], REDUCTIONS["payload and position"](x[i, j, k], w[i, j, k]))
    assert "up to" not in str(tw.gradient(pipeline))


def with_zeros():
    values = np.random.default_rng(1).normal(size=(3, 4, 5))
    values[0, :, 2] = values[1, :, 0] = values[1, :, 3] = 0
    return values


@pytest.mark.parametrize("fold", [tw.product, tw.cumprod], ids=["product", "cumprod"])
def test_a_product_with_zeros(fold):
    axes = [i, j] if fold is tw.product else [i, j, k]
    check_on_random_inputs(pipeline_of(axes, fold(k, x[i, j, k])), x=with_zeros())


SCANS = {
    **{
        name: lambda a, _, name=name, **how: getattr(tw, name)(j, a, **how)
        for name in ("cumsum", "cumprod")
    },
    "logcumsumexp": lambda a, _, **how: tw.exp(tw.logcumsumexp(j, a, **how)),
    "cummax": lambda a, _, **how: tw.tanh(tw.cummax(j, a, **how)),
    "segments": lambda a, b, **_: tw.segmented_cumsum(j, a, b > 0),
    "matrices": lambda a, b, **how: mixed(
        tw.associative_scan(j, (a, b, a * b, ONE), (1, 0, 0, 1), matrix_product, **how)
    ),
}


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.parametrize("how", [{}, {"reverse": True, "exclusive": True}], ids=str)
def test_an_associative_scan(name, how):
    pipeline = pipeline_of([i, j, k], SCANS[name](x[i, j, k], w[i, j, k], **how))
    starts_at_log_0 = name == "logcumsumexp" and how
    check_on_random_inputs(pipeline, order=1 if starts_at_log_0 else 2)


def test_a_smooth_function_of_a_maximum_that_has_ties():
    peak, total = tw.reduce(k, (x[i, j, k], ONE), (-1e30, 0), online_softmax)
    value = tw.logcumsumexp(k, x[i, j, k]) * (peak + tw.log(total))
    check_on_random_inputs(pipeline_of([i, j, k], value), x=np.round(with_zeros()))


SCATTERS = {
    "assign": lambda old, new: new,
    "sum": lambda old, new: old - new,
    "product": lambda old, new: old * new,
    "max": tw.maximum,
    "merge": None,
}


@pytest.mark.parametrize("name", SCATTERS)
@pytest.mark.parametrize("kind", ["repeated", "masked", "distinct"])
def test_a_scatter(name, kind):
    at = tw.Input("at", tw.i32, [5])
    y = tw.Func("y")
    y[i, j] = tw.sin(w[i, j, 0])
    handle = {"repeated": y, "masked": y.where(at[k] >= 0), "distinct": y.where(k < 4).distinct()}
    if name == "merge":
        handle[kind].merging(0, lambda a, b: a + b + a * b)[i, at[k]] = x[i, 0, k]
    else:
        handle[kind][i, at[k]] = SCATTERS[name](y[i, at[k]], x[i, 0, k])
    positions = {
        "repeated": [1, 3, 1, 1, 3],
        "masked": [1, -1, 1, 2, -7],
        "distinct": [2, 0, 3, 1, 9],
    }
    values = with_zeros() if name == "product" else np.random.default_rng(2).normal(size=(3, 4, 5))
    pipeline = tw.Pipeline("scatter", [x, w, at], [y])
    check_on_random_inputs(pipeline, x=values, at=np.array(positions[kind]))


@pytest.mark.parametrize("steps", [0, 1, 4, tw.Dim("T", 0, 9)], ids=str)
def test_a_scan_of_two_states_that_gathers_from_itself(steps):
    u, mix = tw.Input("u", tw.f64, [steps, 3, 12]), tw.Input("mix", tw.f64, [12, 12])
    at = tw.Input("at", tw.i32, [12])
    t, n, m = tw.Axis("t", steps), tw.Axis("n", 12), tw.Axis("m", 12)
    h, c = tw.State("h", t), tw.State("c", t)
    h.initial[i, n], c.initial[i, n] = mix[i, n], ZERO
    gate, y, picked = tw.Func("gate"), tw.Func("y"), tw.Func("picked")
    gate[i, t, n] = tw.sigmoid(tw.sum(m, h.before[t, i, m] * mix[n, m]) + u[t, i, n])
    c.after[t, i, n] = gate[i, t, n] * c.before[t, i, at[n]] + tw.cumsum(n, h.before[t, i, n]) / 9
    h.after[t, i, n] = tw.tanh(c.after[t, i, n]) - tw.max(m, c.after[t, i, m]) / 2
    y[i, n] = h[i, n] * c[i, n]
    picked[t, i, n] = gate[i, t, at[n]]
    pipeline = tw.Pipeline("recurrent", [u, mix, at], [y, picked, gate])
    for size in (0, 3) if isinstance(steps, tw.Dim) else (None,):
        check_on_random_inputs(pipeline, T=size, at=np.arange(12) * 8 % 12)


def test_an_update_passes_its_gradient_to_the_slice_and_to_the_rest():
    start, scale = tw.Scalar("start", tw.i64), tw.Scalar("scale", tw.f64)
    short = tw.Axis("short", 2)
    new, y = tw.Func("new"), tw.Func("y")
    new[i, short, k] = tw.sin(x[i, short, k]) * w[i, short, k] * scale
    y[i, j] = tw.sum(k, x[i, j, k] ** 2 * new[i, 0, k])
    pipeline = tw.Pipeline("updating", [x, w, start, scale], [y, tw.update(x, [0, start, 0], new)])
    check_on_random_inputs(pipeline, start=1, scale=0.7)
    assert [spec.name for spec in tw.gradient(pipeline).inputs] == ["x", "w", "d_y"]


def test_a_deep_pipeline_with_a_tensor_that_every_layer_reads():
    layer = start = tw.Input("start", tw.f64, [3])
    for n in range(1000):
        before, layer = layer, tw.Func(f"layer{n}")
        layer[i] = before[i] + tw.sin(before[i] * start[i]) / 1000
    check_on_random_inputs(tw.Pipeline("deep", [start], [layer]), order=1)
