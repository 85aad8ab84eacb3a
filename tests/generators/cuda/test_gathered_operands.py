"""Operands whose indices come from data keep TMA and cp.async, and their checks."""

import gathered_ops as ops
import numpy as np
import pytest
from emitted import kernel_text
from numerics import assert_close, random_inputs

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

GROUPED = ops.grouped_product(tokens=150, groups=3, tiles=4, rows=64, width=128, depth=192)
FIRST, GROUP = [0, 37, 101, -(2**63)], [2, 0, 1, 2**32]
PRODUCT = """
    y.tile(i, j, 64, 64).gpu_blocks(t, i.outer, j.outer){}
    dot.compute_at(y, j.outer).split(k, 64).tensorize()
    dot.stage(x, k.outer, depth=2).stage(w, k.outer, depth=2)
"""
ATTENTION = """
    y.split(i, 64).gpu_blocks({blocks}, i.outer).warps(i.inner, 4){kernel}
    mixed.compute_at(y, i.outer).split(j, 32).rolling(j.outer).tensorize()
    mixed.stage({values}, j.outer, depth=2)
    dot.compute_at(mixed, j.outer).tensorize().stage(q, i.outer).stage({keys}, j.outer, depth=2)
"""


def assert_grouped(library):
    arguments, want = ops.grouped_inputs(GROUPED, FIRST, GROUP, count=3)
    assert_close(library(*arguments), want)
    with pytest.raises(tw.Error, match="w is out of range"):
        library(*arguments[:-1], np.array(4, np.int32))


def test_a_grouped_product_with_the_default_schedule(target):
    assert_grouped(tw.build(GROUPED, target=target))


def test_a_grouped_product_keeps_cp_async(gpu_target):
    library = tw.build(GROUPED, PRODUCT.format(""), target=gpu_target)
    assert_grouped(library)
    assert "sm_75" in gpu_target or "copy_async<16>(w_tile" in kernel_text(library)


@pytest.mark.parametrize(
    ("kernel", "loads"),
    [
        (".warp_specialize()", ["tma_load(x_tile", "tma_load(w_tile"]),
        (".warp_specialize(2, pingpong=true).persistent()", ["tma_load(w_tile"]),
        (".warp_specialize().persistent().cluster(j.outer, 2)", ["tma_load_multicast(x_tile"]),
        (".warp_specialize().cluster(t, 2)", ["copy_async<16>(w_tile"]),
    ],
)
def test_a_grouped_product_keeps_tma(kernel, loads, hopper_target):
    library = tw.build(GROUPED, PRODUCT.format(kernel), target=hopper_target)
    assert_grouped(library)
    assert all(load in kernel_text(library) for load in loads)


def test_a_bad_index_of_a_copy_gives_nan_where_the_error_is_deferred(hopper_target):
    schedule = PRODUCT.format(".warp_specialize()")
    library = tw.build(GROUPED, schedule, target=hopper_target)
    arguments, want = ops.grouped_inputs(GROUPED, FIRST, GROUP, count=3)
    got = library(*arguments[:-1], np.array(4, np.int32), defer_index_errors=True)
    assert_close(got[:3], want[:3])
    assert np.isnan(got[3]).all()


@pytest.mark.parametrize("kernel", ["", ".warp_specialize().persistent()"])
def test_gathered_rows_come_by_cp_async_and_only_a_bad_one_is_nan(kernel, hopper_target):
    x, w = tw.Input("x", tw.f16, [9, 128]), tw.Input("w", tw.f16, [64, 128])
    ids = tw.Input("ids", tw.i64, [70])
    t, i, j, k = tw.Axis("t", 1), tw.Axis("i", 70), tw.Axis("j", 64), tw.Axis("k", 128)
    dot, y = tw.Func("dot"), tw.Func("y")
    dot[t, i, j] = tw.sum(k, x[ids[i] - 1, k] * w[j, k])
    y[t, i, j] = tw.cast(tw.f16, dot[t, i, j])
    pipeline = tw.Pipeline("rows", [x, w, ids], [y])
    library = tw.build(pipeline, PRODUCT.format(kernel), target=hopper_target)
    assert "copy_async<16>(x_tile" in kernel_text(library)
    a, b, _ = random_inputs(pipeline)
    rows = np.arange(70) % 9
    want = (a[rows].astype(np.float64) @ b.T)[None]
    assert_close(library(a, b, rows + 1), want)
    rows[66], want[0, 66] = 9, np.nan
    assert_close(library(a, b, rows + 1, defer_index_errors=True), want)
    with pytest.raises(tw.Error, match="x is out of range"):
        library.check()


def assert_paged(page, schedule, target, rows=4):
    pipeline = ops.paged_attention(3, 1, rows, 3 * 128 // page, page, longest=128, width=64)
    library = tw.build(pipeline, schedule, target=target)
    arguments, want = ops.paged_inputs(pipeline, [128, 5, 70])
    assert_close(library(*arguments), want)
    arguments[3][2, 69 // page] = -1
    with pytest.raises(tw.Error, match="(keys|values) is out of range"):
        library(*arguments)
    return kernel_text(library)


def paged_schedule(kernel=""):
    return ATTENTION.format(blocks="b, h", kernel=kernel, keys="keys", values="values")


def test_short_pages_come_by_cp_async(gpu_target):
    text = assert_paged(8, paged_schedule(), gpu_target)
    assert "sm_75" in gpu_target or "copy_async<16>(values_tile" in text


@pytest.mark.parametrize(("page", "load"), [(8, "copy_async<16>"), (64, "tma_load")])
def test_a_producer_loads_the_pages(page, load, hopper_target):
    text = assert_paged(page, paged_schedule(".warp_specialize().persistent()"), hopper_target)
    assert f"{load}(keys_tile" in text


@pytest.mark.parametrize("rows", [1, 4])
def test_paged_attention_with_the_default_schedule(rows, target):
    assert_paged(16, None, target, rows)


def assert_packed(schedule, target):
    pipeline = ops.packed_attention(tokens=200, sequences=4, heads=1, width=64)
    library = tw.build(pipeline, schedule, target=target)
    arguments, want = ops.packed_inputs(pipeline, [0, 3, 128, 170])
    assert_close(library(*arguments), want)
    return library, arguments, want


@pytest.mark.parametrize("kernel", ["", ".warp_specialize().persistent()"])
def test_packed_sequences_skip_the_sequences_before(kernel, hopper_target):
    schedule = ATTENTION.format(blocks="h", kernel=kernel, keys="k", values="v")
    library, arguments, want = assert_packed(schedule, hopper_target)
    arguments[2][:128] = np.nan
    assert_close(library(*arguments)[128:], want[128:])


def test_packed_sequences_with_the_default_schedule(target):
    assert_packed(None, target)
