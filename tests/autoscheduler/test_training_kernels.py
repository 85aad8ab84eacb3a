"""The default schedules of training: saved tensors, column sums and the gradients of weights."""

import re

import pytest
from numerics import check
from training_programs import (
    activation_backward,
    batch_norm_backward,
    linear_that_saves,
    norm_backward,
    norm_that_saves,
    weight_gradient,
)

import tilewright as tw

F16_UNIT = 2.0**-10  # The f32 results are computed from rounded values.
FIRST = [0, 1, 2, 3]


def schedule_of(pipeline):
    text = tw.explain(pipeline, target="emulate:sm_90a", detail=True)
    return re.search(r"\nSchedule, .*?\n(.*?)\nLoop nest", text, re.DOTALL)[1]


@pytest.mark.parametrize(
    "pipeline",
    [
        linear_that_saves(200, 136, 64),
        linear_that_saves(200, 128, 64, normalises=True),
        norm_that_saves(37, 200),
    ],
    ids=["activation", "linear and norm", "norm"],
)
def test_a_kernel_stores_the_results_that_it_reads(pipeline, hopper_target):
    assert "store_root" in check(pipeline, None, hopper_target, F16_UNIT).schedule


# Each case is planned at a size of training, and its schedule is then run at a small, awkward one.
@pytest.mark.parametrize(
    ("make", "launches", "sign"),
    [
        (lambda n: norm_backward(8192 if n else 75, 768), 2, "compute_with(d_x"),
        (lambda n: activation_backward(8192 if n else 201, 3072 if n else 264), 2, "compute_with"),
        (lambda n: activation_backward(8192 if n else 201, 3072 if n else 264, 64), 2, "_partial"),
        (lambda n: batch_norm_backward(64 if n else 3, 64, 56 if n else 11), 3, "store_root"),
        (lambda n: weight_gradient(32 if n else 3, 256, None, 56 if n else 9), 2, "reorder(r, s"),
        (lambda n: weight_gradient(16 if n else 2, 3, None, 99, order=FIRST), 2, "rfactor"),
    ],
    ids=["norm", "activation", "matmul", "batch norm", "depthwise", "depthwise first"],
)
def test_sums_over_the_batch_read_their_operands_once(make, launches, sign, hopper_target):
    schedule = schedule_of(make(True))
    assert sign in schedule
    assert check(make(False), schedule, hopper_target).launches == launches


@pytest.mark.parametrize(
    ("channels", "stride", "weights"),
    [(64, 1, FIRST), (128, 2, [0, 2, 3, 1])],
    ids=["plain weights", "strided"],
)
def test_tma_loads_the_windows_of_a_weight_gradient(channels, stride, weights, hopper_target):
    schedule = schedule_of(weight_gradient(64, channels, 64, 56, stride=stride, weights=weights))
    assert "rfactor" in schedule and "fuse(r, s, c)" in schedule
    small = weight_gradient(2, channels, 64, 5, stride=stride, weights=weights)
    assert "tma_load_im2col" in check(small, schedule, hopper_target).source


@pytest.mark.parametrize(
    "pipeline",
    [
        weight_gradient(1, 3, 16, 30, kernel=7, stride=2),
        weight_gradient(2, 16, 16, 9, order=FIRST, weights=FIRST),
    ],
    ids=["stem", "channels first"],
)
def test_a_weight_gradient_gathers_other_windows(pipeline, hopper_target):
    assert "tensorize" in check(pipeline, None, hopper_target).schedule
