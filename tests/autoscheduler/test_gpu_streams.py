"""Default schedules of the ops that memory limits: they are right, and move wide vectors."""

import pytest
from numerics import check

import tilewright as tw


def flat(func, axes, vector):
    fused = "_".join(axes)
    return (
        f"{func}.fuse({', '.join(axes)}).split({fused}, {32 * vector}).gpu_blocks({fused}.outer)"
        f".vectorize({fused}.inner, {vector}).gpu_threads({fused}.inner, 32)"
    )


@pytest.mark.parametrize(("stride", "shift"), [(1, -3), (2, -1), (3, 5), (-1, 70)])
def test_a_window_is_loaded_in_aligned_runs(hopper_target, stride, shift):
    x, y = tw.Input("x", tw.f16, [5, 72]), tw.Func("y")
    i, j, s = tw.Axis("i", 5), tw.Axis("j", 40), tw.Axis("s", 3)
    y[i, j] = tw.max(s, tw.pad(x, -9)[i, stride * j + s + shift])
    library = check(tw.Pipeline("window", [x], [y]), flat("y", "ij", 8), hopper_target)
    assert "<8>(" in library.source[library.source.index(" loaded = ") :]


@pytest.mark.parametrize("length", [1451, 1365, 1366])
def test_only_the_last_tile_of_a_ragged_axis_is_moved_by_elements(hopper_target, length):
    library = check(tw.ops.relu(dtype="f16", M=3, N=length), flat("y", "ij", 8), hopper_target)
    assert "load_global<8>" in library.source
