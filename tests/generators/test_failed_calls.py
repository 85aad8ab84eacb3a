"""A call that meets a bad index changes none of its inputs, and returns no plausible result."""

import re

import numpy as np
import pytest

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

I32, F32 = np.int32, np.float32


def accumulate(computed=False):
    """Adds looked-up rows to `total`, their sum to `mass`, and counts the calls. The indices come
    straight from `ids`, or are `computed` by a reduction.
    """
    table, ids = tw.Input("table", tw.f32, [4, 40]), tw.Input("ids", tw.i32, [300])
    total, mass = tw.Input("total", tw.f32, [300, 40]), tw.Input("mass", tw.f32, [40])
    calls = tw.Input("calls", tw.i32, [1])
    i, j, u = tw.Axis("i", 300), tw.Axis("j", 40), tw.Axis("u", 1)
    more, summed, next_call = tw.Func("more"), tw.Func("summed"), tw.Func("next_call")
    next_call[u] = calls[u] + 1
    row = tw.Func("row")
    row[i] = tw.max(j, ids[i] - tw.cast(tw.i32, j)) if computed else ids[i]
    more[i, j] = total[i, j] + table[row[i], j]
    summed[j] = tw.sum(i, table[row[i], j])
    updates = [(calls, [0], next_call), (total, [0, 0], more), (mass, [0], summed)]
    arguments = [table, ids, calls, total, mass]
    return tw.Pipeline("accumulate", arguments, [tw.update(*each) for each in updates])


@pytest.mark.parametrize("computed", [False, True])
def test_a_bad_index_leaves_every_input_as_it_was(target, computed):
    lib = tw.build(accumulate(computed), target=target)
    copies = set(re.findall(r"stores (\w+)_write\b", str(lib.schedule)))
    assert copies == ({"more", "summed"} if computed else set())
    table, ids = np.arange(160, dtype=F32).reshape(4, 40), np.arange(300, dtype=I32) % 4
    state = np.zeros(1, I32), np.ones((300, 40), F32), np.ones(40, F32)
    for place, bad in [(0, -1), (299, 4)]:
        spoilt = ids.copy()
        spoilt[place] = bad
        with pytest.raises(tw.ArgumentError, match="table is out of range"):
            lib(table, spoilt, *state)
        assert [np.unique(x).tolist() for x in state] == [[0], [1], [1]]
    lib(table, ids, *state)
    assert state[0] == 1
    assert np.array_equal(state[1], table[ids] + 1)
    assert np.array_equal(state[2], table[ids].sum(0))


def test_a_slice_that_does_not_fit_leaves_every_input_as_it_was(target):
    cache, rows = tw.Input("cache", tw.f32, [8, 4]), tw.Input("rows", tw.f32, [3, 4])
    length = tw.Input("length", tw.i32, [1])
    i, j, u = tw.Axis("i", 3), tw.Axis("j", 4), tw.Axis("u", 1)
    new, longer = tw.Func("new"), tw.Func("longer")
    new[i, j] = rows[i, j]
    longer[u] = length[u] + 3
    updates = [tw.update(length, [0], longer), tw.update(cache, [length[0], 0], new)]
    lib = tw.build(tw.Pipeline("append", [rows, length, cache], updates), target=target)
    length, cache = np.zeros(1, I32), np.zeros((8, 4), F32)
    for value in (1, 2):
        lib(np.full((3, 4), value, F32), length, cache)
    with pytest.raises(tw.ArgumentError, match="the slice that new"):
        lib(np.full((3, 4), 3, F32), length, cache)
    assert length == 6
    assert cache[:, 0].tolist() == [1, 1, 1, 2, 2, 2, 0, 0]


def test_a_func_that_waits_for_the_checks_keeps_its_own_kernel():
    with pytest.raises(tw.ScheduleError, match="must be finished before a write in place"):
        tw.build(accumulate(computed=True), "[cpu]\nmore.compute_inline()", target="cpu")


@pytest.mark.parametrize(
    "step", ["more_write.compute_with(more, i)", "more.compute_with(more_write, i)"]
)
def test_an_update_shares_no_kernel_with_a_check(step):
    with pytest.raises(tw.ScheduleError, match="can share its kernel only with other updates"):
        tw.build(accumulate(computed=True), step, target="cpu")


def test_a_gather_from_a_rolled_reduction_of_one_row_is_checked(target):
    x, ids = tw.Input("x", tw.f32, [1, 64]), tw.Input("ids", tw.i32, [2])
    row, i, j = tw.Axis("row", 1), tw.Axis("i", 2), tw.Axis("j", 64)
    peak, total, y = tw.Func("peak"), tw.Func("total"), tw.Func("y")
    peak[row] = tw.max(j, x[row, j])
    total[row] = tw.sum(j, tw.exp(x[row, j] - peak[row]))
    y[i] = peak[ids[i]] + total[0]
    schedule = "total.compute_root().split(j, 32).rolling(j.outer)"
    if target != "cpu":
        schedule += ".gpu_blocks(row)"
    lib = tw.build(tw.Pipeline("pick", [x, ids], [y]), schedule, target=target)
    assert lib(np.ones((1, 64), F32), np.zeros(2, I32)).tolist() == [65, 65]
    with pytest.raises(tw.ArgumentError, match="peak_copy is out of range"):
        lib(np.ones((1, 64), F32), np.arange(2, dtype=I32))


