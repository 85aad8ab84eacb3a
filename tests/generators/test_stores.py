"""The kernels of a scatter's writes: plain stores, atomics, and their schedules."""

import re

import numpy as np
import pytest

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

I32, I64, F32 = np.int32, np.int64, np.float32


def rng():
    return np.random.default_rng(0)


def put_rows(count, places=50, width=24, dtype=tw.f32, adds=False):
    """Stores, or adds, the kept rows at distinct places of a copy of `into`."""
    into, rows = tw.Input("into", dtype, [places, width]), tw.Input("rows", dtype, [count, width])
    at, keep = tw.Input("at", tw.i64, [count]), tw.Input("keep", tw.boolean, [count])
    i, r, j, y = tw.Axis("i", places), tw.Axis("r", count), tw.Axis("j", width), tw.Func("y")
    y[i, j] = into[i, j]
    if adds:
        y.where(keep[r]).distinct()[at[r], j] += rows[r, j]
    else:
        y.where(keep[r]).distinct()[at[r], j] = rows[r, j]
    return tw.Pipeline("put_rows", [into, rows, at, keep], [y])


def histogram(count, bins, dtype=tw.i32):
    ids, i, r = tw.Input("ids", tw.i32, [count]), tw.Axis("i", bins), tw.Axis("r", count)
    y = tw.Func("y")
    y[i] = tw.cast(dtype, 0)
    y[ids[r]] += 1
    return tw.Pipeline("histogram", [ids], [y])


@pytest.mark.parametrize(("dtype", "adds"), [("f32", False), ("f16", True)])
def test_distinct_rows_under_a_mask(target, dtype, adds):
    lib = tw.build(put_rows(tw.Dim("n", 0, 50), dtype=getattr(tw, dtype), adds=adds), target=target)
    kind, random = {"f32": F32, "f16": np.float16}[dtype], rng()
    for count in (37, 0):
        into, rows = (random.normal(size=(n, 24)).astype(kind) for n in (50, count))
        at, keep = random.permutation(50)[:count], np.arange(count) % 3 != 0
        at[~keep] = -7  # A position that is left out is not checked.
        wanted = into.copy()
        wanted[at[keep]] = rows[keep] + (into[at[keep]] if adds else 0)
        assert np.array_equal(lib(into, rows, at, keep), wanted)
    for bad in (-1, 50, 2**32):
        with pytest.raises(tw.ArgumentError, match="an index into y is out of range"):
            lib(into, into[:2], np.array([3, bad]), np.ones(2, bool))


def test_a_mask_along_a_row_decides_whether_its_position_is_checked(target):
    x, at = tw.Input("x", tw.f32, [3, 5]), tw.Input("at", tw.i32, [3])
    i, r, j, y = tw.Axis("i", 4), tw.Axis("r", 3), tw.Axis("j", 5), tw.Func("y")
    y[i, j] = 0.0
    y.where(x[r, j] > 0).distinct()[at[r], j] = x[r, j]
    lib = tw.build(tw.Pipeline("positives", [x, at], [y]), target=target)
    x, at = np.array([[1, -1, 2, 0, 3], [0] * 5, [0, 0, 0, 0, 4]], F32), np.array([2, 9, 0], I32)
    assert lib(x, at).tolist() == [[0, 0, 0, 0, 4], [0] * 5, [1, 0, 2, 0, 3], [0] * 5]
    x[1, 3] = 1
    with pytest.raises(tw.ArgumentError, match="out of range"):
        lib(x, at)


def test_rows_are_stored_as_vectors():
    text = tw.explain(put_rows(4096, 8192, 256), target="sm_90a", detail=True, source=True)
    assert re.search(r"Packed<float, 4> values.*?scatter_global\(", text, re.DOTALL)


def test_a_permutation_has_one_kernel(target):
    x, rank = tw.Input("x", tw.f32, [3, 70]), tw.Input("rank", tw.i32, [3, 70])
    b, i, y = tw.Axis("b", 3), tw.Axis("i", 70), tw.Func("y")
    y[b, i] = 0.0
    y.distinct()[b, rank[b, i]] = x[b, i]
    lib = tw.build(tw.Pipeline("permute", [x, rank], [y]), target=target)
    x = rng().normal(size=(3, 70)).astype(F32)
    assert np.array_equal(lib(x, x.argsort().argsort().astype(I32)), np.sort(x))
    assert "y_initial" not in str(lib.schedule)


