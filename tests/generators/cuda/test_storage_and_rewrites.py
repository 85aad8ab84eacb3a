"""On a GPU, the verbs that move or split a computation do not change its results."""

import numpy as np
import pytest
from numerics import assert_close, assert_right, check, random_inputs
from targets import gpu_targets
from unforeseen_ops import blurred, strided_filter

import tilewright as tw

pytestmark = pytest.mark.parametrize("target", gpu_targets("sm_86"))


def shared_bytes(library):
    return sum(kernel["shared_bytes"] for kernel in library.manifest["kernels"])


def test_split_k_gives_the_same_bits_in_any_order_of_blocks(target, monkeypatch):
    x, w = tw.Input("x", tw.f16, [20, 600]), tw.Input("w", tw.f16, [40, 600])
    i, j, k, y = tw.Axis("i", 20), tw.Axis("j", 40), tw.Axis("k", 600), tw.Func("y")
    y[i, j] = tw.sum(k, x[i, k] * w[j, k])  # In f32, so that no rounding hides a difference.
    pipeline = tw.Pipeline("split_k", [x, w], [y])
    schedule = """
        y.split(k, 128).rfactor(k.outer)
        y_partial.tile(i, j, 32, 32).gpu_blocks(k_outer, i.outer, j.outer)
        y_partial.split(k_inner, 32).tensorize()
    """
    inputs, results = random_inputs(pipeline), []
    for seed in "012":
        monkeypatch.setenv("TILEWRIGHT_EMULATOR_SEED", seed)
        library = tw.build(pipeline, schedule, target=target)
        results += [library(*inputs).tobytes() for _ in range(2)]
    assert len(set(results)) == 1
    assert library.launches == 2
    assert_right(library, pipeline, inputs)


def test_a_func_at_root_takes_another_storage_order(target):
    library = check(blurred(), "across.compute_root().reorder_storage(j, i)", target)
    assert library.launches == 2
    assert library.source != tw.build(blurred(), "across.compute_root()", target=target).source


def test_a_weight_is_packed_once_and_again_when_it_changes(target):
    x, w = tw.Input("x", tw.f16, [20, 48]), tw.Weight("w", tw.f16, [48, 40])
    i, j, k, y = tw.Axis("i", 20), tw.Axis("j", 40), tw.Axis("k", 48), tw.Func("y")
    y[i, j] = tw.sum(k, x[i, k] * w[k, j])
    schedule = "w.reorder_storage(1, 0)\ny.gpu_blocks().tensorize()"
    library = tw.build(tw.Pipeline("packed", [x, w], [y]), schedule, target=target)
    assert [kernel["funcs"] for kernel in library.manifest["kernels"]] == [["w_packed"], ["y"]]
    assert library.launches == 1
    random = np.random.default_rng(0)
    for _ in range(2):
        left, right = (random.normal(size=shape).astype("e") for shape in [(20, 48), (48, 40)])
        library.set_weights(right)
        assert_close(library(left), left.astype("d") @ right.astype("d"))


def test_two_outputs_share_a_kernel(target):
    x, i, j = tw.Input("x", tw.f32, [7, 300]), tw.Axis("i", 7), tw.Axis("j", 300)
    total, most = tw.Func("total"), tw.Func("most")
    total[i] = tw.sum(j, x[i, j])
    most[i] = tw.max(j, x[i, j])
    schedule = """
        total.split(i, 2).gpu_blocks(i.outer).split(j, 128)
        most.split(i, 2).split(j, 128).compute_with(total, j.outer)
    """
    assert check(tw.Pipeline("both", [x], [total, most]), schedule, target).launches == 1


@pytest.mark.parametrize(("memory", "expected_bytes"), [("registers", 0), ("shared", 8 * 32 * 4)])
def test_a_tile_is_stored_where_it_is_told(target, memory, expected_bytes):
    # Rows of whole vectors are stored directly, so t is the only tile that may be shared.
    x, i, j = tw.Input("x", tw.f32, [19, 72]), tw.Axis("i", 19), tw.Axis("j", 72)
    t, y = tw.Func("t"), tw.Func("y")
    t[i, j] = tw.exp(x[i, j])
    y[i, j] = t[i, j] / (1 + t[i, j])
    schedule = f"""
        y.tile(i, j, 8, 32).gpu_blocks(i.outer, j.outer)
        t.compute_at(y, j.outer).store_in({memory})
    """
    assert shared_bytes(check(tw.Pipeline("ratio", [x], [y]), schedule, target)) == expected_bytes


def test_an_operand_staged_at_root_has_a_kernel_of_its_own(target):
    schedule = """
        y.tile(f, p, 32, 32).gpu_blocks(n, f.outer, p.outer)
        taps.compute_at(y, p.outer).fuse(c, r).stage(x, root).split(c_r, 32).tensorize()
        taps.stage(x, c_r.outer, depth=2).stage(w, c_r.outer, depth=2)
    """
    library = check(strided_filter(), schedule, target)
    assert [kernel["funcs"] for kernel in library.manifest["kernels"]] == [
        ["taps_x"],
        ["taps", "y"],
    ]
