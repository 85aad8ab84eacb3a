"""Sorts and top-k under their default schedules, on every back end, against NumPy."""

import pytest
from sort_cases import assert_in_order, elements, sorting
from targets import gpu_targets

import tilewright as tw

GPUS = gpu_targets("sm_90a")
TARGETS = ["cpu", *GPUS]

pytestmark = pytest.mark.usefixtures("one_instruction_set")


def check(target, type, shape, calls=(), **options):
    library = tw.build(sorting(type, shape, **options), target=target)
    for sizes in calls or [shape]:
        x = elements(type, sizes)
        assert_in_order(library(x), x, **options)
    return library


@pytest.mark.parametrize("target", ["cpu", *gpu_targets("sm_75")])
def test_short_rows_of_pairs_along_the_first_axis(target):
    check(target, tw.f64, (21, 37), axis=0, descending=True)


@pytest.mark.parametrize("target", GPUS)
def test_a_long_row_is_one_kernel_and_one_for_each_merge(target):
    assert check(target, tw.f32, (2, 8300)).launches <= 5


@pytest.mark.parametrize("target", TARGETS)
def test_a_length_with_no_bound(target):
    shape = (2, tw.Dim("N", typical=100))
    check(target, tw.f16, shape, [(2, 0), (2, 1), (2, 257), (2, 1500)])


@pytest.mark.parametrize("target", TARGETS)
def test_top_k_of_a_long_row(target):
    check(target, tw.bf16, (3, 2500), k=5, descending=True)


def test_the_passes_of_a_run_share_one_tile_of_shared_memory():
    text = tw.explain(tw.ops.sort(M=500, N=256), target="sm_86", detail=True)
    assert text.count("gpu_blocks") == 1


def test_a_butterfly_cannot_be_inlined():
    with pytest.raises(tw.ScheduleError, match="this Func is a butterfly"):
        tw.explain(tw.ops.sort(M=5, N=64), "sorted_pass0.compute_inline()", target="cpu")
