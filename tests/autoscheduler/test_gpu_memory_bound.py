"""Default schedules of memory-bound ops are correct, and use wide vector loads and stores."""

import numpy as np
import pytest
from numerics import assert_right, check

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


def planned_for(op, large, **settings):
    """Builds the op at sizes too large to emulate. Tests then run its schedule at small sizes."""
    return tw.build(getattr(tw.ops, op)(**settings | large), target="sm_90a")


def case(op, large, expected, **settings):
    return pytest.param(op, large, {"dtype": "f16"} | settings, expected, id=f"{op}-{expected}")


LAST = {"memory_format": "channels_last"}
POOL = {"kernel": 3, "stride": 2, "padding": 1}
WIDE = {"kernel": 7, "padding": 3}


@pytest.mark.parametrize(
    ("op", "large", "settings", "expected"),
    [
        case("max_pool2d", {"N": 4096}, "split(q, ", N=2, C=3, H=22, W=24, **POOL),
        case("max_pool2d", {"N": 4096}, "split(c, ", N=2, C=16, H=9, W=11, **POOL, **LAST),
        case("avg_pool2d", {"N": 8192}, "split(p, ", N=2, C=3, H=13, W=11, kernel=3, stride=1),
        case("depthwise_conv2d", {"N": 4096}, "split(q, 4)", N=2, C=3, K=3, H=13, W=28, **WIDE),
        case("depthwise_conv2d", {"N": 900}, "stage(x", N=2, C=40, K=40, H=8, W=9, **WIDE, **LAST),
        case("upsample", {"N": 8192}, "split(q, 8)", N=2, C=3, H=7, W=12, scale=2, mode="bilinear"),
        case("batchnorm", {"N": 8192}, "fuse(n, c, p, q)", N=3, C=40, H=7, W=7),
        case("transpose", {"M": 8200}, "stage(x", M=136, N=2056),
        case("transpose", {"M": 8201}, "stage(x", M=71, N=1003),
        case(
            "transpose",
            {"K": 512},
            "fuse(h, i)",
            rank=4,
            order=(0, 3, 1, 2),
            K=2,
            L=14,
            M=14,
            N=72,
        ),
    ],
)
def test_large_tensors_get_tilings_of_their_own(hopper_target, op, large, settings, expected):
    library = planned_for(op, large, **settings)
    assert expected in library.schedule
    assert library.launches == 1
    check(getattr(tw.ops, op)(**settings), library.schedule, hopper_target)


@pytest.mark.parametrize(
    ("op", "large", "settings"),
    [
        ("variance", {"M": 8192}, {"M": 70, "N": 1000, "axes": (0, 1)}),
        ("softmax", {"M": 1 << 18}, {"M": 700, "N": 24, "axes": 0}),
        ("groupnorm", {"H": 4096}, {"N": 2, "C": 40, "H": 9, "W": 16, "groups": 4, **LAST}),
    ],
)
def test_blocks_share_one_pass_over_a_few_long_rows(hopper_target, op, large, settings):
    library = planned_for(op, large, dtype="f16", **settings)
    assert library.schedule.count("rfactor") == library.schedule.count("rolling") == 1
    check(getattr(tw.ops, op)(dtype="f16", **settings), library.schedule, hopper_target)


@pytest.mark.parametrize("length", [91752, 170392])
def test_a_ragged_row_in_a_cluster_leaves_room_for_two_blocks(hopper_target, length):
    library = planned_for("softmax", {"M": 512}, dtype="bf16", N=length)
    (kernel,) = library.manifest["kernels"]
    assert kernel["registers"] * kernel["threads"] <= 32768
    check(tw.ops.softmax(dtype="bf16", M=2, N=length), library.schedule, hopper_target)


def test_a_window_that_is_cut_short_stays_in_its_readers_kernel(hopper_target):
    x, w = tw.Input("x", tw.f16, [6, 40]), tw.Input("w", tw.f16, [6, 4])
    c, q, s, t = tw.Axis("c", 6), tw.Axis("q", 43), tw.Axis("s", 4), tw.Axis("t", 40)
    conv, y = tw.Func("conv"), tw.Func("y")
    conv[c, q] = tw.sum(s, tw.pad(x)[c, q + s - 3] * w[c, s])
    y[c, t] = tw.narrow(tw.f16, tw.relu(conv[c, t]))
    assert check(tw.Pipeline("causal", [x, w], [y]), None, hopper_target).launches == 1


@pytest.mark.parametrize("first", [True, False])
def test_a_map_shares_the_kernel_of_rows_that_read_the_same(hopper_target, first):
    x = tw.Input("x", tw.f16, [50, 304])
    i, j, twice, share = tw.Axis("i", 50), tw.Axis("j", 304), tw.Func("twice"), tw.Func("share")
    twice[i, j] = tw.narrow(tw.f16, 2 * x[i, j])
    share[i, j] = tw.narrow(tw.f16, x[i, j] / tw.max(j, abs(x[i, j])))
    results = [twice, share] if first else [share, twice]
    assert check(tw.Pipeline("both", [x], results), None, hopper_target).launches == 1


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_a_long_row_that_is_not_written_back_is_read_in_one_loop(hopper_target, reduction):
    settings = {"dtype": "f16", "N": 41608, "reduction": reduction}
    schedule = planned_for("cross_entropy", {"M": 4096}, **settings).schedule
    assert "rolling" in schedule
    pipeline = tw.ops.cross_entropy(M=3, **settings)
    x = np.random.default_rng(0).normal(size=(3, 41608)).astype(np.float16)
    x[1, :9000] = -np.inf
    library = tw.build(pipeline, schedule, target=hopper_target)
    assert_right(library, pipeline, [x, np.array([0, 20000, 41602])])


def test_vectors_are_not_loaded_where_they_would_scatter_the_stores():
    x, copy, y = tw.Input("x", tw.f16, [64, 1127]), tw.Func("copy"), tw.Func("y")
    w, j = tw.Input("w", tw.f16, [64, 1127]), tw.Axis("j", 64)
    i, k = tw.Axis("i", 64), tw.Axis("k", 1127)
    copy[i, k] = x[i, k]
    y[i, j] = tw.sum(k, copy[i, k] * w[j, k])
    given = "copy.fuse(i, k).split(i_k, 4096).gpu_blocks(i_k.outer)"
    source = tw.build(tw.Pipeline("padded", [x, w], [y]), given, target="sm_90a").source
    kernel = source[source.index("padded_copy_kernel(") :].partition("\n}\n")[0]
    assert "% 1127" in kernel  # The rows of `copy` are padded, so its indices need a modulo.
    assert "load_global<8>" not in kernel
