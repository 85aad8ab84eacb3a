"""Reductions over a range from data, and binary search, on every target."""

import re
from itertools import pairwise

import numpy as np
import pytest
from numerics import assert_close

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

# The segments are empty, short, long and reversed, and none has the first or the last position.
OFFSETS = np.array([3, 3, 4, 21, 90, 80, 85, 85, 97])
BAGS, COUNT, ROWS = 8, 100, 11
SEGMENTS = [np.s_[start:end] for start, end in pairwise(OFFSETS)]


def bags(width, form="between", count=COUNT, segments=BAGS, rows=ROWS):
    table, ids = tw.Input("table", tw.f32, [rows, width]), tw.Input("ids", tw.i32, [count])
    offsets = tw.Input("offsets", tw.i64, [segments + 1])
    b, j, k, y = tw.Axis("b", segments), tw.Axis("j", width), tw.Axis("k", count), tw.Func("y")
    start, end = offsets[b], offsets[b + 1]
    members, position = {
        "between": (k.between(start, end), k),
        "where": (k.where((start <= k) & (k < end)), k),
        "shifted": (k.where(start + k < tw.select(b < segments, end, 0)), start + k),
    }[form]
    y[b, j] = tw.sum(members, table[ids[position], j])
    return tw.Pipeline(f"bags_{form}_{width}", [table, ids, offsets], [y])


def bag_inputs(width):
    """The ids outside the segments are bad, and the table's first row is NaN but never chosen."""
    random = np.random.default_rng(0)
    table = random.normal(size=(ROWS, width)).astype(np.float32)
    ids = random.integers(1, ROWS, COUNT, np.int32)
    table[0], ids[:3], ids[97:] = np.nan, -1, 2**31 - 1
    return table, ids, np.array([table[ids[part]].sum(0, np.float64) for part in SEGMENTS])


def assert_bags(library, width):
    table, ids, want = bag_inputs(width)
    assert_close(library(table, ids, OFFSETS), want)
    ids[50] = ROWS
    with pytest.raises(tw.Error, match="of table|into table"):
        library(table, ids, OFFSETS)


@pytest.mark.parametrize("form", ["between", "where"])
def test_the_reference_ignores_what_lies_outside_the_segments(form):
    assert_bags(lambda *arguments: tw.reference(bags(3, form), *arguments), 3)


@pytest.mark.parametrize(("form", "width"), [("between", 20), ("between", 1), ("shifted", 8)])
def test_bags_with_the_default_schedule(form, width, target):
    assert_bags(tw.build(bags(width, form), target=target), width)


@pytest.mark.parametrize("form", ["between", "where"])
def test_a_tile_of_several_segments_runs_to_the_longest(form, target):
    schedule = "y.split(b, 3).split(k, 8)"
    schedule += ".reorder(k.outer, b.inner)" if target == "cpu" else ".gpu_blocks(b.outer)"
    assert_bags(tw.build(bags(5, form), schedule, target=target), 5)


def test_segments_can_be_cut_into_parts(target):
    assert_bags(tw.build(bags(5), "y.split(k, 32).rfactor(k.outer)", target=target), 5)


@pytest.mark.parametrize("form", ["between", "where", "shifted"])
def test_the_cpu_runs_only_the_live_iterations(form):
    """A loop that only tested each position would take days here."""
    count = 2**22
    library = tw.build(bags(2, form, tw.Dim("N"), tw.Dim("B")), target="cpu")
    table, ids = np.ones((ROWS, 2), np.float32), np.zeros(count, np.int32)
    assert np.all(library(table, ids, np.arange(0, count + 1, 2)) == 2)
    assert not library(table, ids[:0], np.zeros(4, np.int64)).any()


@pytest.mark.parametrize("form", ["between", "shifted"])
def test_the_predicted_time_follows_the_live_terms(form):
    def microseconds(scale):
        text = tw.explain(bags(64, form, 160_000 * scale, 8000 * scale, 10**7), target="sm_90a")
        return float(re.search(r"([\d.]+) us", text)[1])

    assert 5 < microseconds(10) / microseconds(1) < 12


