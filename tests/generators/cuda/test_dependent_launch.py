"""Programmatic dependent launch: what a kernel may do before the previous kernel has ended."""

import re

import ml_dtypes
import numpy as np
import pytest
from emitted import kernel_text
from numerics import assert_right, check, random_inputs

import tilewright as tw


def prefetches(library):
    found = re.findall(r"prefetch_buffer\((\w+), (\d+)\)", kernel_text(library))
    return {name: int(size) for name, size in found}


def test_operands_are_asked_for_before_the_wait(hopper_target):
    library = check(tw.ops.linear(dtype="bf16", M=70, N=63, K=64), None, hopper_target)
    assert prefetches(library) == {"x": 70 * 64 * 2, "w": 63 * 64 * 2, "b": 112}
    before, _ = kernel_text(library).split("grid_wait_for_previous", 1)
    assert before.count("prefetch_buffer") == 3


def test_a_large_operand_does_not_flood_the_cache():
    library = tw.build(tw.ops.linear(dtype="bf16", M=16, N=4096, K=4096), target="sm_90a")
    assert set(prefetches(library)) == {"x", "b"}


def test_a_table_or_a_slice_is_not_fetched_whole():
    table, x = tw.Input("table", "f32", [1000, 64]), tw.Input("x", "f32", [1000, 64])
    rows = tw.Input("rows", "i32", [8])
    i, j, y = tw.Axis("i", 8), tw.Axis("j", 64), tw.Func("y")
    y[i, j] = table[rows[i], j] + x[i + 500, j]
    library = tw.build(tw.Pipeline("picked", [table, x, rows], [y]), target="sm_90a")
    assert prefetches(library) == {"rows": 32}


def test_what_an_earlier_kernel_writes_is_not_asked_for():
    schedule = "peak.compute_root()\ntotal.compute_root()"
    library = tw.build(tw.ops.softmax(dtype="f32", M=64, N=256), schedule, target="sm_90a")
    assert library.launches == 3
    assert set(prefetches(library)) == {"x"}


@pytest.mark.parametrize("grid", ["", ".persistent()"])
def test_a_length_is_loaded_after_the_wait(hopper_target, grid):
    pipeline = tw.ops.attention(B=2, H=1, M=70, N=100, D=32, dtype="bf16", padding="lengths")
    schedule = f"""
        y.split(i, 64).gpu_blocks(b, h, i.outer).warp_specialize(){grid}
        mixed.compute_at(y, i.outer).split(j, 32).rolling(j.outer).tensorize()
        mixed.stage(v, j.outer, depth=2)
        dot.compute_at(mixed, j.outer).tensorize().stage(k, j.outer, depth=2)
    """
    library = tw.build(pipeline, schedule, target=hopper_target)
    before, _ = kernel_text(library).split("grid_wait_for_previous", 1)
    assert "load_scalar" not in before
    arguments = random_inputs(pipeline)
    arguments[3][:] = [33, 100]
    assert_right(library, pipeline, arguments)


def test_a_matrix_vector_product_loads_its_weights_before_the_wait(hopper_target):
    x, w = tw.Input("x", tw.bf16, [512]), tw.Weight("w", tw.bf16, [64, 512])
    j, k, y = tw.Axis("j", 64), tw.Axis("k", 512), tw.Func("y")
    y[j] = tw.sum(k, x[k] * w[j, k])
    schedule = "y.split(j, 4).gpu_blocks(j.outer)"
    library = tw.build(tw.Pipeline("project", [x, w], [y]), schedule, target=hopper_target)
    before, after = kernel_text(library).split("grid_wait_for_previous", 1)
    assert re.search(r"load\w*<.*w_values", before) and not re.search(r"load\w*<.*w_values", after)
    assert re.search(r"load\w*<.*x_values", after) and not re.search(r"load\w*<.*x_values", before)
    matrix = (np.arange(64 * 512).reshape(64, 512) % 7).astype(ml_dtypes.bfloat16)
    library.set_weights(matrix)
    assert np.array_equal(library(np.ones(512, matrix.dtype)), matrix.astype(np.float32).sum(1))
