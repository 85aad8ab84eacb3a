"""The verb partition: its shards, their results in the emulator, and its refusals."""

import re
from pathlib import Path

import pytest
from numerics import check
from targets import gpu_targets

import tilewright as tw

TARGETS = gpu_targets("sm_86")


def concatenation(rows=5, first=9):
    """cat joins a and relu(b), where y also reads a."""
    x, b = tw.Input("x", tw.f32, [rows, first]), tw.Input("b", tw.f32, [rows, 12])
    i, j, k = tw.Axis("i", rows), tw.Axis("j", first), tw.Axis("k", first + 12)
    a, cat, y = tw.Func("a"), tw.Func("cat"), tw.Func("y")
    a[i, j] = x[i, j] * 2
    cat[i, k] = tw.select(k < first, a[i, k], tw.relu(b[i, k - first]))
    y[i, j] = tw.pad(a)[i, j + 1] + cat[i, j + 12]
    return tw.Pipeline("joined", [x, b], [y])


def interleaving(length=11):
    """y interleaves two inputs along j, and the phases of each along i, starting at the second."""
    even, odd = (tw.Input(name, tw.f32, [3, 3, 6]) for name in ("even", "odd"))
    i, j, mixed, y = tw.Axis("i", 7), tw.Axis("j", length), tw.Func("mixed"), tw.Func("y")
    at = (i + 1) // 3, (i + 1) % 3, j // 2
    mixed[i, j] = tw.select(j % 2 == 0, even[at], odd[at])
    y[i, j] = tw.tanh(mixed[i, j])
    return tw.Pipeline("woven", [even, odd], [y])


def shards_in(library):
    return re.findall(r"stores (\w+\([^)]*\))", library.schedule)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("layout", ["", ".reorder_storage(k, i)"])
def test_a_copied_func_becomes_its_own_shard(target, layout):
    library = check(concatenation(), "cat.partition(k)" + layout, target)
    assert {"a(i < 5, j < 9)", "cat_shard1(i < 5, k < 12)"} <= set(shards_in(library))
    assert "cat_shard0" not in library.schedule


@pytest.mark.parametrize("target", TARGETS)
def test_a_func_with_a_layout_of_its_own_is_copied(target):
    schedule = "a.compute_root().reorder_storage(j, i)\ncat.partition(k)"
    assert "cat_shard0(i < 5, k < 9)" in shards_in(check(concatenation(), schedule, target))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("first", [0, 7])
def test_ranges_may_depend_on_sizes(target, first):
    pipeline = concatenation(tw.Dim("M", 1, 8), tw.Dim("F", 0, 16))
    assert "cat_shard1" in check(pipeline, "cat.partition(k)", target, M=3, F=first).schedule


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("step", "shards"),
    [
        ("partition(j)", ["(i < 7, j < 6)", "(i < 7, j < 5)"]),
        ("partition(i, j)", ["(i < 3, i_phase < 3, j < 6)", "(i < 3, i_phase < 3, j < 5)"]),
        ("partition(i, together=j)", ["(i < 3, i_phase < 3, j < 6, j_phase < 2)"]),
    ],
)
def test_phases_are_stored_only_inside_the_whole(target, step, shards):
    library = check(interleaving(), "y." + step, target)
    # Small shards may share a launch, whose comment names only the first.
    wanted = [f"y_shard{n}{axes}" for n, axes in enumerate(shards)]
    stored = {it for it in shards_in(library) if "shard" in it}
    assert wanted[0] in stored and stored <= set(wanted)
    assert len(set(re.findall(r"y_shard\d+", library.schedule))) == len(wanted)


def test_shards_take_steps_from_python():
    schedule = tw.Schedule()
    schedule.func("y").partition("i", together="j")
    schedule.func("y_shard0").gpu_blocks("i")
    assert "y.partition(i, together=j)" in str(schedule)
    assert check(interleaving(), schedule, "emulate:sm_86").launches == 1


def test_the_stored_sample_of_version_2_still_applies():
    sample = Path(__file__).parents[1] / "formats" / "0.2.0-schedule" / "woven.schedule"
    assert check(interleaving(), sample, "emulate:sm_86").launches == 2


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("cat.partition()", "name at least one axis"),
        ("cat.partition(kk)", "cat has no axis kk"),
        ("cat.partition(k, together=k)", "k comes twice"),
        ("cat.partition(k).split(i, 2)", "cat is partitioned, so it has no loops"),
        ("cat.split(i, 2).partition(k)", "cat is partitioned, so it has no loops"),
        ("cat.partition(k).partition(i)", "cat is partitioned, so it has no loops"),
        ("cat.partition(k)\ncat_shard1.reorder_storage(k, i)", "is stored inside cat"),
        ("cat.partition(k)\ncat_shard1.compute_inline()", "cat_shard1 must stay at root"),
        ("cat.partition(k)\ncat_shard1.compute_at(cat, i)", "cat is partitioned"),
    ],
)
def test_refusals(schedule, message):
    with pytest.raises(tw.ScheduleError, match=message):
        tw.explain(concatenation(), schedule, target="sm_86")


def test_a_reduction_and_the_cpu_are_refused():
    with pytest.raises(tw.ScheduleError, match="dot is a reduction or a tuple"):
        tw.explain(tw.ops.matmul(M=8, N=8, K=8), "dot.partition(i)", target="sm_86")
    with pytest.raises(tw.ScheduleError, match="this verb is for GPUs"):
        tw.explain(concatenation(), "cat.partition(k)", target="cpu")


@pytest.mark.parametrize("target", TARGETS)
def test_a_shard_overhangs_into_the_padding_of_rows(target):
    even, odd = (tw.Input(name, tw.f32, [3, 12]) for name in ("even", "odd"))
    i, j, mixed, y = tw.Axis("i", 3), tw.Axis("j", 23), tw.Func("mixed"), tw.Func("y")
    mixed[i, j] = tw.select(j % 2 == 0, even[i, j // 2], odd[i, j // 2])
    y[i, j] = tw.pad(mixed)[i, j + 1]
    pipeline = tw.Pipeline("woven", [even, odd], [y])
    schedule = "mixed.partition(together=j)\nmixed_shard0.gpu_blocks(i)"
    check(pipeline, schedule, target)
    text = tw.explain(pipeline, schedule, target=target, detail=True)
    (store,) = (line for line in text.splitlines() if "store mixed[" in line)
    assert " if " not in store