def test_a_bad_read_gives_nan_where_its_error_is_deferred(target):
    torch = pytest.importorskip("torch")
    device = "cuda" if target.startswith("sm_") else "cpu"

    def look_up(table, ids):
        return table[ids] * 2, table[ids] @ table.T

    table, ids = torch.ones(16, 16, device=device).half(), torch.tensor([1, 99, 2], device=device)
    lib = tw.build(tw.from_torch(look_up, (table, ids)), target=target)
    for y in lib(table, ids, defer_index_errors=True):
        assert y.isnan().sum(1).tolist() == [0, 16, 0]
    with pytest.raises(tw.ArgumentError, match="out of range"):
        lib.check()


@pytest.mark.gpu
@pytest.mark.parametrize("computed", [False, True])
def test_a_replay_with_a_bad_index_changes_nothing_and_the_next_one_works(computed):
    torch = pytest.importorskip("torch")
    lib = tw.build(accumulate(computed))
    table, ids = torch.ones(4, 40).cuda(), torch.zeros(300, dtype=torch.int32).cuda()
    state = ids[:1].clone(), torch.zeros(300, 40).cuda(), torch.zeros(40).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        lib(table, ids, *state)
    for index, calls in [(0, 1), (7, 1), (3, 2)]:
        ids[150] = index
        graph.replay()
        assert [state[0].item(), state[1].unique().tolist()] == [calls, [calls]]
    with pytest.raises(tw.ArgumentError, match="table is out of range"):
        lib.check()


def test_a_failed_assertion_is_reported_and_stops_the_updates(target):
    torch = pytest.importorskip("torch")
    device = "cuda" if target.startswith("sm_") else "cpu"

    def count(calls, ids):
        calls += 1
        torch._assert_async((ids < 4).all())
        return calls * 2

    calls, ids = torch.zeros(4, device=device), torch.arange(4, device=device)
    lib = tw.build(tw.from_torch(count, (calls.clone(), ids)), target=target)
    with pytest.raises(tw.ArgumentError, match="failed_assertion"):
        lib(calls, ids + 1)
    assert lib(calls, ids).tolist() == [2] * 4


@pytest.mark.parametrize("rows", [1, "dynamic"])
@pytest.mark.parametrize("step", ["f.compute_at(y, i.outer)", "y.stage(f, i.outer)"])
def test_a_gather_from_a_tile_is_checked_against_its_tensor(target, rows, step):
    """The tile of f has either one element or f's largest possible length."""
    if target == "cpu" and "stage" in step:
        pytest.skip("the CPU stages only inside reductions")
    extent = tw.Dim("n", max=16) if rows == "dynamic" else rows
    x, ids = tw.Input("x", tw.f32, [extent]), tw.Input("ids", tw.i32, [2])
    i, j, f, y = tw.Axis("i", 2), tw.Axis("j", extent), tw.Func("f"), tw.Func("y")
    f[j] = x[j] + 1
    y[i] = f[ids[i]]
    loop = "parallel" if target == "cpu" else "gpu_blocks"
    schedule = f"y.split(i, 2).{loop}(i.outer)\n{step}"
    lib = tw.build(tw.Pipeline("look_up", [x, ids], [y]), schedule, target=target)
    assert lib(np.ones(1, F32), np.zeros(2, I32)).tolist() == [2, 2]
    for bad in (-1, 1, 2**31 - 1):
        with pytest.raises(tw.ArgumentError, match="out of range"):
            lib(np.ones(1, F32), np.array([0, bad], I32))


def test_a_bad_read_of_floats_that_are_computed_from_integers_gives_nan(target):
    table, ids = tw.Input("table", tw.i8, [4]), tw.Input("ids", tw.i32, [2])
    i, j, f, y = tw.Axis("i", 2), tw.Axis("j", 4), tw.Func("f"), tw.Func("y")
    f[j] = tw.cast(tw.f32, table[j]) * 0.5
    y[i] = f[ids[i]]
    lib = tw.build(tw.Pipeline("dequantise", [table, ids], [y]), target=target)
    got = lib(np.arange(4, dtype=np.int8), np.array([3, 4], I32), defer_index_errors=True)
    assert np.array_equal(got, [1.5, np.nan], equal_nan=True)
    with pytest.raises(tw.ArgumentError, match="out of range"):
        lib.check()
