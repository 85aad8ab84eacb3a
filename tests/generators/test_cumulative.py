"""Associative scans on every target: within a tile, along a loop, across blocks and in parts."""

import numpy as np
import pytest
from numerics import assert_close, check
from targets import gpu_targets

import tilewright as tw

GPUS = gpu_targets("sm_90a")
TARGETS = ["cpu", *GPUS]

pytestmark = pytest.mark.usefixtures("one_instruction_set")


def doubled_sums(rows, length, dtype=tw.f32):
    """y = 2 * run, where run is the running sum along t."""
    x = tw.Input("x", dtype, [rows, length])
    i, t, run, y = tw.Axis("i", rows), tw.Axis("t", length), tw.Func("run"), tw.Func("y")
    run[i, t] = tw.cumsum(t, x[i, t])
    y[i, t] = 2 * run[i, t]
    return tw.Pipeline("sums", [x], [y])


@pytest.mark.parametrize("target", gpu_targets("sm_75", "sm_90a"))
def test_blocks_look_back_through_three_levels(target):
    schedule = "y.split(t, 2).gpu_blocks(t.outer, i)\nrun.compute_at(y, i).look_back(2)"
    library = tw.build(doubled_sums(1, tw.Dim("N"), tw.i64), schedule, target=target)
    for length in (0, 1, 65, 2 * 1058 + 1):
        x = np.random.default_rng(0).integers(-(2**40), 2**40, (1, length))
        np.testing.assert_array_equal(library(x), 2 * x.cumsum(1))


@pytest.mark.parametrize("target", GPUS)
def test_the_order_of_blocks_changes_no_bit(target, monkeypatch):
    length = 2**15 + 5 if target.startswith("emulate") else 2**25 + 5
    library = tw.build(tw.ops.cumsum(rank=1, N=(0, 2**30)), target=target)
    assert "look_back" in str(library.schedule)
    x = np.random.default_rng(0).normal(size=length).astype(np.float32)
    first = library(x)
    assert_close(first, x.cumsum(dtype=np.float64))
    for seed in "12":
        monkeypatch.setenv("TILEWRIGHT_EMULATOR_SEED", seed)
        np.testing.assert_array_equal(library(x), first)


@pytest.mark.parametrize("target", GPUS)
def test_the_totals_are_cleared_for_each_call_of_a_model_with_weights(target):
    x, scale = tw.Input("x", tw.i32, [100]), tw.Weight("scale", tw.i32, [1])
    t, y = tw.Axis("t", 100), tw.Func("y")
    y[t] = tw.cumsum(t, scale[0] * x[t])
    schedule = "y.split(t, 32).gpu_blocks(t.outer).look_back(32)"
    library = tw.build(tw.Pipeline("sums", [x, scale], [y]), schedule, target=target)
    library.set_weights(np.int32([3]))
    for value in (1, 2):
        assert library(np.full(100, value, np.int32))[-1] == 300 * value


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("op", "settings"),
    [
        ("cumsum", {"M": 301, "N": 7, "dtype": "bf16"}),
        ("cumsum", {"M": 3000, "N": 3, "axis": 0, "reverse": True, "exclusive": True}),
        ("linear_recurrence", {"rank": 3, "L": 2, "M": 70, "N": 36, "axis": 1}),
    ],
    ids=["short rows", "long columns", "a middle axis"],
)
def test_default_schedules(op, settings, target):
    assert check(getattr(tw.ops, op)(**settings), None, target).launches <= 2


def test_the_cpu_cuts_a_long_row_in_parts():
    library = check(tw.ops.cumsum(M=2, N=2**17 + 3), None, "cpu")
    assert "rfactor" in str(library.schedule)


@pytest.mark.parametrize("target", TARGETS)
def test_a_softmax_its_running_sum_and_a_count_share_a_kernel(target):
    x, i, t = tw.Input("x", tw.f32, [5, 200]), tw.Axis("i", 5), tw.Axis("t", 200)
    total, kept = tw.Func("total"), tw.Func("kept")
    total[i] = tw.sum(t, tw.exp(x[i, t]))
    kept[i] = tw.sum(t, tw.cumsum(t, tw.exp(x[i, t]) / total[i]) < 0.9)
    assert check(tw.Pipeline("nucleus", [x], [kept]), None, target).launches == 1


