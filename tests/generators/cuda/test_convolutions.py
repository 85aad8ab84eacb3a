"""Convolutions reach tensor cores, by im2col where it applies."""

from pathlib import Path

import pytest
from catalogue_cases import case
from emitted import kernel_text
from numerics import assert_right, check

import tilewright as tw

LAST = {"dtype": "f16", "memory_format": "channels_last", "C": 64, "K": 64}
HAND_SCHEDULES = Path(__file__).parents[3] / "benchmarks/schedules"


def checked_kernels(layer, target, schedule=None, unit=None):
    library = tw.build(layer.pipeline(), schedule, target=target)
    assert_right(library, layer.pipeline(), layer.arguments(), unit)
    return kernel_text(library)


@pytest.mark.parametrize(
    ("layer", "fused"),
    [
        (case("conv1d", N=3, L=30, kernel=5, stride=2, padding=2, **LAST), ("n, q", "s, c")),
        (case("conv2d", N=2, H=9, W=7, dilation=2, padding=2, **LAST), ("n, p, q", "r, s, c")),
        (case("conv2d", N=1, H=8, W=16, padding=1, **LAST), ("n, p, q", "r, s, c")),
        (
            case("conv3d", N=2, D=3, H=4, W=5, kernel=2, padding=1, **LAST),
            ("n, o, p, q", "t, r, s, c"),
        ),
    ],
    ids=["1d", "dilated", "one image", "3d"],
)
def test_im2col_of_every_rank(hopper_target, layer, fused):
    schedule = f"""
        y.fuse({fused[0]}, into=m).split(m, 64).gpu_blocks(m.outer).warp_specialize()
        conv.compute_at(y, m.outer).fuse({fused[1]}, into=u).split(u, 64).tensorize()
        conv.stage(x, u.outer, depth=3).stage(w, u.outer, depth=3)
    """
    assert "tma_load_im2col" in checked_kernels(layer, hopper_target, schedule)


@pytest.mark.parametrize("cluster", [2, 4])
def test_a_cluster_shares_its_windows(hopper_target, cluster):
    layer = case("conv2d", N=3, H=7, W=7, padding=1, **LAST | {"K": 16 * cluster})
    schedule = f"""
        y.fuse(n, p, q, into=m).tile(m, k, 64, 16).gpu_blocks(m.outer, k.outer)
        y.cluster(k.outer, {cluster}).persistent().warp_specialize()
        conv.compute_at(y, k.outer).fuse(r, s, c, into=u).split(u, 64).tensorize()
        conv.stage(x, u.outer, depth=3).stage(w, u.outer, depth=3)
    """
    assert "tma_load_im2col_multicast" in checked_kernels(layer, hopper_target, schedule)


@pytest.mark.parametrize("roles", ["", ".persistent().warp_specialize(consumers=2)"])
def test_windows_are_gathered_from_a_box(hopper_target, roles):
    layer = case("conv2d", **LAST | {"C": 3}, N=2, H=21, W=40, kernel=7, stride=2, padding=3)
    schedule = f"""
        conv.fuse(r, s, c, into=u).stage(w, root)
        y.tile(p, q, k, 8, 16, 64).gpu_blocks(n, p.outer, q.outer, k.outer){roles}
        conv.compute_at(y, k.outer).split(u, 32).tensorize()
        conv.stage(x, k.outer, depth=2).stage(w, u.outer, depth=3)
    """
    assert "x_tile_values" in checked_kernels(layer, hopper_target, schedule)


@pytest.mark.parametrize(
    "layer",
    [
        case("conv2d", dtype="f16", N=1, C=3, K=16, H=12, W=12, kernel=7, stride=2, padding=3),
        case("conv1d", dtype="f16", N=1, C=161, K=16, L=40, kernel=7, stride=2, padding=3),
        case("conv2d", N=1, H=6, W=6, groups=2, **LAST),
        case("conv2d", N=1, H=6, W=6, groups=8, **LAST),
        case("conv_transpose1d", N=1, L=20, stride=2, **LAST),
    ],
    ids=["3 channels", "161 channels", "groups", "groups of 8", "transposed"],
)
def test_default_schedules_use_tensor_cores(hopper_target, layer):
    assert "wgmma<" in checked_kernels(layer, hopper_target)


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("conv1d_speech", case("conv1d", dtype="f16", N=2, C=11, K=24, L=70, kernel=7, stride=2)),
        ("conv2d_stem", case("conv2d", **LAST | {"C": 3}, N=1, H=20, W=40, kernel=7, stride=2)),
    ],
)
def test_the_benchmarks_hand_schedules(hopper_target, name, layer):
    assert "wgmma<" in checked_kernels(layer, hopper_target, HAND_SCHEDULES / f"{name}.schedule")


