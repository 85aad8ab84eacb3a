"""Sorts and top-k under their default schedules, on every back end, against NumPy."""

import numpy as np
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
def test_a_long_row_takes_one_kernel_for_its_runs_and_one_for_each_merge(target):
    """The 21 passes of a run fit in shared memory only if they reuse it."""
    x = tw.Input("x", tw.i32, [8300])
    library = tw.build(tw.Pipeline("p", [x], [tw.sort(x, bound=900)[1]]), target=target)
    keys = np.random.default_rng(0).integers(900, size=8300, dtype=np.int32)
    np.testing.assert_array_equal(library(keys), np.argsort(keys, kind="stable"))
    assert library.launches == 4


@pytest.mark.parametrize("target", TARGETS)
def test_a_dynamic_length_merges_in_a_scan(target):
    shape = (2, tw.Dim("N", 0, 2**15, multiple_of=8, typical=96))
    check(target, tw.f16, shape, [(2, 0), (2, 8), (2, 264), (2, 1504)])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("type", "shape", "k"),
    [(tw.f32, (64, 32000), None), (tw.i64, (3, 9000), None), (tw.f32, (32, 128256), 50)],
    ids=str,
)
def test_many_blocks_on_this_gpu(type, shape, k):
    check(None, type, shape, k=k, descending=True)


@pytest.mark.parametrize("target", TARGETS)
def test_top_k_of_a_long_row(target):
    check(target, tw.bf16, (3, 2500), k=5, descending=True)


def test_a_butterfly_cannot_be_inlined():
    with pytest.raises(tw.ScheduleError, match="this Func is a butterfly"):
        tw.explain(tw.ops.sort(M=5, N=64), "sorted_pass0.compute_inline()", target="cpu")
