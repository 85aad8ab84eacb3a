"""Default schedules of memory-bound ops are correct, and use wide vector loads and stores."""

import re

import numpy as np
import pytest
from numerics import assert_right, check

import tilewright as tw
from tilewright import _compiler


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


def case(op, large, wanted, **settings):
    return pytest.param(op, large, {"dtype": "f16"} | settings, wanted, id=f"{op}-{wanted}")


def part_of(op, **settings):
    """The op's only part, with its candidates. Its names do not depend on the sizes."""
    (part,) = _compiler._parts_of(getattr(tw.ops, op)(**settings), "sm_90a")
    return part


LAST = {"memory_format": "channels_last"}
POOL = {"kernel": 3, "stride": 2, "padding": 1}
WIDE = {"kernel": 7, "padding": 3}
TO_FIRST = {"rank": 4, "order": (0, 3, 1, 2), "K": 2, "L": 14, "M": 14, "N": 72}


@pytest.mark.parametrize(
    ("op", "large", "settings", "wanted"),
    [
        case("max_pool2d", {"N": 4096}, "split(q, 4)", N=2, C=3, H=22, W=24, **POOL),
        case("max_pool2d", {"N": 4096}, "split(c, ", N=2, C=16, H=9, W=11, **POOL, **LAST),
        case("avg_pool2d", {"N": 8192}, "split(p, 7)", N=2, C=3, H=13, W=41, kernel=3, stride=1),
        case("avg_pool2d", {"N": 64}, "gpu_threads(s, 4)", N=2, C=9, H=90, W=92, kernel=9),
        case("depthwise_conv2d", {"N": 4096}, "split(r, ", N=2, C=3, K=3, H=13, W=28, **WIDE),
        case("depthwise_conv2d", {"N": 900}, "stage(", N=2, C=40, K=40, H=8, W=9, **WIDE, **LAST),
        case("upsample", {"N": 8192}, "split(q, 8)", N=2, C=3, H=7, W=12, scale=2, mode="bilinear"),
        case("batchnorm", {"N": 8192}, "fuse(n, c, p, q)", N=3, C=40, H=7, W=7),
        case("transpose", {"M": 8201}, "stage(", M=71, N=1003),
        case("conv1d", {"N": 512}, "stage(", N=2, C=3, K=3, L=1101, kernel=31, groups=3),
        case("transpose", {"L": 1 << 20}, "split(h, ", rank=3, order=(0, 2, 1), L=70, M=7, N=9),
        case("transpose", {"K": 512}, "fuse(h, i)", **TO_FIRST),
        case("softmax", {"M": 1 << 20}, "gpu_threads(j, 1)", M=700, N=3),
        case("softmax", {"N": 8192}, "cluster(i, ", M=4100, N=11, axes=0),
        case("layernorm", {"M": 4096}, "rolling(", M=2, N=70001),
        case("groupnorm", {"N": 64}, "cluster(", N=2, C=16, H=70, W=71, groups=2, **LAST),
    ],
)
def test_a_large_tensor_is_offered_a_tiling_of_its_kind(hopper_target, op, large, settings, wanted):
    schedules = part_of(op, **settings | large)["schedules"]
    offered = [schedule for schedule in schedules if wanted in schedule]
    assert offered
    small = _compiler._pipeline_from(part_of(op, **settings)["pipeline"])
    check(small, offered[0], hopper_target)


def predicted_over_floor(pipeline):
    table = tw.explain(pipeline, target="sm_90a", detail=False)
    predicted, floor = re.search(r"One call +\d+ +([\d.]+) us +([\d.]+) us", table).groups()
    return float(predicted) / float(floor)


def pool_into_channels_first(images, length):
    x, y = tw.Input("x", tw.f32, [images, 2 * length + 1, 48]), tw.Func("y")
    n, c, q, s = tw.Axis("n", images), tw.Axis("c", 48), tw.Axis("q", length), tw.Axis("s", 3)
    y[n, c, q] = tw.max(s, x[n, 2 * q + s, c])
    return tw.Pipeline("pool", [x], [y])


def moving_average(rows, length):
    x, y = tw.Input("x", tw.f32, [rows, length]), tw.Func("y")
    i, q, s = tw.Axis("i", rows), tw.Axis("q", length + 1), tw.Axis("s", 6)
    y[i, q] = tw.sum(s, tw.pad(x)[i, q + s - 3]) / 6
    return tw.Pipeline("average", [x], [y])


def vector_times_matrix(depth, length):
    v, m = tw.Input("v", tw.f32, [depth]), tw.Input("m", tw.f32, [depth, length])
    k, j, y = tw.Axis("k", depth), tw.Axis("j", length), tw.Func("y")
    y[j] = tw.sum(k, v[k] * m[k, j])
    return tw.Pipeline("product", [v, m], [y])


@pytest.mark.parametrize(
    ("make", "many", "length"),
    [
        (pool_into_channels_first, 2048, 301),
        (moving_average, 20000, 3000),
        (vector_times_matrix, 100000, 515),
    ],
)
def test_awkward_layouts_run_near_the_floor(hopper_target, make, many, length):
    large = make(many, length)
    assert predicted_over_floor(large) < 1.5
    check(make(5, length), tw.build(large, target="sm_90a").schedule, hopper_target)


def test_a_norm_over_small_groups_is_one_kernel():
    x, y = tw.Input("x", tw.f32, [8192, 8192]), tw.Func("y")
    i, j, g, k = tw.Axis("i", 8192), tw.Axis("j", 8192), tw.Axis("g", 512), tw.Axis("k", 16)
    mean = tw.Func("mean")
    mean[i, g] = tw.sum(k, x[i, 16 * g + k]) / 16
    y[i, j] = x[i, j] - mean[i, j // 16]
    assert tw.build(tw.Pipeline("centred", [x], [y]), target="sm_90a").launches == 1


def test_a_large_filter_gets_patches():
    part = part_of("depthwise_conv2d", N=16, C=128, K=128, H=56, W=56, kernel=31, padding=15)
    assert re.search(r"split\([pq], [247]\)", part["schedules"][0])


def test_the_weights_of_a_channels_last_window_are_repacked_along_the_channels():
    x, w = tw.Input("x", tw.f32, [4096, 256]), tw.Weight("w", tw.f32, [256, 7])
    q, c, s, y = tw.Axis("q", 4090), tw.Axis("c", 256), tw.Axis("s", 7), tw.Func("y")
    y[q, c] = tw.sum(s, x[q + s, c] * w[c, s])
    schedule = tw.build(tw.Pipeline("depthwise", [x, w], [y]), target="sm_90a").schedule
    assert "w.reorder_storage(1, 0)" in schedule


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
    schedule = planned_for("cross_entropy", {"M": 4096, "N": 1 << 20}, **settings).schedule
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