@pytest.mark.parametrize("target", TARGETS)
def test_a_reader_that_gathers_gets_the_whole_axis(target):
    counts, keys = tw.Input("counts", tw.i32, [50]), tw.Input("keys", tw.i32, [70])
    b, n, starts, y = tw.Axis("b", 50), tw.Axis("n", 70), tw.Func("starts"), tw.Func("y")
    starts[b] = tw.cumsum(b, counts[b], exclusive=True)
    y[n] = starts[keys[n]]
    blocks = "" if target == "cpu" else ".gpu_blocks(n.outer)"
    schedule = f"y.split(n, 32){blocks}\nstarts.compute_at(y, n.outer)"
    library = tw.build(tw.Pipeline("offsets", [counts, keys], [y]), schedule, target=target)
    sizes, wanted = np.arange(50, dtype=np.int32), np.arange(70, dtype=np.int32) * 7 % 50
    np.testing.assert_array_equal(library(sizes, wanted), (sizes.cumsum() - sizes)[wanted])


@pytest.mark.parametrize("target", GPUS)
def test_a_masked_reader_skips_no_tile_of_the_scan(target):
    x, i, t = tw.Input("x", tw.f32, [96, 96]), tw.Axis("i", 96), tw.Axis("t", 96)
    run, y = tw.Func("run"), tw.Func("y")
    run[i, t] = tw.cumsum(t, x[i, t])
    y[i] = tw.sum(t, tw.select(t >= i, run[i, t], 0))
    schedule = "y.split(i, 8).gpu_blocks(i.outer).split(t, 16)\nrun.compute_at(y, t.outer)"
    check(tw.Pipeline("tails", [x], [y]), schedule, target)


@pytest.mark.parametrize("target", GPUS)
def test_the_sums_of_a_matmul_are_scanned_in_their_registers(target):
    a, b = tw.Input("a", tw.f16, [64, 32]), tw.Input("b", tw.f16, [32, 128])
    i, j, k = tw.Axis("i", 64), tw.Axis("j", 128), tw.Axis("k", 32)
    dot, y = tw.Func("dot"), tw.Func("y")
    dot[i, j] = tw.sum(k, a[i, k] * b[k, j])
    y[i, j] = tw.cumsum(j, dot[i, j])
    schedule = "y.tile(i, j, 64, 64).gpu_blocks(i.outer)\ndot.compute_at(y, j.outer).tensorize()"
    assert check(tw.Pipeline("scanned", [a, b], [y]), schedule, target).launches == 1


def alignment():
    x, t, j = tw.Input("x", tw.f32, [4, 150]), tw.Axis("t", 4), tw.Axis("j", 150)
    h, y = tw.State("h", t), tw.Func("y")
    h.initial[j] = 0.0
    h.after[t, j] = tw.cummax(j, h.before[t, j]) + x[t, j]
    y[t, j] = tw.cumsum(t, h.after[t, j])
    return tw.Pipeline("alignment", [x], [y])


@pytest.mark.parametrize("target", TARGETS)
def test_a_step_of_a_state_may_scan_along_another_axis(target):
    check(alignment(), None, target)


def test_a_kernel_that_is_launched_for_each_step_cannot_look_back():
    schedule = "h_after_cummax.split(j, 32).gpu_blocks(j.outer).look_back(32)"
    with pytest.raises(tw.ScheduleError, match="cleared only once"):
        tw.build(alignment(), schedule, target="sm_90a")


@pytest.mark.parametrize(
    ("target", "schedule", "message"),
    [
        ("sm_90a", "run.split(t, 32).gpu_blocks(i, t.outer)", r"Write run.look_back\(32\)"),
        ("sm_90a", "run.fuse(i, t).split(i_t, 32).gpu_blocks(i_t.outer)", "do not visit that axis"),
        ("sm_90a", "run.gpu_blocks(i).cluster(t, 2)", "cannot share a row"),
        (
            "sm_90a",
            "run.split(t, 32).gpu_blocks(i, t.outer).look_back(32).persistent()",
            "Remove persistent",
        ),
        ("sm_90a", "y.look_back(32)", "y is not cumulative"),
        ("cpu", "run.look_back(32)", "this verb is for GPUs"),
        ("cpu", "run.parallel(t)", "use rfactor"),
        ("cpu", "run.split(t, 8).reorder(t.inner, t.outer)", "must visit that axis in order"),
        ("cpu", "run.split(i, 2).rfactor(i.outer)", r"Write split\(t, n\).rfactor\(t.outer\)"),
    ],
)
def test_refusals(target, schedule, message):
    with pytest.raises(tw.ScheduleError, match=message):
        tw.build(doubled_sums(4, 100), schedule, target=target)
