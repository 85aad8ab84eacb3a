"""Associative scans in the language: their meaning, their names, saving, and their errors."""

import numpy as np
import pytest

import tilewright as tw

DATA = np.array([[3.0, -1.0, 4.0, 0.0, 2.0], [1.0, 5.0, -9.0, 2.0, 6.0]])
X = tw.Input("x", tw.f32, [2, 5])
ROW, T = tw.Axis("i", 2), tw.Axis("t", 5)


def pipeline_of(value):
    y = tw.Func("y")
    y[ROW, T] = value
    return tw.Pipeline("scans", [X], [y])


def compose(first, second):
    return first[0] * second[0], second[0] * first[1] + second[1]


@pytest.mark.parametrize(
    ("scan", "ufunc"),
    [
        (tw.cumsum, np.add),
        (tw.cumprod, np.multiply),
        (tw.cummin, np.minimum),
        (tw.cummax, np.maximum),
        (tw.logcumsumexp, np.logaddexp),
    ],
)
def test_each_scan_in_each_direction(scan, ufunc):
    def results(axis, **options):
        return tw.reference(pipeline_of(scan(axis, X[ROW, T], **options)), DATA)

    np.testing.assert_allclose(results(ROW), ufunc.accumulate(DATA, 0))
    np.testing.assert_allclose(results(T, exclusive=True)[:, 1:], ufunc.accumulate(DATA, 1)[:, :-1])
    np.testing.assert_allclose(
        results(T, reverse=True), ufunc.accumulate(DATA[:, ::-1], 1)[:, ::-1]
    )


def test_a_merge_need_not_commute():
    _, state = tw.associative_scan(T, (0.5, X[ROW, T]), (1, 0), compose)
    assert tw.reference(pipeline_of(state), DATA)[0].tolist() == [3, 0.5, 4.25, 2.125, 3.0625]


def test_segments_start_again():
    sums = tw.segmented_cumsum(T, X[ROW, T], X[ROW, T] < 0)
    assert tw.reference(pipeline_of(sums), DATA).tolist() == [[3, -1, 3, 3, 5], [1, 6, -9, -7, -1]]


def test_a_value_that_does_not_vary_along_the_axis_is_counted():
    assert tw.reference(pipeline_of(tw.cumsum(T, ROW > 0)), DATA)[1].tolist() == [1, 2, 3, 4, 5]


def test_a_scan_is_named_as_a_reduction_is():
    assert "y(i < 2, t < 5) = sum(up to t: x(i, t))" in str(pipeline_of(tw.cumsum(T, X[ROW, T])))
    nested = pipeline_of(2 * tw.cumsum(T, X[ROW, T], exclusive=True))
    assert "y_cumsum(i < 2, t < 5) = sum(before t: x(i, t))" in str(nested)


def test_a_saved_scan_loads(tmp_path):
    scan = tw.associative_scan(T, (0.5, X[ROW, T]), (1, 0), compose, exclusive=True, reverse=True)
    pipeline = pipeline_of(scan[1])
    pipeline.save(tmp_path / "scan.json")
    assert str(tw.Pipeline.load(tmp_path / "scan.json")) == str(pipeline)


def scan_along_time():
    h, so_far = tw.State("h", T), tw.Func("so_far")
    h.initial[ROW] = 0.0
    so_far[T, ROW] = tw.cumsum(T, h.before[T, ROW])
    h.after[T, ROW] = so_far[T, ROW] + X[ROW, T]
    tw.Pipeline("scans", [X], [h])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tw.cumsum([ROW, T], X[ROW, T]), "expected one Axis to scan along"),
        (lambda: tw.segmented_cumsum(T, X[ROW, T], T), "starts of a segmented_cumsum must be bool"),
        (
            lambda: tw.associative_scan(T, (X[ROW, T], 1.0), (1,), compose),
            "associative_scan has 2 values and an identity of 1",
        ),
        (scan_along_time, "so_far is part of a step, so it cannot be cumulative along t"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(tw.AlgorithmError, match=message):
        mistake()
