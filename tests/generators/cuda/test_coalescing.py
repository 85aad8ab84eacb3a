"""Kernels with no multiply move whole sectors, whatever the layouts of their tensors."""

import pytest
from numerics import check

import tilewright as tw


def pool_that_changes_layout(dtype, channels, length):
    x, greatest, y = tw.Input("x", dtype, [2 * length, channels]), tw.Func("greatest"), tw.Func("y")
    c, q, s = tw.Axis("c", channels), tw.Axis("q", length), tw.Axis("s", 2)
    greatest[c, q] = tw.max(s, x[2 * q + s, c])
    y[c, q] = greatest[c, q]
    return tw.Pipeline("pool", [x], [y])


@pytest.mark.parametrize(
    ("dtype", "channels", "length"),
    [(tw.f32, 64, 128), (tw.f32, 24, 99), (tw.f16, 24, 99), (tw.i8, 64, 99), (tw.i64, 64, 128)],
)
def test_a_result_in_another_layout_goes_through_shared_memory(
    hopper_target, dtype, channels, length
):
    schedule = f"""
        y.tile(c, q, {channels}, 64).gpu_blocks(c.outer, q.outer)
        greatest.compute_at(y, q.outer)
    """
    library = check(pool_that_changes_layout(dtype, channels, length), schedule, hopper_target)
    assert "y_exchange" in library.source


def test_a_result_that_coalesces_is_stored_from_registers():
    source = tw.build(tw.ops.softmax(M=64, N=1024), target="sm_90a").source
    assert "_exchange" not in source


def test_a_staged_window_is_loaded_in_aligned_runs(hopper_target):
    x, y = tw.Input("x", tw.f32, [3, 301]), tw.Func("y")
    i, j, s = tw.Axis("i", 3), tw.Axis("j", 301), tw.Axis("s", 5)
    y[i, j] = tw.max(s, tw.pad(x, -9)[i, j + s - 2])
    schedule = """
        y.split(j, 128).gpu_blocks(i, j.outer).stage(x, j.outer)
        y.vectorize(j.inner, 4).gpu_threads(j.inner, 32)
    """
    library = check(tw.Pipeline("window", [x], [y]), schedule, hopper_target)
    assert library.source.count("load_shared<4>") == 2
    assert "y_exchange" in library.source
