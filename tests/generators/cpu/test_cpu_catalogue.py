"""Every catalogue op gives the right result on the CPU under its default schedule."""

import pytest
from catalogue_cases import CASES
from cpu_checks import build, check, normal

import tilewright as tw


@pytest.mark.parametrize("case", CASES, ids=str)
def test_small_sizes(case):
    pipeline = case.pipeline()
    check(build(pipeline), pipeline, *case.arguments())


def test_contraction_of_many_blocks():
    pipeline = tw.ops.linear_gelu(dtype="f32", M=131, N=83, K=301)
    library = build(pipeline)
    assert library.launches == 1
    assert all(verb in library.schedule for verb in ("parallel", "stage(w", "unroll", "vectorize"))
    check(library, pipeline, normal(131, 301), normal(83, 301), normal(83))


@pytest.mark.parametrize("memory_format", ["contiguous", "channels_last"])
def test_convolution_is_a_contraction(memory_format):
    settings = {"N": 2, "C": 5, "H": 13, "W": 19, "K": 20, "memory_format": memory_format}
    pipeline = tw.ops.conv2d(dtype="f32", padding=1, **settings)
    library = build(pipeline)
    assert library.launches == 1
    assert "stage(x" in library.schedule
    check(library, pipeline, normal(2, 5, 13, 19), normal(20, 5, 3, 3), normal(20))


def test_rows_are_fused_at_any_size():
    pipeline = tw.ops.softmax(dtype="f32", M=(0, 5000), N=(1, 5000))
    library = build(pipeline)
    assert library.launches == 1
    for shape in [(0, 5), (1, 1), (7, 998), (3, 4099), (300, 33)]:
        check(library, pipeline, normal(*shape))


def test_a_lone_reduction_is_shared_among_threads():
    pipeline = tw.ops.argmax(dtype="f32", M=1, N=140001)
    library = build(pipeline)
    assert "rfactor" in library.schedule
    assert "parallel" in library.schedule
    check(library, pipeline, normal(1, 140001))


def test_given_steps_are_kept():
    pipeline = tw.ops.linear_add_layernorm(dtype="f32", M=9, N=21, K=40)
    library = build(pipeline, "y.split(i, 5).vectorize(j, 4)")
    assert "y.split(i, 5).vectorize(j, 4)" in library.schedule
    assert "stage(w" in library.schedule
    check(library, pipeline, *[normal(*spec.shape) for spec in pipeline.inputs])


def test_a_scan_whose_kept_func_is_scheduled_does_not_become_a_recurrence():
    length = tw.Dim("N", 1, 64)
    x, i, j = tw.Input("x", tw.f32, [4, length]), tw.Axis("i", 4), tw.Axis("j", length)
    running, y = tw.State("running", j), tw.Func("y")
    running.initial[i] = 0.0
    running.after[j, i] = running.before[j, i] + x[i, j]
    y[i, j] = running.after[j, i]
    pipeline = tw.Pipeline("sums", [x], [y])
    check(build(pipeline, "running_after_kept.compute_root()"), pipeline, normal(4, 9))
