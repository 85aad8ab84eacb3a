"""The adjoint of a read: its numbers, and that it is a gather unless an index comes from data."""

import re

import numpy as np
import pytest
from finite_differences import check_on_random_inputs

import tilewright as tw

N = tw.Dim("N", 1, 100)


def reading(shape, result_shape, window, element, *others):
    """y = the sum over `window` of element(x, ...) times a tensor that differs at every point."""
    x = tw.Input("x", tw.f64, shape)
    w = tw.Input("w", tw.f64, [*result_shape, *window])
    axes = [tw.Axis(name, size) for name, size in zip("ijk", result_shape, strict=False)]
    taps = [tw.Axis(name, size) for name, size in zip("rs", window, strict=False)]
    term = element(x, *axes, *taps) * w[*axes, *taps]
    y = tw.Func("y")
    y[*axes] = tw.sum(taps, term) if taps else term
    return tw.Pipeline("reading", [x, w, *others], [y])


def unflattened(position, shape):
    return [position // (shape[1] * shape[2]), position // shape[2] % shape[1], position % shape[2]]


# For each: the shapes of x, y and the window, the read, and how many points each element sums.
GATHERS = {
    "transpose": ([3, 5], [5, 3], [], lambda x, i, j: x[j, i], 0),
    "diagonal": ([5, 5], [5], [], lambda x, i: x[i, i], 0),
    "row": ([5, 4], [4], [], lambda x, i: x[2, i], 0),
    "slice": ([N + 5], [N], [], lambda x, i: x[i + 3], 0),
    "every third, backward": ([3 * N + 1], [N], [], lambda x, i: x[3 * (N - i) - 1], 0),
    "flatten": ([3, N, 4], [12 * N], [], lambda x, i: x[*unflattened(i, [3, N, 4])], 0),
    "unflatten": ([6 * N], [2, N, 3], [], lambda x, i, j, k: x[(i * N + j) * 3 + k], 0),
    "reshape": ([4, 3, 5], [6, 10], [], lambda x, i, j: x[*unflattened(10 * i + j, [4, 3, 5])], 0),
    "reshape and permute": (
        [5, 7],
        [7, 5],
        [],
        lambda x, i, j: x[(5 * i + j) % 5, (5 * i + j) // 5],
        0,
    ),
    "odd reshape": ([5, 7], [7, 5], [], lambda x, i, j: x[(5 * i + j) // 7, (5 * i + j) % 7], 0),
    "roll": ([9], [9], [], lambda x, i: x[(i + 4) % 9], 0),
    "dynamic roll": ([N], [N], [], lambda x, i: x[(i + 1) % N], 0),
    "shear": ([8, 4], [5, 4], [], lambda x, i, j: x[i + j, j], 0),
    "both directions": ([6, 2], [6, 2], [], lambda x, i, j: tw.pad(x)[i + j * (5 - 2 * i), j], 0),
    "concatenation": ([N], [2 * N], [], lambda x, i: tw.select(i < N, x[i], -x[i - N]), 0),
    "interleaving": ([5], [10], [], lambda x, i: tw.select(i % 2 == 1, x[i // 2], 1.0), 0),
    "zero padding": ([N], [N + 5], [], lambda x, i: tw.pad(x)[i - 2], 0),
    "mirror": ([7], [12], [], lambda x, i: tw.pad_reflect(x)[i - 2], 0),
    "edge": ([N], [N + 5], [], lambda x, i: tw.pad_edge(x)[i - 2], 3),
    "broadcast": ([4], [3, 4], [], lambda x, i, j: x[j], 3),
    "repeat": ([N], [3 * N], [], lambda x, i: x[i // 3], 3),
    "tile": ([4], [11], [], lambda x, i: x[i % 4], 3),
    "window": ([N + 2], [N], [3], lambda x, i, r: x[i + r], 3),
    "dilated window": ([20], [20], [3], lambda x, i, r: tw.pad(x)[i + 4 * r - 4], 3),
    "strided window": ([2 * N], [N], [5], lambda x, i, r: tw.pad(x)[2 * i + r - 2], 3),
    "strided and dilated": ([31], [9], [4], lambda x, i, r: x[3 * i + 2 * r], 2),
    "with a common factor": ([45], [9], [3], lambda x, i, r: x[4 * i + 6 * r], 2),
    "patches": ([12], [4], [3], lambda x, i, r: x[3 * i + r], 0),
    "long hops": ([130], [5], [45], lambda x, i, r: tw.pad(x)[20 * i + r - 7], 3),
    "mirrored window": ([16], [8], [5], lambda x, i, r: tw.pad_reflect(x)[2 * i + r - 2], 3),
    "edged image": (
        [8, 9],
        [8, 9],
        [3, 3],
        lambda x, i, j, r, s: tw.pad_edge(x)[i + r - 1, j + s - 1],
        9,
    ),
    "uneven windows": ([40], [12], [3], lambda x, i, r: tw.pad(x)[i * 10 // 3 + r], 3),
}


def longest_sum(pipeline):
    sums = re.findall(r"= sum\((.*?):", str(pipeline))
    return max((np.prod([*map(int, re.findall(r"< (\d+)", it))]) for it in sums), default=0)


@pytest.mark.parametrize("name", GATHERS)
def test_the_adjoint_of_a_read_is_a_short_gather(name):
    *read, terms = GATHERS[name]
    pipeline = reading(*read)
    for size in (1, 7):
        check_on_random_inputs(pipeline, N=size)
    backward = tw.gradient(pipeline, "x")
    assert "+=" not in str(backward)
    assert not re.search(r"sum\([^:]*N", str(backward))
    assert longest_sum(backward) == terms, str(backward)


def test_an_index_that_cannot_be_solved_is_scattered():
    pipeline = reading([400], [20], [], lambda x, i: x[i * i])
    check_on_random_inputs(pipeline)
    assert "d_x(i * i) +=" in str(tw.gradient(pipeline, "x")).replace("i2", "i")


@pytest.mark.parametrize("padded", [False, True])
def test_an_index_from_data_is_scattered_once_for_each_index(padded):
    ids = tw.Input("ids", tw.i32, [20])
    pipeline = reading(
        [6, 3], [20, 2], [3], lambda x, i, j, r: (tw.pad(x) if padded else x)[ids[i], r], ids
    )
    check_on_random_inputs(pipeline, ids=np.arange(20) * 7 % (8 if padded else 6) - padded)
    assert re.search(r"for i\d? < 20, r < 3\b.*: d_x\(ids", str(tw.gradient(pipeline, "x")))


def test_one_index_for_each_row_is_compared_and_not_scattered():
    labels = tw.Input("labels", tw.i64, [20])
    pipeline = reading([20, 30], [20], [], lambda x, i: x[i, labels[i]], labels)
    check_on_random_inputs(pipeline, labels=np.arange(20) * 7 % 30)
    assert "== labels(i)" in str(tw.gradient(pipeline, "x"))


def test_a_slice_that_starts_at_a_scalar_is_a_gather():
    start = tw.Scalar("start", tw.i64)
    pipeline = reading([30, 2], [12, 2], [3], lambda x, i, j, r: x[start + i, j], start)
    check_on_random_inputs(pipeline, start=5)
    assert "+=" not in str(tw.gradient(pipeline, "x"))


SEGMENTS = {
    "in order": ([0, 3, 3, 10, 25], [3, 3, 10, 25, 28]),
    "overlapping and reversed": ([20, 0, 9, 5, 40], [50, 12, 4, 22, 41]),
}


@pytest.mark.parametrize("bounds", SEGMENTS)
@pytest.mark.parametrize("reduce", [tw.sum, tw.max], ids=["sum", "max"])
@pytest.mark.parametrize("is_a_bag", [False, True])
def test_a_position_visits_only_the_segments_that_may_hold_it(bounds, reduce, is_a_bag):
    x, ids = tw.Input("x", tw.f64, [30, 2]), tw.Input("ids", tw.i32, [30])
    starts, ends = tw.Input("starts", tw.i32, [5]), tw.Input("ends", tw.i32, [5])
    s, j, k = tw.Axis("s", 5), tw.Axis("j", 2), tw.Axis("k", 30)
    found, y = tw.Func("found"), tw.Func("y")
    found[s, j] = reduce(k.between(starts[s], ends[s]), x[ids[k] if is_a_bag else k, j])
    y[s, j] = tw.select(found[s, j] > -np.inf, found[s, j], 0) ** 2
    pipeline = tw.Pipeline("segments", [x, ids, starts, ends], [y])
    first, last = map(np.array, SEGMENTS[bounds])
    # No segment holds the last positions, so their indices are never checked.
    chosen = np.where((np.arange(30) >= 28) & (bounds == "in order"), -5, np.arange(30) * 7 % 30)
    check_on_random_inputs(pipeline, ids=chosen, starts=first, ends=last)
    backward = str(tw.gradient(pipeline, "x"))
    assert not re.search(r"for [^:]*s\d? < 5[^:]*: d_x\(", backward)
    assert "sum(s < 5: select(s < " in backward


def test_the_gradients_of_a_matmul_are_matmuls_of_its_type():
    backward = str(tw.gradient(tw.ops.linear_gelu(dtype="bf16", M=8, N=16, K=32)))
    assert "d_dot_narrow(i < 8, j < 16) = narrow(bf16, d_dot(i, j))" in backward
    assert "= sum(j < 16: f32(d_dot_narrow(i, j)) * f32(w(j, k)))" in backward
    assert "= sum(i < 8: f32(x(i, k)) * f32(d_dot_narrow(i, j)))" in backward


def test_a_strided_convolution_gives_a_convolution_for_each_phase_in_its_storage_order():
    sizes = {"N": 2, "C": 4, "K": 8, "H": 12, "W": 12}
    pipeline = tw.ops.conv2d(
        dtype="f16", stride=2, padding=1, memory_format="channels_last", **sizes
    )
    backward = tw.gradient(pipeline, ["x", "w"])
    assert [spec.storage_order for spec in backward.outputs] == [(0, 2, 3, 1)] * 2
    assert (
        "d_x_sum_1_0(n < 2, c < 4, p < 6, q < 6) order(0, 2, 3, 1) = sum(r < 2, k < 8: "
        "f32(pad(d_y, 0.0)(n, k, p - r + 1, q)) * f32(w(k, c, 2 * r, 1)))"
    ) in str(backward)


def test_a_dilated_convolution_has_no_phases():
    backward = tw.gradient(tw.ops.conv1d(N=2, C=3, K=4, L=20, dilation=2, padding=2), "x")
    assert "= sum(k < 4, s < 3: pad(d_y, 0.0)(n, k, q - 2 * s + 2) * w(k, c, s))" in str(backward)


def test_a_matmul_of_a_slice_sums_only_over_that_slice():
    qkv, w = tw.Input("qkv", tw.f32, [5, 24]), tw.Input("w", tw.f32, [2, 4, 6])
    i, h, d, j = (tw.Axis(*each) for each in [("i", 5), ("h", 2), ("d", 4), ("j", 6)])
    y = tw.Func("y")
    y[h, i, j] = tw.sum(d, qkv[i, 8 + 4 * h + d] * w[h, d, j])
    pipeline = tw.Pipeline("heads", [qkv, w], [y])
    check_on_random_inputs(pipeline)
    assert "d_qkv_sum(i < 5, h < 2, d < 4) = sum(j < 6: d_y(h, i, j) * w(h, d, j))" in str(
        tw.gradient(pipeline, "qkv")
    )
    assert "select(8 <= d & d < 16, d_qkv_sum(" in str(tw.gradient(pipeline, "qkv"))


def test_the_terms_of_a_sum_share_one_gradient():
    x, i, k = tw.Input("x", tw.f32, [5]), tw.Axis("i", 5), tw.Axis("k", 5)
    a, b, y = tw.Func("a"), tw.Func("b"), tw.Func("y")
    a[i], b[k] = tw.sin(x[i]), tw.cos(x[k])
    y[i] = tw.tanh(a[i] + b[i])
    pipeline = tw.Pipeline("shared", [x], [y])
    check_on_random_inputs(pipeline)
    assert str(tw.gradient(pipeline)).count("d_y(") == 1


def test_an_empty_tensor_has_an_empty_gradient_and_sends_none():
    rows = tw.Dim("M", 0, 10)
    x, w = tw.Input("x", tw.f32, [rows, 3]), tw.Input("w", tw.f32, [3])
    i, j, y = tw.Axis("i", rows), tw.Axis("j", 3), tw.Func("y")
    y[j] = tw.sum(i, x[i, j] * w[j])
    pipeline = tw.Pipeline("empty", [x, w], [y])
    for each in (tw.gradient(pipeline), tw.gradient(pipeline.with_dims(M=0))):
        d_x, d_w = tw.reference(each, np.zeros((0, 3)), np.ones(3), np.ones(3))
        assert d_x.shape == (0, 3)
        np.testing.assert_array_equal(d_w, np.zeros(3))
