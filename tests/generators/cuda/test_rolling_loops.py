"""Flash-attention loops on a GPU: loop bounds that follow a mask, and multiplies that overlap."""

import numpy as np
import pytest
from emitted import kernel_text
from numerics import assert_right, check, random_inputs

import tilewright as tw


def schedule(kernel, rows=64, keys=32, depth=2):
    return f"""
        y.split(i, {rows}).gpu_blocks(b, h, i.outer){kernel}
        mixed.compute_at(y, i.outer).split(j, {keys}).rolling(j.outer).tensorize()
        mixed.stage(v, j.outer, depth={depth})
        dot.compute_at(mixed, j.outer).tensorize().stage(k, j.outer, depth={depth})
    """


def attention(**settings):
    sizes = {"B": 2, "H": 1, "M": 330, "N": 330, "D": 32, "dtype": "bf16"}
    return tw.ops.attention(**sizes | settings)


KERNELS = {
    "no roles": schedule("", depth=3),
    "one slot": schedule(".warp_specialize().persistent()", depth=1),
    "three consumers": schedule(".warp_specialize(3).persistent()", rows=192),
    "two slabs each": schedule(".warp_specialize(2).warps(i.inner, 8)", rows=256),
    "pingpong": schedule(".warp_specialize(2, pingpong=true).persistent()"),
    "cluster": schedule(".warp_specialize().persistent().cluster(i.outer, 2)", keys=64),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_window_that_moves_with_the_rows(kernel, hopper_target):
    check(attention(window=50, causal=True), KERNELS[kernel], hopper_target)


@pytest.mark.parametrize("kernel", ["no roles", "three consumers"])
def test_lengths_from_data_bound_the_loop(kernel, hopper_target):
    pipeline = attention(B=5, M=70, N=100, padding="lengths")
    arguments = random_inputs(pipeline)
    arguments[3][:] = [0, 33, -(2**31), 2**31 - 1, 64]
    for tensor in arguments[1:3]:
        tensor[0], tensor[1, :, 64:], tensor[2], tensor[4, :, 64:] = [np.nan] * 4
    library = tw.build(pipeline, KERNELS[kernel], target=hopper_target)
    got = library(*arguments)
    clean = [np.nan_to_num(x.astype(np.float32)).astype(x.dtype) for x in arguments[:3]]
    assert_right(library, pipeline, [*clean, arguments[3]])
    np.testing.assert_array_equal(got, library(*clean, arguments[3]))


@pytest.mark.parametrize("size", [30, 3e3, 1e5, 1e17])
def test_huge_scores_neither_overflow_nor_vanish(size, hopper_target):
    pipeline = attention(B=1, M=64, N=100, causal=True)
    q, k, v = random_inputs(pipeline)
    arguments = [(x.astype(np.float32) * size).astype(x.dtype) for x in (q, k)] + [v]
    library = tw.build(pipeline, KERNELS["one slot"], target=hopper_target)
    assert "_shift" in library.source
    assert_right(library, pipeline, arguments)


def test_whole_tiles_have_a_loop_with_no_mask():
    library = tw.build(attention(N=320, causal=True), KERNELS["no roles"], target="sm_90a")
    whole, edge = kernel_text(library).split("for (int j_outer = ")[-2:]
    assert "= dot_tile[r];" in whole
    assert "? dot_tile[r] : -kInfinity" not in whole
    assert "? dot_tile[r] : -kInfinity" in edge


def test_the_second_product_runs_while_the_next_operand_is_computed():
    text = kernel_text(tw.build(attention(), KERNELS["three consumers"], target="sm_90a"))
    overlapped = text.split("wgmma_wait<1>();")[1].split("wgmma_wait<0>();")[0]
    assert "math::exp2" in overlapped


@pytest.mark.parametrize("parts", ["", "squares.split(j, 1024).rfactor(j.outer)"])
def test_a_thread_merges_its_terms_of_a_variance_as_one_batch(hopper_target, parts):
    """The mean is large, so a variance that subtracted sums of squares would lose all its bits."""
    pipeline = tw.ops.variance(dtype="f32", M=3, N=2500)
    func, axis = ("squares_partial", "j_inner") if parts else ("squares", "j")
    blocks = "j_outer, i" if parts else "i"
    schedule = f"""
        {parts}
        {func}.gpu_blocks({blocks}).split({axis}, 512).rolling({axis}.outer)
        {func}.gpu_threads({axis}.inner, 128)
    """
    library = tw.build(pipeline, schedule, target=hopper_target)
    assert "_mean[" in library.source
    x = (1000 + np.random.default_rng(0).normal(size=(3, 2500))).astype(np.float32)
    ratio = library(x) / tw.reference(pipeline, x)
    np.testing.assert_allclose(ratio, 1, rtol=1e-4)
