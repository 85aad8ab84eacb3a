"""Kernels with several results: store_root, and sums that share the loops of a pointwise Func."""

import pytest
from numerics import check

import tilewright as tw

F16_UNIT = 2.0**-10  # The f32 results are computed from rounded values.


def sums_of(rows, width=72):
    """y reads `shifted` and its row sums, and `columns` sums y."""
    x = tw.Input("x", tw.f16, [rows, width])
    i, j = tw.Axis("i", rows), tw.Axis("j", width)
    m, r = tw.Axis("m", rows), tw.Axis("r", width)
    shifted, total, y, columns = map(tw.Func, ("shifted", "total", "y", "columns"))
    shifted[i, j] = tw.narrow(tw.f16, x[i, j] + 1)
    total[i] = tw.sum(r, shifted[i, r])
    y[i, j] = tw.narrow(tw.f16, shifted[i, j] * total[i])
    columns[j] = tw.sum(m, y[m, j] * shifted[m, j])
    return x, shifted, total, y, columns


IN_ONE_KERNEL = """
y.split(i, 12).gpu_blocks(i.outer).split(i.inner, 4)
shifted.compute_at(y, i.inner.outer)
total.compute_at(y, i.inner.outer).store_root()
columns.split(m, 12).split(m.inner, 4).rfactor(m.outer)
columns_partial.reorder(m_outer, m_inner_outer, j, m_inner_inner).compute_with(y, i.inner.outer)
"""


@pytest.mark.parametrize("rows", [50, tw.Dim("M", max=100)], ids=["fixed", "dynamic"])
def test_one_kernel_gives_rows_and_sums_both_ways(rows, gpu_target):
    x, _, total, y, columns = sums_of(rows)
    pipeline = tw.Pipeline("sums", [x], [y, total, columns])
    library = check(pipeline, IN_ONE_KERNEL, gpu_target, F16_UNIT, M=50)
    assert library.launches == 2


def test_a_later_kernel_reads_what_store_root_has_stored(gpu_target):
    x, _, _, y, columns = sums_of(50)
    schedule = """
        y.split(i, 8).gpu_blocks(i.outer)
        shifted.compute_at(y, i.outer).store_root().reorder_storage(j, i)
        total.compute_at(y, i.outer)
    """
    pipeline = tw.Pipeline("sums", [x], [y, columns])
    assert check(pipeline, schedule, gpu_target, F16_UNIT).launches == 2


def test_store_root_is_refused_where_a_part_would_stay_unwritten():
    x = tw.Input("x", tw.f32, [64])
    i, half = tw.Axis("i", 64), tw.Axis("i", 32)
    doubled, y = tw.Func("doubled"), tw.Func("y")
    doubled[i] = 2 * x[i]
    y[half] = doubled[2 * half]
    schedule = "y.split(i, 8).gpu_blocks(i.outer)\ndoubled.compute_at(y, i.outer).store_root()"
    with pytest.raises(tw.ScheduleError, match="may compute only a part of doubled"):
        tw.explain(tw.Pipeline("halves", [x], [y, doubled]), schedule, target="sm_90a")