@pytest.mark.parametrize(
    ("bins", "dtype"), [(1, tw.i32), (37, tw.i32), (37, tw.i64), (9000, tw.i32)]
)
def test_a_histogram_whose_values_nearly_all_go_to_one_bin(target, bins, dtype):
    steps = (
        ""
        if target == "cpu"
        else "y.scatter_by(atomic)\ny_writes.split(r, 1024).gpu_blocks(r.outer)"
    )
    lib = tw.build(histogram(tw.Dim("n", 1, 10**6), bins, dtype), steps, target=target)
    random = rng()
    for share in (0, 0.95):
        ids = np.where(random.random(2500) < share, bins // 2, random.integers(0, bins, 2500))
        assert np.array_equal(lib(ids.astype(I32)), np.bincount(ids, minlength=bins))


@pytest.mark.parametrize("dtype", [tw.i32, tw.i64])
def test_a_large_histogram_counts_in_shared_memory_by_default(dtype):
    text = tw.explain(histogram(2**24, 256, dtype), target="sm_80", detail=True, source=True)
    assert "shared y_table: i32[256]" in text
    assert "store.atomic_add y_table[" in text
    assert "HotSpot<'+', u32, " in text
    values_in_a_block = int(re.search(r"y_writes\.split\(r, (\d+)\)", text)[1])
    assert values_in_a_block >= 2048


@pytest.mark.parametrize("kind", ["i32", "u32", "i64"])
def test_every_atomic_merge(target, kind):
    dtype, count = getattr(tw, kind), 300
    x, at = tw.Input("x", dtype, [count, 3]), tw.Input("at", tw.i32, [count])
    i, r, j = tw.Axis("i", 5), tw.Axis("r", count), tw.Axis("j", 3)
    low, high, both, either, odd = funcs = [tw.Func(f"y{n}") for n in range(5)]
    for func in funcs:
        func[j, i] = x[i, j]
    low[j, at[r]] = tw.minimum(low[j, at[r]], x[r, j])
    high[j, at[r]] = tw.maximum(high[j, at[r]], x[r, j])
    both[j, at[r]] &= x[r, j] | 0x7F0F
    either[j, at[r]] |= x[r, j] & 0x1234
    odd[j, at[r]] ^= x[r, j]
    method = "direct" if target == "cpu" else "atomic"
    steps = "\n".join(f"{func.name}.scatter_by({method})" for func in funcs)
    lib = tw.build(tw.Pipeline("merges", [x, at], funcs), steps, target=target)
    x = (
        rng()
        .integers(-(2**62), 2**62, (count, 3))
        .astype({"i32": I32, "u32": np.uint32}.get(kind, I64))
    )
    at = np.minimum(rng().integers(0, 12, count), 3).astype(I32)
    merges = [np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor]
    for got, merge, values in zip(
        lib(x, at), merges, [x, x, x | 0x7F0F, x & 0x1234, x], strict=True
    ):
        wanted = x[:5].copy()
        merge.at(wanted, at, values)
        assert np.array_equal(got, wanted.T)


def test_a_product_is_scattered_by_its_own_kernel(target):
    a, w = tw.Input("a", tw.f16, [40, 32]), tw.Input("w", tw.f16, [64, 32])
    at = tw.Input("at", tw.i32, [40])
    i, r, j, k = tw.Axis("i", 60), tw.Axis("r", 40), tw.Axis("j", 64), tw.Axis("k", 32)
    dot, y = tw.Func("dot"), tw.Func("y")
    dot[r, j] = tw.sum(k, a[r, k] * w[j, k])
    y[i, j] = -1.0
    y.distinct()[at[r], j] = dot[r, j]
    lib = tw.build(tw.Pipeline("project", [a, w, at], [y]), target=target)
    a, w = (rng().integers(-3, 4, (n, 32)).astype(np.float16) for n in (40, 64))
    at, wanted = rng().permutation(60)[:40].astype(I32), np.full((60, 64), -1, F32)
    wanted[at] = a @ w.T
    assert np.array_equal(lib(a, w, at), wanted)
    assert "dot.compute_at(y_writes" in str(lib.schedule)


def last_wins():
    x, at = tw.Input("x", tw.f32, [6, 7, 40]), tw.Input("at", tw.i32, [6, 7])
    i, a, b, j = tw.Axis("i", 3), tw.Axis("a", 6), tw.Axis("b", 7), tw.Axis("j", 40)
    y = tw.Func("y")
    y[i, j] = 0.0
    y.over([a, b, j])[at[a, b], j] = x[a, b, j]
    return tw.Pipeline("last_wins", [x, at], [y])


@pytest.mark.parametrize(
    "steps",
    ["", "y_writes.split(j, 16).reorder(j.outer, a, b).parallel(j.outer).vectorize(j.inner)"],
)
def test_the_cpu_stores_colliding_values_in_order(steps):
    x, at = rng().normal(size=(6, 7, 40)).astype(F32), rng().integers(0, 3, (6, 7)).astype(I32)
    wanted = np.zeros((3, 40), F32)
    for place, row in zip(at.ravel(), x.reshape(-1, 40), strict=True):
        wanted[place] = row
    assert np.array_equal(tw.build(last_wins(), steps, target="cpu")(x, at), wanted)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("y_writes.parallel(a)", "values along a may go to one position of y"),
        ("y_writes.vectorize(b, 4)", "values along b may go to one position of y"),
        ("y_writes.reorder(b, a)", "Keep the loops over a, b in that order"),
        ("y_writes.split(a, 2).reorder(a.inner, a.outer)", "must arrive in order"),
        ("y.parallel(i)", "y is a scatter, so it has no loops. Name y_writes or y_initial"),
        ("y_writes.compute_inline()", "a scatter is always stored at root"),
        ("y_writes.reorder_storage(j, a)", "y_writes is stored inside y"),
        ("y_initial.split(i, 6)\ny_writes.split(a, 6).compute_with(y_initial, i.outer)", "before"),
    ],
)
def test_refusals(step, message):
    with pytest.raises(tw.ScheduleError, match=message):
        tw.explain(last_wins(), step, target="cpu")


def test_the_emulator_reports_a_false_promise_of_distinct_positions():
    lib = tw.build(put_rows(3), target="emulate:sm_80")
    into = rng().normal(size=(50, 24)).astype(F32)
    with pytest.raises(tw.Error, match="positions are not distinct"):
        lib(into, into[:3], np.array([4, 9, 4]), np.ones(3, bool))


@pytest.mark.filterwarnings("ignore:.*were not measured")
def test_the_tuner_draws_positions_that_keep_the_promise(tmp_path):
    records = tmp_path / "records.jsonl"
    tw.tune(put_rows(40), target="cpu", budget=3, records=records)
    tw.build(put_rows(40), target="cpu", records=records, require_records=True)