def test_a_pointwise_layer_with_ragged_channels_is_copied_by_tma(hopper_target):
    layer = case("conv2d", N=1, H=9, W=9, kernel=1, **LAST | {"C": 80})
    schedule = """
        y.fuse(n, p, q, into=m).split(m, 64).gpu_blocks(m.outer).warp_specialize()
        conv.compute_at(y, m.outer).fuse(r, s, c, into=u).split(u, 32).tensorize()
        conv.stage(x, u.outer, depth=2).stage(w, u.outer, depth=2)
    """
    assert "copy_async" not in checked_kernels(layer, hopper_target, schedule)


FIRST = {"dtype": "tf32", "memory_format": "contiguous"}
PATCH = "y.tile(p, q, k, 4, 32, 32).gpu_blocks(n, p.outer, q.outer, k.outer)"
FLAT = "y.fuse(p, q).tile(p_q, k, 128, 32).gpu_blocks(n, p_q.outer, k.outer)"


@pytest.mark.parametrize("tiles", [PATCH, FLAT], ids=["patch", "flat"])
@pytest.mark.parametrize(
    ("settings", "load"),
    [
        (FIRST | {"W": 36, "padding": 1}, "tma_load(x_tile"),
        (FIRST | {"W": 35, "padding": 1}, "copy_async<4>(x_tile"),
        (FIRST | {"W": 40, "padding": 2, "stride": 2, "dilation": 2}, "tma_load(x_tile"),
        (FIRST | {"W": 24, "padding": 1, "dtype": "f16"}, "tma_load(x_tile"),
        (LAST | {"W": 19, "padding": 1, "dtype": "tf32"}, "tma_load(x_tile"),
    ],
    ids=["aligned", "odd", "strided", "f16", "channels last"],
)
def test_a_box_holds_some_channels_at_a_time(hopper_target, tiles, settings, load):
    layer = case("conv2d", **settings | {"N": 2, "C": 20, "K": 24, "H": 10})
    schedule = f"""
        conv.reorder(r, s, c).stage(w, root)
        {tiles}.persistent().warp_specialize(consumers=2, pingpong=true)
        conv.compute_at(y, k.outer).split(c, 16).reorder(c.outer, r, s, c.inner).unroll(r)
        conv.tensorize().stage(x, c.outer, depth=2).stage(w, r, depth=6)
    """
    text = checked_kernels(layer, hopper_target, schedule, unit=2.0**-10)
    assert load in text
    assert "load_shared_if" not in text


def test_weights_stay_while_a_pool_visits_its_window(hopper_target):
    x, w = tw.Input("x", tw.f16, [2, 16, 21, 40]), tw.Input("w", tw.f16, [24, 3, 3, 16])
    n, k, c, r, s = map(tw.Axis, "nkcrs", [2, 24, 16, 3, 3])
    p, q, i, j, u, v = map(tw.Axis, "pqijuv", [19, 38, 9, 19, 2, 2])
    conv, y = tw.Func("conv"), tw.Func("y")
    pixel, tap = tw.cast(tw.f32, x[n, c, p + r, q + s]), tw.cast(tw.f32, w[k, r, s, c])
    conv[n, k, p, q] = tw.sum([r, s, c], pixel * tap)
    y[n, k, i, j] = tw.max([u, v], conv[n, k, 2 * i + u, 2 * j + v])
    schedule = """
        y.tile(i, j, 4, 16).gpu_blocks(n, i.outer, j.outer).fuse(u, v).split(u_v, 1)
        y.persistent().warp_specialize(consumers=3, pingpong=true)
        conv.compute_at(y, u_v.outer).unroll(r).tensorize()
        conv.stage(x, j.outer, depth=3).stage(w, r, depth=3)
    """
    text = kernel_text(check(tw.Pipeline("pooled", [x, w], [y]), schedule, hopper_target, 2.0**-20))
    assert "mbarrier_arrive(w_tile_free" not in text
