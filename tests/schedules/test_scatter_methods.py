"""The methods of scatter_by: their results, their errors, and which one is the default."""

import re

import numpy as np
import pytest
from numerics import DTYPES, assert_close
from targets import gpu_targets

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")
FORMULAS = {
    "assign": lambda _, new: new,
    "sum": lambda old, new: old + new,
    "max": tw.maximum,
    "min": tw.minimum,
}


def rows_into(places, count, width=8, how="sum", dtype=tw.f32, *, in_place=False):
    into, rows = tw.Input("into", dtype, [places, width]), tw.Input("rows", dtype, [count, width])
    at = tw.Input("at", tw.i64, [count])
    i, j, r = tw.Axis("i", places), tw.Axis("j", width), tw.Axis("r", count)
    y = tw.Func("y")
    y[i, j] = into[i, j]
    y[at[r], j] = FORMULAS[how](y[at[r], j], rows[r, j])
    return tw.Pipeline("rows_into", [into, at, rows], [tw.update(into, y) if in_place else y])


def whole_numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def added(into, at, rows):
    total = into.astype(np.float64)
    np.add.at(total, at, rows.astype(np.float64))
    return total


@pytest.mark.parametrize("places", [7, 20_000], ids=["by_place", "by_item"])
def test_runs_of_every_length_are_cut_into_pieces(hopper_target, places):
    lengths = [1, 64, 0, 65, 4096, 4500, 130]
    at = np.random.default_rng(0).permutation(np.repeat(np.arange(7), lengths))
    into, rows = whole_numbers(places, 4), whole_numbers(len(at), 4)
    library = tw.build(rows_into(places, len(at), 4), "y.scatter_by(sorted)", hopper_target)
    np.testing.assert_array_equal(library(into, at, rows), added(into, at, rows))


@pytest.mark.parametrize(
    ("method", "how", "places"),
    [
        ("sorted", "sum", 5),
        ("sorted", "assign", 50),
        ("atomic", "assign", 5),
        ("atomic", "assign", 50),
        ("atomic", "max", 5),
        ("pairwise", "sum", 50),
        ("one_hot", "sum", 5),
    ],
)
def test_a_bad_position_fails_the_call_and_changes_no_input(hopper_target, method, how, places):
    pipeline = rows_into(places, 12, how=how, in_place=True)
    library = tw.build(pipeline, f"y.scatter_by({method})", hopper_target)
    into, at, rows = whole_numbers(places, 8), np.arange(12) % 5, whole_numbers(12, 8)
    for bad in [-1, places, 2**32]:
        with pytest.raises(tw.ArgumentError, match=r"an index into (y\w*|into) is out of range"):
            library(into, np.where(np.arange(12) == 3, bad, at), rows)
        np.testing.assert_array_equal(into, whole_numbers(places, 8))
    want = tw.reference(pipeline, into, at, rows)
    library(into, at, rows)
    np.testing.assert_array_equal(into, want)


@pytest.mark.parametrize("how", ["max", "min"])
def test_atomics_order_floats_and_keep_nan(hopper_target, how):
    rows = np.float32([-1, -2, -np.inf, np.inf, 3, np.nan, -np.nan, 1e-40, -5, 5])[:, None]
    into, at = np.float32([-1.5, 0, 0, 0, np.nan, 7])[:, None], np.arange(10) // 2
    want = into.copy()
    with np.errstate(invalid="ignore"):
        {"max": np.maximum, "min": np.minimum}[how].at(want, at, rows)
    library = tw.build(rows_into(6, 10, 1, how), "y.scatter_by(atomic)", hopper_target)
    np.testing.assert_array_equal(library(into, at, rows), want)


def test_a_sum_of_16_bit_floats_is_rounded_once(target):
    ones, at = np.ones((1000, 8), DTYPES[tw.bf16]), np.zeros(1000, np.int64)
    library = tw.build(rows_into(3, 1000, dtype=tw.bf16), target=target)
    assert library(ones[:3] * 0, at, ones)[:, 0].astype(float).tolist() == [1000, 0, 0]


@pytest.mark.parametrize("target", ["cpu", *gpu_targets("sm_86")])
def test_dynamic_sizes_down_to_no_values(target):
    library = tw.build(
        rows_into(tw.Dim("P"), tw.Dim("N", max=5000)), "y.scatter_by(sorted)", target
    )
    for places, count in [(3, 0), (0, 0), (1, 1), (40, 300)]:
        at = np.arange(count) ** 2 % max(places, 1)
        into, rows = whole_numbers(places, 8), whole_numbers(count, 8)
        np.testing.assert_array_equal(library(into, at, rows), added(into, at, rows))


@pytest.mark.gpu
def test_a_large_sum_gives_the_same_bits_every_time():
    random = np.random.default_rng(0)
    into, rows = np.zeros((20_000, 128), np.float32), random.standard_normal((100_000, 128), "f")
    library = tw.build(rows_into(20_000, 100_000, 128))
    for at in [random.integers(0, 20_000, 100_000), random.zipf(1.5, 100_000) % 20_000]:
        first = library(into, at, rows)
        assert_close(first, added(into, at, rows))
        np.testing.assert_array_equal(library(into, at, rows), first)


def default_of(pipeline, target="sm_90a"):
    return re.search(r"y\.scatter_by\((\w+)\)", tw.explain(pipeline, target=target, detail=True))[1]


def test_the_default_method_follows_the_sizes_and_the_combiner():
    chosen = [
        default_of(pipeline, "emulate:sm_90a")
        for pipeline in [
            rows_into(4096, 1),
            rows_into(4096, 8, how="assign"),
            rows_into(3, 5000),
            rows_into(3000, 3000, 64),
            rows_into(3000, 50_000, how="assign"),
            rows_into(3000, 3000, dtype=tw.i32),
        ]
    ]
    assert chosen == ["direct", "pairwise", "one_hot", "sorted", "atomic", "atomic"]


def test_a_sum_over_the_funcs_own_axes_is_a_matmul():
    a, b = tw.Input("a", tw.f16, [256, 256]), tw.Input("b", tw.f16, [256, 256])
    i, j, k, y = tw.Axis("i", 256), tw.Axis("j", 256), tw.Axis("k", 256), tw.Func("y")
    y[i, j] = 0.0
    y[i, j] += a[i, k] * b[k, j]
    text = tw.explain(tw.Pipeline("matmul", [a, b], [y]), target="emulate:sm_86")
    assert "y.scatter_by(one_hot)" in text
    assert "tensorize" in text


def test_a_librarys_schedule_builds_it_again():
    pipeline = rows_into(300, 200)
    library = tw.build(pipeline, "y.scatter_by(sorted)", "emulate:sm_86")
    assert "y.scatter_by(sorted)" in str(library.schedule)
    again = tw.build(pipeline, library.schedule, "emulate:sm_86")
    assert (again.schedule, again.source) == (library.schedule, library.source)


@pytest.mark.parametrize(
    ("schedule", "target", "message"),
    [
        ("y.scatter_by(direct)", "sm_90a", "two values may go to one position"),
        ("y.scatter_by(atomic)", "sm_90a", "could change from run to run. Use sorted."),
        ("y.scatter_by(atomic)", "cpu", "this method is for GPUs"),
        ("y.scatter_by(sort)", "cpu", "'sort' is unknown"),
        ("rows.scatter_by(sorted)", "cpu", "rows is not a Func with a scatter"),
    ],
)
def test_refusals(schedule, target, message):
    with pytest.raises(tw.ScheduleError, match=message):
        tw.build(rows_into(5, 9), schedule, target)