def test_every_reduction_takes_a_part_of_an_axis(target):
    x, offsets = tw.Input("x", tw.f32, [COUNT, 3]), tw.Input("offsets", tw.i32, [len(OFFSETS)])
    b, k, c = tw.Axis("b", BAGS), tw.Axis("k", COUNT), tw.Axis("c", 3)
    segment = k.between(offsets[b], offsets[b + 1])
    cases = {
        "mean": (tw.mean(segment, x[k, 0]), lambda v: v[:, 0].mean(), np.nan),
        "least": (
            tw.min(segment.where(x[k, 1] > 0), x[k, 1]),
            lambda v: v[v[:, 1] > 0, 1].min(),
            np.inf,
        ),
        "squares": (tw.sum([c, segment], x[k, c] ** 2), lambda v: (v**2).sum(), 0),
        "place": (tw.argmax(segment, x[k, 2]) - offsets[b], lambda v: v[:, 2].argmax(), None),
    }
    results = [tw.Func(name) for name in cases]
    for result, (value, *_) in zip(results, cases.values(), strict=True):
        result[b] = value
    library = tw.build(tw.Pipeline("parts", [x, offsets], results), target=target)
    values = np.random.default_rng(0).normal(size=(COUNT, 3)).astype(np.float32)
    values[3, 1], values[:3], values[97:] = 1, np.nan, np.nan
    got = library(values, OFFSETS.astype(np.int32))
    for one, (_, formula, empty) in zip(got, cases.values(), strict=True):
        want = [
            formula(values[part].astype(np.float64))
            if part.start < part.stop
            else (-1 - part.start if empty is None else empty)
            for part in SEGMENTS
        ]
        assert_close(one, np.array(want))


def test_a_bad_index_in_a_bound_is_reported_although_no_iteration_runs(target):
    x, lengths = tw.Input("x", tw.f32, [5, COUNT]), tw.Input("lengths", tw.i64, [3])
    slots = tw.Input("slots", tw.i32, [5])
    b, k, y = tw.Axis("b", 5), tw.Axis("k", COUNT), tw.Func("y")
    y[b] = tw.sum(k.where(k < lengths[slots[b] - 1]), x[b, k])
    schedule = "y.split(b, 2).split(k, 8)" + ("" if target == "cpu" else ".gpu_blocks(b.outer)")
    library = tw.build(tw.Pipeline("slots", [x, lengths, slots], [y]), schedule, target=target)
    arguments = np.ones((5, COUNT), np.float32), np.array([-(2**63), 9, 2**63 - 1])
    assert library(*arguments, np.int32([1, 2, 3, 2, 1])).tolist() == [0, 9, COUNT, 9, 0]
    with pytest.raises(tw.Error, match="lengths"):
        library(*arguments, np.int32([1, 1, 1, 1, 4]))


def search(extent):
    edges, x = tw.Input("edges", tw.i32, [extent]), tw.Input("x", tw.i32, [tw.Dim("M")])
    i, k, y = tw.Axis("i", x.shape[0]), tw.Axis("k", extent), tw.Func("y")
    y[i] = tw.bisect(k, edges[k] >= x[i])
    return tw.Pipeline("search", [edges, x], [y])


def assert_search(library, extent):
    edges, x = (
        np.arange(extent, dtype=np.int32) // 3,
        np.arange(-1, extent // 3 + 2, dtype=np.int32),
    )
    assert library(edges, x).tolist() == np.searchsorted(edges, x).tolist()


@pytest.mark.parametrize("extent", [0, 1, 3, 4, 5, 15, 16, 17, 63, 64, 1000])
def test_bisect_finds_every_place(extent):
    assert_search(lambda *arguments: tw.reference(search(extent), *arguments), extent)


def test_bisect_is_one_kernel_for_any_number_of_edges(target):
    library = tw.build(search(tw.Dim("N")), target=target)
    for extent in (0, 1, 8, 777):
        assert_search(library, extent)
    assert set(re.findall(r"# \w+ stores (\w+)", library.schedule)) == {"y"}


def test_mistakes_name_their_cause():
    x, k = tw.Input("x", tw.f32, [8]), tw.Axis("k", 8)
    with pytest.raises(tw.AlgorithmError, match=r"where takes a condition, but x\(k\) is f32"):
        k.where(x[k])
    with pytest.raises(tw.AlgorithmError, match="depends on k itself"):
        k.between(0, k + 1)
    with pytest.raises(tw.AlgorithmError, match="an index must be an integer"):
        k.between(0, x[0])
    with pytest.raises(tw.AlgorithmError, match="bisect takes a condition"):
        tw.bisect(k, x[k])
